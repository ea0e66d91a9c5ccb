import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { searchPath } from "./programs.ts";

const LOCK_WAIT_SECONDS = 120;

/** Runs `work` while no other command holds the file or directory. The kernel frees the lock if this process dies. */
export async function whileLocked<T>(path: string, work: (fd: number) => Promise<T>, onWait?: () => void): Promise<T> {
  const fd = openSync(path, "r");
  try {
    if (!(await lock(fd, "--nonblock"))) {
      onWait?.();
      if (!(await lock(fd, `--wait=${LOCK_WAIT_SECONDS}`))) {
        throw new Error(`Another command has held ${path} for ${LOCK_WAIT_SECONDS} s; end it, and try again.`);
      }
    }
    return await work(fd);
  } finally {
    closeSync(fd);
  }
}

/** A lock belongs to the open file, which `flock` shares with us, so it stays when that program ends. */
async function lock(fd: number, option: string): Promise<boolean> {
  const child = spawn("flock", [option, "3"], {
    env: { PATH: searchPath() },
    stdio: ["ignore", "ignore", "ignore", fd],
  });
  const [status] = (await once(child, "exit")) as [number | null];
  return status === 0;
}
