// Containers that share their processes need a process 1 that outlives each of them, and that collects their orphans.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Cgroup } from "../../linux/cgroups.ts";
import { mountsUnder } from "../../linux/mount.ts";
import { isRootless } from "../../linux/rootless.ts";
import type { IdRange } from "../../linux/user-namespaces.ts";
import { Stage } from "./idmap.ts";
import { configOf } from "./rootless.ts";
import { programPath, runcComplaint, runcState, toolEnvironment } from "./tools.ts";

export const REAPER = "reaper";
const NOBODY = 65_535;
const PROGRAM_DIRS = ["/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64"];

/** The pod's user namespace. It must own the process namespace, or no container could mount `/proc`. */
interface Users {
  /** Absent in a rootless cluster. */
  readonly ids?: IdRange;
  readonly path: string;
}

/** The id of the pod's process 1, which is started if it does not run. It needs no image: it is the machine's `sleep`. */
export async function ensureReaper(
  dir: string,
  cgroup: Cgroup,
  cgroupsPath: string,
  signal: AbortSignal,
  users?: Users,
): Promise<number> {
  const [running] = cgroup.processes();
  if (running !== undefined) return running;
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(join(dir, "rootfs"), { recursive: true });
  // Named after the pod. Nobody enters this container later, so the stage can go at once.
  const stage = new Stage(dirname(dir));
  try {
    await stage.remove();
    if (users?.ids) stage.open(users.ids);
    const rootfs = users?.ids ? await stage.map(join(dir, "rootfs"), users.path) : "rootfs";
    const programs = await Promise.all(
      PROGRAM_DIRS.filter((path) => existsSync(path)).map((path) => bindOf(path, !!users || isRootless)),
    );
    writeFileSync(join(dir, "config.json"), configOf(reaperSpec(rootfs, cgroupsPath, programs, users)));
    const pid = await runDetached(dir, signal);
    cgroup.note(pid);
    return pid;
  } finally {
    await stage.remove();
  }
}

async function runDetached(dir: string, signal: AbortSignal): Promise<number> {
  const args = [...runcState(dir), "--log", join(dir, "log"), "run", "--detach", "--pid-file", "pid", REAPER];
  const child = spawn(programPath("runc"), args, { cwd: dir, env: toolEnvironment(), stdio: "ignore", signal });
  const [code] = (await once(child, "exit")) as [number | null];
  if (code !== 0) throw new Error(`cannot share processes: ${runcComplaint(readFileSync(join(dir, "log"), "utf8"))}`);
  return Number(readFileSync(join(dir, "pid"), "utf8"));
}

/** In a user namespace, a bind may not uncover what other mounts hide, so it takes them along, read-only too. */
async function bindOf(dir: string, isInUserNamespace: boolean): Promise<object> {
  const top = realpathSync(dir);
  const isRecursive = isInUserNamespace && (await mountsUnder(top)).some(({ target }) => target !== top);
  const options = [...(isRecursive ? ["rbind", "rro"] : ["bind"]), "ro", "nosuid"];
  return { destination: dir, type: "bind", source: dir, options };
}

function reaperSpec(rootfs: string, cgroupsPath: string, programs: readonly object[], users?: Users): object {
  const mappings = users?.ids && [{ containerID: 0, hostID: users.ids.first, size: users.ids.count }];
  const own = ["mount", "pid", "network", "ipc", "uts"].map((type) => ({ type }));
  return {
    ociVersion: "1.0.2",
    root: { path: rootfs, readonly: true },
    process: {
      user: { uid: NOBODY, gid: NOBODY },
      // The kernel itself collects the children of a process that ignores SIGCHLD.
      args: ["env", "--ignore-signal=CHLD", "sleep", "infinity"],
      env: ["PATH=/usr/bin:/bin"],
      cwd: "/",
      capabilities: {},
      noNewPrivileges: true,
    },
    mounts: [
      { destination: "/proc", type: "proc", source: "proc", options: ["ro", "nosuid", "noexec", "nodev"] },
      { destination: "/dev", type: "tmpfs", source: "tmpfs", options: ["nosuid", "mode=755", "size=64k"] },
      ...programs,
    ],
    linux: {
      namespaces: users ? [...own, { type: "user", path: users.path }] : own,
      uidMappings: mappings,
      gidMappings: mappings,
      cgroupsPath,
    },
  };
}
