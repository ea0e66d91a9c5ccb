// Each component (the server, a node's agent) runs under a shell loop that starts it again when it dies. The loop also
// holds the component's namespaces and listening sockets, so they outlive it, at a thousandth of a Node process's memory.
import { spawn, type StdioOptions } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync, rmSync, writeFileSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Cgroup } from "../linux/cgroups.ts";
import { hasCode } from "../linux/libc.ts";
import { inNamespace } from "../linux/namespaces.ts";
import { EXIT_TO_RESTART } from "../model/restart.ts";
import { type ClusterDir, SETTINGS_FILE } from "./directory.ts";
import { readIfPresent, readRecord, writeRecord } from "./files.ts";
import { searchPath } from "./programs.ts";
import { bootId, inspect, isAlive, type ProcessFacts } from "./processes.ts";
import { type ClusterSettings, componentNames } from "./settings.ts";

/** The descriptors that a component inherits. */
export const Inherited = {
  fabricNamespace: 3,
  server: { publishedListener: 4, fabricListener: 5 },
  agent: { hostNamespace: 4, router: { http: 5, https: 6 }, nodeNamespace: 7 },
} as const;

/** A path to an open descriptor that also holds for child processes. */
export function descriptorPath(fd: number, pid: number = process.pid): string {
  return `/proc/${pid}/fd/${fd}`;
}

// It starts only when told to, which is after it was recorded and put in its cgroup. It ends with its cluster's directory.
const LOOP = `
name=$1; shift
read -r go || exit
exec </dev/null
while [ -e ${SETTINGS_FILE} ]; do
  read -r began rest </proc/uptime
  "$@" "$(pwd -P)" "$name" >>"logs/$name.log" 2>&1 &
  echo $! >"run/$name.pid"
  wait $!
  status=$?
  rm -f "run/$name.ready"
  echo $status >"run/$name.exit"
  [ $status != ${EXIT_TO_RESTART} ] || continue
  read -r now rest </proc/uptime
  [ $((\${now%.*} - \${began%.*})) -lt 10 ] || pause=
  case $pause in "") pause=0 ;; 0) pause=0.2 ;; 0.2) pause=1 ;; *) pause=5 ;; esac
  printf '{"time":"%s","level":"error","message":"exited, and will be started again","status":%s,"afterSeconds":%s}\\n' \\
    "$(date -u +%FT%T.%3NZ)" $status $pause >>"logs/$name.log"
  sleep $pause
done`;

/** Half of the memory. V8's own limit is at most 4 GiB on any machine, and a server holds every object in its heap. */
const LARGEST_HEAP_MIB = Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 / 2 ** 20);

/**
 * A small young generation, and one thread for V8's background work, keep an idle process small. The old generation
 * starts with room for what a start allocates, since a full collection then finds little to free.
 */
export const NODE_FLAGS = [
  "--max-semi-space-size=2",
  "--initial-old-space-size=48",
  "--v8-pool-size=1",
  ...(LARGEST_HEAP_MIB > 4096 ? [`--max-old-space-size=${LARGEST_HEAP_MIB}`] : []),
];

/** For a process that follows many nodes. It trades up to 100 MiB for collecting garbage less often, and on more threads. */
export const ROOMY_NODE_FLAGS = [...NODE_FLAGS, "--max-semi-space-size=32", "--v8-pool-size=4"];

export interface Component {
  readonly name: string;
  readonly entry: "server" | "agent" | "fake-nodes";
  /** A command that runs the rest of its arguments in other namespaces. */
  readonly wrapper: readonly string[];
  readonly networkNamespace?: string;
  readonly isRoomy?: boolean;
  /** From descriptor 3 on. */
  readonly inherits: readonly number[];
}

interface SupervisorRecord {
  readonly bootId: string;
  readonly clusterId: string;
  readonly supervisor: ProcessFacts;
}

const runFile = (dir: ClusterDir, name: string, ending: string): string => join(dir.run, `${name}.${ending}`);

