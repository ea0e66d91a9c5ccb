// The programs that make containers: runc or crun sets one up, and conmon stays with it.
import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import { run } from "../../linux/run.ts";

/** An OCI runtime's program, and the arguments that come before its subcommand. */
export type CommandLine = readonly [string, ...string[]];

const found = new Map<string, string>();

export function programPath(name: string): string {
  const path = found.get(name) ?? searchProgram(name);
  if (!path) throw new Error(`cannot run ${name}: it is not installed, or not on PATH`);
  found.set(name, path);
  return path;
}

export function searchProgram(name: string): string | undefined {
  for (const dir of [...(process.env["PATH"] ?? "").split(delimiter), "/usr/sbin", "/usr/libexec/podman"]) {
    try {
      accessSync(join(dir, name), constants.X_OK);
      return join(dir, name);
    } catch {
      // Not in this directory.
    }
  }
  return undefined;
}

/** Nothing else is passed on: these programs act on variables such as NOTIFY_SOCKET. */
export function toolEnvironment(): NodeJS.ProcessEnv {
  return { PATH: process.env["PATH"] };
}

/** runc keeps its state inside each container's own directory, so removing that leaves nothing behind. */
export function runcState(dir: string): string[] {
  return ["--root", join(dir, "runc")];
}

export function runc(dir: string, args: readonly string[]): Promise<string> {
  return run(programPath("runc"), [...runcState(dir), ...args], { env: toolEnvironment() });
}

/** The cause in what runc printed, without the frame of its logger. */
export function runcComplaint(output: string): string {
  const quoted = /level=(?:error|fatal) msg="((?:[^"\\]|\\.)*)"/.exec(output)?.[1];
  return quoted?.replace(/\\(["\\])/g, "$1") ?? output.trim();
}
