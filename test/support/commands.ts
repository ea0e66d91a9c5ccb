import { execFile } from "node:child_process";

/** Resolves to `{code, stdout, stderr}`, whatever the exit code. */
export function attempt([program, ...args], { input = "", env = {}, ...options } = {}) {
  return new Promise((resolve) => {
    const settings = { env: { ...process.env, ...env }, maxBuffer: 2 ** 26, ...options };
    const child = execFile(program, args, settings, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
    child.stdin.on("error", () => {}).end(input);
  });
}

/** Resolves to the standard output, and throws unless the exit code is 0. */
export async function run(command, options) {
  const { code, stdout, stderr } = await attempt(command, options);
  if (code !== 0) throw new Error(`${command.join(" ")} ended with ${code}:\n${stdout}${stderr}`);
  return stdout;
}
