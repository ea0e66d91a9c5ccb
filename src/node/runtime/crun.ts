// Where crun must be driven otherwise than runc.
import { closeSync, constants, existsSync, openSync, readFileSync, unlinkSync, writeSync } from "node:fs";
import { join, posix } from "node:path";
import { type Cgroup, isCgroupV2 } from "../../linux/cgroups.ts";
import type { RunSpec, Sandbox } from "./runtime.ts";
import { type CommandLine, programPath } from "./tools.ts";

/** Making any node, and using null, zero, full, random, urandom, tty, ptmx, the terminals and tun: what runc allows. */
const USUAL_DEVICES = [
  "c *:* m",
  "b *:* m",
  ...["1:3", "1:5", "1:7", "1:8", "1:9", "5:0", "5:2", "136:*", "10:200"].map((numbers) => `c ${numbers} rwm`),
];

/** Takes pairs of a value and the file to write it to, and then becomes the program that follows `--`. */
const WRITE_AND_RUN = 'while [ "$1" != -- ]; do echo "$1" > "$2" || exit; shift 2; done; shift; exec "$@"';

/**
 * crun gives a process's standard streams to its user, `/dev/null` too. That must be the container's own, which it is
 * not in a user namespace, or under a volume.
 */
export function suitsCrun({ mounts }: RunSpec, { ownUsers }: Sandbox): boolean {
  return !ownUsers && !mounts.some(({ destination }) => /^\/dev(\/null)?$/.test(posix.resolve("/", destination)));
}

/**
 * On v1 crun takes one path for all hierarchies, while a node's cgroup has a path in each, under its caller's. So
 * there the agent makes a container's cgroup, and crun is started inside it.
 */
export function prepareCgroup(cgroup: Cgroup, { limits, container }: RunSpec): void {
  if (isCgroupV2()) return;
  cgroup.create().setLimits(limits);
  if (!container.securityContext?.privileged) cgroup.allowOnlyDevices(USUAL_DEVICES);
}

/** conmon waits for a word from a runtime that has failed, for as long as a half-made container lives. A killed crun has none. */
export function crunToCreate(dir: string, cgroup: Cgroup): CommandLine {
  return commandLine(`(${WRITE_AND_RUN}) || { echo "crun ended with $?" >&2; exit 1; }`, dir, cgroup, []);
}

/** crun adjusts the OOM score of a container's first process only. */
export function crunToExec(dir: string, cgroup: Cgroup, oomScoreAdjustment?: number): CommandLine {
  const score = oomScoreAdjustment === undefined ? [] : [`${oomScoreAdjustment}`, "/proc/self/oom_score_adj"];
  return commandLine(WRITE_AND_RUN, dir, cgroup, score);
}

/** The container's directory holds crun's state, as it would runc's. */
function commandLine(script: string, dir: string, cgroup: Cgroup, writes: readonly string[]): CommandLine {
  const joins = isCgroupV2() ? [] : cgroup.threadFiles().flatMap((file) => ["0", file]);
  const options = ["--root", join(dir, "crun"), ...(joins.length > 0 ? ["--cgroup-manager=disabled"] : [])];
  return ["/bin/sh", "-c", script, "sh", ...joins, ...writes, "--", programPath("crun"), ...options];
}

/** A created process waits for a byte on a pipe. `crun start` would only write it, at the price of running crun again. */
export function releaseFromCrun(dir: string, id: string): void {
  const fifo = join(dir, "crun", id, "exec.fifo");
  const fd = openSync(fifo, constants.O_WRONLY | constants.O_NONBLOCK);
  try {
    writeSync(fd, Buffer.alloc(1));
    unlinkSync(fifo);
  } finally {
    closeSync(fd);
  }
}

/** The cause in crun's log, if any. A missing program is told in runc's words, which clients look for. */
export function crunComplaint(logFile: string): string | undefined {
  const [line] = existsSync(logFile) ? readFileSync(logFile, "utf8").split("\n") : [];
  const cause = line?.replace(/^\d\S+Z: /, "");
  const missing = /^executable file `(.*)` not found/.exec(cause ?? "")?.[1];
  return missing ? `exec: ${JSON.stringify(missing)}: executable file not found in $PATH` : cause || undefined;
}
