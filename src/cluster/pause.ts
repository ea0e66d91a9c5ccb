// Holding a cluster's processes still, so that its files can be copied as they were at one moment.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import type { Cgroup } from "../linux/cgroups.ts";
import { searchPath } from "./programs.ts";
import { SERVER } from "./settings.ts";

/** It ends the pause when its input closes, as it does however this process ends, or when the time is up. */
const GUARD = `trap '' HUP INT TERM; echo; timeout "$1" cat; shift; exec "$@"`;
/** A process that has not stopped by then is waiting in the kernel, as for a paused block volume, and stops on its way out. */
const SETTLE_MS = 1000;

/** Runs `work` while the cgroup is frozen. Its signal aborts, and this throws `tooLong`, if the pause ends first. */
export async function whilePaused<T>(
  cgroup: Cgroup,
  { limitMs, tooLong }: { readonly limitMs: number; readonly tooLong: Error },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const guard = spawn("sh", ["-c", GUARD, "underway-pause", `${limitMs / 1000}`, ...cgroup.thawCommand()], {
    detached: true,
    env: { PATH: searchPath() },
    stdio: ["pipe", "pipe", "ignore"],
  });
  const over = new AbortController();
  const ended = once(guard, "exit").then(() => over.abort(tooLong));
  await Promise.race([once(guard.stdout, "data"), ended]);
  try {
    over.signal.throwIfAborted();
    await cgroup.freeze();
    const settledAtMs = performance.now() + SETTLE_MS;
    while (!cgroup.isFrozen() && performance.now() < settledAtMs) await delay(2);
    const result = await work(over.signal);
    over.signal.throwIfAborted();
    return result;
  } finally {
    cgroup.thaw();
    guard.stdin.destroy();
    await ended;
  }
}

/** For a cluster whose backup was killed together with its guard. The caller holds the directory's lock. */
export function endPause(cluster: Cgroup): void {
  for (const cgroup of [cluster, cluster.child(SERVER)]) cgroup.thaw();
}
