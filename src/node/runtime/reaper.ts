// Containers that share their processes need a process 1 that outlives each of them, and that collects their orphans.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Cgroup } from "../../linux/cgroups.ts";
import { programPath, runcComplaint, runcState, toolEnvironment } from "./tools.ts";

export const REAPER = "reaper";
const NOBODY = 65_535;

/** The id of the pod's process 1, which is started if it does not run. It needs no image: it is the machine's `sleep`. */
export async function ensureReaper(
  dir: string,
  cgroup: Cgroup,
  cgroupsPath: string,
  signal: AbortSignal,
): Promise<number> {
  const [running] = cgroup.processes();
  if (running !== undefined) return running;
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(join(dir, "rootfs"), { recursive: true });
  writeFileSync(join(dir, "config.json"), JSON.stringify(reaperSpec(cgroupsPath)));
  const args = [...runcState(dir), "--log", join(dir, "log"), "run", "--detach", "--pid-file", "pid", REAPER];
  const child = spawn(programPath("runc"), args, { cwd: dir, env: toolEnvironment(), stdio: "ignore", signal });
  const [code] = (await once(child, "exit")) as [number | null];
  if (code !== 0) throw new Error(`cannot share processes: ${runcComplaint(readFileSync(join(dir, "log"), "utf8"))}`);
  return Number(readFileSync(join(dir, "pid"), "utf8"));
}

function reaperSpec(cgroupsPath: string): object {
  const programs = ["/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64"].filter((dir) => existsSync(dir));
  return {
    ociVersion: "1.0.2",
    root: { path: "rootfs", readonly: true },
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
      ...programs.map((dir) => ({ destination: dir, type: "bind", source: dir, options: ["bind", "ro", "nosuid"] })),
    ],
    linux: { namespaces: ["mount", "pid", "network", "ipc", "uts"].map((type) => ({ type })), cgroupsPath },
  };
}