/** A supervisor that dies at once is no error here: the component is then `stopped`, and its log says why. */
export async function supervise(dir: ClusterDir, cgroup: Cgroup, component: Component): Promise<void> {
  const { name, entry, wrapper, inherits } = component;
  forgetLastRun(dir, name);
  const flags = component.isRoomy ? ROOMY_NODE_FLAGS : NODE_FLAGS;
  const program = [process.execPath, ...flags, fileURLToPath(new URL(`${entry}.js`, import.meta.url))];
  const [command = "", ...args] = [...wrapper, "sh", "-c", LOOP, "underway-supervisor", name, ...program];
  const logFd = openSync(dir.log(name), "a", 0o644);
  const stdio: StdioOptions = ["pipe", "ignore", logFd, ...inherits];
  const options = { cwd: dir.path, detached: true, env: { ...process.env, PATH: searchPath() }, stdio };
  const child = inNamespace("net", component.networkNamespace, () => spawn(command, args, options));
  closeSync(logFd);
  child.stdin?.on("error", () => {});
  try {
    await once(child, "spawn");
    const supervisor = inspect(child.pid ?? 0);
    if (!supervisor) return;
    await cgroup.child(name).create().add(supervisor.pid);
    recordSupervisor(dir, name, supervisor);
    child.stdin?.write("go\n");
  } catch (error) {
    if (!hasCode(error, "ESRCH")) throw error;
  } finally {
    child.stdin?.end();
    child.unref();
  }
}

function forgetLastRun(dir: ClusterDir, name: string): void {
  for (const path of [dir.run, dir.logs]) dir.makeOwned(path);
  for (const ending of ["pid", "ready", "exit"]) rmSync(runFile(dir, name, ending), { force: true });
}

function recordSupervisor(dir: ClusterDir, name: string, supervisor: ProcessFacts | undefined): void {
  writeRecord(runFile(dir, name, "json"), { bootId: bootId(), clusterId: dir.id(), supervisor });
}

/** A component in the foreground counts as its own supervisor. */
export function recordSelf(dir: ClusterDir, name: string): void {
  forgetLastRun(dir, name);
  writeFileSync(runFile(dir, name, "pid"), String(process.pid));
  recordSupervisor(dir, name, inspect(process.pid));
}

/** The component's supervisor, if it is alive. A record from before a reboot, or copied from elsewhere, names nothing. */
export function supervisorOf(dir: ClusterDir, name: string): ProcessFacts | undefined {
  const record = readRecord<SupervisorRecord>(runFile(dir, name, "json"));
  const isCurrent = record?.bootId === bootId() && record.clusterId === dir.id() && isAlive(record.supervisor);
  return isCurrent ? record.supervisor : undefined;
}

/** The path of the fabric's namespace, if any of the cluster's supervisors is alive to hold it. */
export function runningFabric(dir: ClusterDir, settings: ClusterSettings): string | undefined {
  const survivor = componentNames(settings)
    .map((name) => supervisorOf(dir, name))
    .find(Boolean);
  return survivor && descriptorPath(Inherited.fabricNamespace, survivor.pid);
}

export interface ComponentState {
  readonly name: string;
  readonly state: "stopped" | "restarting" | "starting" | "running";
  readonly process?: ProcessFacts;
}

export function stateOf(dir: ClusterDir, name: string): ComponentState {
  const supervisor = supervisorOf(dir, name);
  if (!supervisor) return { name, state: "stopped" };
  const process = inspect(Number(readIfPresent(runFile(dir, name, "pid"))));
  if (process?.parent !== supervisor.pid && process?.pid !== supervisor.pid)
    return { name, state: hasExited(dir, name) ? "restarting" : "starting" };
  return { name, state: existsSync(readyFile(dir, name)) ? "running" : "starting", process };
}

/** Whether the component has died since its supervisor was started. */
export function hasExited(dir: ClusterDir, name: string): boolean {
  return existsSync(runFile(dir, name, "exit"));
}

/** A component makes this file when it has started. */
export function readyFile(dir: ClusterDir, name: string): string {
  return runFile(dir, name, "ready");
}
