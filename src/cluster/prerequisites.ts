import { existsSync, readFileSync, statfsSync } from "node:fs";
import { release } from "node:os";
import { dirname } from "node:path";
import { isCgroupV2 } from "../linux/cgroups.ts";
import { isRootless } from "../linux/rootless.ts";
import { RUNTIME_VARIABLE } from "../node/runtime/choice.ts";
import type { ClusterDir } from "./directory.ts";
import { findProgram } from "./programs.ts";
import { readSettings } from "./settings.ts";

export interface Prerequisite {
  readonly name: string;
  /** Absent if it is met. Otherwise one sentence that names the remedy. */
  readonly problem?: string;
}

/** Each program that a cluster runs, and the Debian package that has it. */
const PROGRAMS = { runc: "runc", conmon: "conmon", nft: "nftables", unshare: "util-linux", flock: "util-linux" };
const CONTROLLERS = ["cpu", "memory", "pids"];
const CAPABILITIES = { CAP_NET_ADMIN: 12n, CAP_SYS_ADMIN: 21n };
/** File systems that cannot hold the upper layer of an overlay, by their magic numbers. */
const UNFIT_FILE_SYSTEMS = new Map([
  [0x794c7630, "overlayfs"],
  [0x6969, "NFS"],
  [0x01021997, "9p"],
  [0xf15f, "eCryptfs"],
]);

export function programPrerequisite(name: string, source: string): Prerequisite {
  const problem = `${name} is not installed; install the ${source} package (apt-get install ${source}).`;
  return { name, problem: findProgram(name) ? undefined : problem };
}

/** Given what an ordinary user needs instead of root, these are a rootless cluster's, which can do without cgroups. */
export function prerequisites(
  dir: ClusterDir,
  insteadOfRoot: Prerequisite[] | undefined = isRootless ? [] : undefined,
): Prerequisite[] {
  if (process.platform !== "linux") {
    return [{ name: "Linux", problem: "A cluster needs Linux; run this on a Linux machine or in a virtual one." }];
  }
  return [
    ...(insteadOfRoot ?? [{ name: "root", problem: rootProblem() }]),
    ...Object.entries(PROGRAMS).map(([name, source]) => programPrerequisite(name, source)),
    { name: "overlayfs", problem: overlayProblem(dir) },
    ...(insteadOfRoot ? [] : [{ name: "cgroups", problem: cgroupProblem() }]),
    ...unknownRuntime(),
  ];
}

function unknownRuntime(): Prerequisite[] {
  const asked = process.env[RUNTIME_VARIABLE];
  if (!asked || asked === "runc") return [];
  const problem = `${RUNTIME_VARIABLE} is ${JSON.stringify(asked)}; set it to runc, or unset it to get crun where that works.`;
  return [{ name: "runtime", problem }];
}

export function isKernelBefore(wantedMajor: number, wantedMinor: number): boolean {
  const [major = 0, minor = 0] = release().split(".").map(Number);
  return major < wantedMajor || (major === wantedMajor && minor < wantedMinor);
}

export function requireRoot(): void {
  const problem = rootProblem();
  if (problem) throw new Error(problem);
}

/** Throws unless there is a cluster, and this process has the rights that it was made with. */
export function requireRightsOver(dir: ClusterDir): void {
  requireRoot();
  if (readSettings(dir).rootless && !isRootless)
    throw new Error(`The cluster in ${dir.path} is rootless; run this as its owner, without sudo.`);
}

export function requirePrerequisites(dir: ClusterDir): void {
  const problems = prerequisites(dir).flatMap(({ problem }) => problem ?? []);
  if (problems.length > 0) throw new Error(problems.join("\n"));
}

function rootProblem(): string | undefined {
  if (process.geteuid?.() !== 0) return "This needs root; run it again with sudo.";
  const held = BigInt(`0x${/^CapEff:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? 0}`);
  const missing = Object.entries(CAPABILITIES).flatMap(([name, bit]) => (held & (1n << bit) ? [] : [name]));
  if (missing.length === 0) return undefined;
  return `Root lacks ${missing.join(" and ")} here; if this is a container, run it with --privileged.`;
}

function overlayProblem(dir: ClusterDir): string | undefined {
  if (!/\boverlay$/m.test(readFileSync("/proc/filesystems", "utf8")) && !hasOverlayModule()) {
    return "The kernel has no overlayfs; load it (modprobe overlay), or use a kernel built with CONFIG_OVERLAY_FS.";
  }
  let nearest = dir.path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  const unfit = UNFIT_FILE_SYSTEMS.get(statfsSync(nearest).type);
  return (
    unfit && `${dir.path} is on ${unfit}, which cannot hold containers; name a directory on a local disk with --dir.`
  );
}

/** The kernel loads the module by itself at the first mount. */
function hasOverlayModule(): boolean {
  return existsSync(`/lib/modules/${release()}/kernel/fs/overlayfs`);
}

function cgroupProblem(): string | undefined {
  const offered = isCgroupV2()
    ? readFileSync("/sys/fs/cgroup/cgroup.controllers", "utf8").split(/\s+/)
    : CONTROLLERS.filter((name) => existsSync(`/sys/fs/cgroup/${name}/cgroup.procs`));
  const missing = CONTROLLERS.filter((name) => !offered.includes(name));
  if (missing.length === 0) return undefined;
  return `/sys/fs/cgroup lacks controllers (${missing.join(", ")}); mount them, or enable them on the kernel's command line.`;
}
