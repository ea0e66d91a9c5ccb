// Runs an ordinary user's command again, as the root of a user namespace: the running cluster's, or else a new one.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { constants, homedir } from "node:os";
import { hasCode } from "../../linux/libc.ts";
import { ROOTLESS_VARIABLE } from "../../linux/rootless.ts";
import { run } from "../../linux/run.ts";
import { whileHolding } from "../../linux/user-namespaces.ts";
import type { ClusterDir } from "../directory.ts";
import { findProgram, searchPath } from "../programs.ts";
import { descriptorPath } from "../supervisor.ts";
import { findDelegation, placed } from "./delegation.ts";
import { groupOf } from "./groups.ts";
import { type SubordinateIds, subordinateIds } from "./ids.ts";
import { namespaceNeeds } from "./needs.ts";

const SIGNALLED = 128;

interface Manner {
  /** It may start the cluster's processes, and so has to run where the user can make cgroups. */
  readonly launches?: boolean;
  /** With this, the new process has a channel for messages. */
  readonly converse?: (child: ChildProcess) => void;
}

/** Resolves to the command's exit code. There is no `dir` for a cluster that is yet to be given one. */
export async function runAgainInside(
  dir: ClusterDir | undefined,
  { launches, converse }: Manner = {},
): Promise<number> {
  const ids = subordinateIds();
  const problems = namespaceNeeds().flatMap(({ problem }) => problem ?? []);
  if (!ids || problems.length > 0) throw new Error(problems.join("\n"));
  // First, since the helper that makes a namespace takes a moment to leave this process's cgroup.
  const delegation = launches ? findDelegation() : undefined;
  const namespace = (dir && openRunningNamespace(dir)) ?? (await openNewNamespace(ids));
  try {
    const entering = [`--user=${descriptorPath(namespace)}`, "--preserve-credentials", "--"];
    // Inside, the account that goes with the process is root's.
    const env = { ...process.env, HOME: homedir(), PATH: searchPath(), [ROOTLESS_VARIABLE]: String(ids.count) };
    const command = ["nsenter", ...entering, process.execPath, ...process.argv.slice(1)];
    const start = delegation ? placed(command, delegation) : { command, env: {} };
    const [program = "", ...args] = start.command;
    const child = spawn(program, args, {
      env: { ...env, ...start.env },
      stdio: converse ? ["inherit", "inherit", "inherit", "ipc"] : "inherit",
    });
    converse?.(child);
    for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(name, () => child.kill(name));
    const [code, signal] = (await once(child, "close")) as [number | null, NodeJS.Signals];
    return code ?? SIGNALLED + constants.signals[signal];
  } finally {
    closeSync(namespace);
  }
}

function openRunningNamespace(dir: ClusterDir): number | undefined {
  for (const pid of dir.holdsCluster() ? groupOf(dir).processes() : []) {
    try {
      return openSync(`/proc/${pid}/ns/user`, "r");
    } catch (error) {
      if (!hasCode(error, "ENOENT", "ESRCH", "EACCES")) throw error;
    }
  }
  return undefined;
}

function openNewNamespace({ firstUid, firstGid, count }: SubordinateIds): Promise<number> {
  return whileHolding(["--user"], async (pid) => {
    const map = (program: string, own: number | undefined, first: number): Promise<string> =>
      run(findProgram(program) ?? program, [pid, 0, own, 1, 1, first, count].map(String));
    await Promise.all([map("newuidmap", process.getuid?.(), firstUid), map("newgidmap", process.getgid?.(), firstGid)]);
    return openSync(`/proc/${pid}/ns/user`, "r");
  });
}
