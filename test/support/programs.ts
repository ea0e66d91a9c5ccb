// Programs that run beside a test until it stops them: upstream's components, log followers, proxies.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";

/** `output` is all that it has printed so far, on either stream. */
export function startProgram([program, ...args], { env = {}, cwd } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  const started = {
    name: program,
    output: "",
    isRunning: true,
    lines: (pattern) => started.output.split("\n").filter((line) => pattern.test(line)),
    async stop() {
      child.kill("SIGKILL");
      await ended;
    },
  };
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding("utf8").on("data", (text) => (started.output += text));
  child.on("error", (error) => (started.output += `${error.message}\n`));
  const ended = new Promise((resolve) => child.on("close", resolve)).then(() => (started.isRunning = false));
  return started;
}

/** What client-go logs when a list or a watch fails, or gives it something that it cannot use. */
export const WATCH_ERROR =
  /failed to (list|watch)|watch(list request| of .*)? ended with|unable to (decode|understand)|unexpected (watch|EOF)|expected (type|gvk)/i;

/** The text of a kubeconfig for the same cluster, in which a token takes the administrator's place. */
export function kubeconfigWithToken(kubeconfig, token) {
  return readFileSync(kubeconfig, "utf8")
    .replace(/client-certificate-data: .*/, `token: ${token.trim()}`)
    .replace(/ *client-key-data: .*\n/, "");
}
