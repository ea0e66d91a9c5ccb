// A node's side: one FUSE client a volume, which mounts only that volume's directory and outlives the agent.
import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { mountsUnder } from "../../linux/mount.ts";
import { run, RunError } from "../../linux/run.ts";
import { withDeadline } from "../../model/abort.ts";
import { type Clock, sleep } from "../../model/clock.ts";
import { messageOf } from "../../model/log.ts";
import type { NodeDriver, NodeEnvironment, Staging } from "../driver.ts";
import { requireProgram } from "../programs.ts";
import { Resident } from "../resident.ts";
import {
  clientArguments,
  firstErrorIn,
  FUSE_MAGIC,
  locationOf,
  MOUNT_TIMEOUT_S,
  nameOf,
  serverArguments,
} from "./client.ts";

const CLIENT = "glusterfs";
/** A client ends by itself after its last mount, unless a request on that is waiting for a pool that has gone. */
const EXIT_MS = 5000;
const POLL_MS = 20;
const CLEAN_UP_TIMEOUT_MS = 30_000;

export function glusterNode({ clock }: NodeEnvironment): NodeDriver {
  return {
    async stage(staging, signal) {
      const location = locationOf(staging.volume);
      const args = clientArguments(location, staging.volume.mountOptions);
      requireProgram(CLIENT);
      try {
        // A live client is never replaced: it has pods, and finds the pool again by itself.
        if (clientOf(staging, clock).isRunning() && (await isMounted(staging))) await requireAnswer(staging, signal);
        else
          await mountAfresh(staging, [...(await serverArguments(location, { clock }, signal)), ...args], clock, signal);
      } catch (error) {
        throw new Error(`Gluster volume ${nameOf(location)}: ${messageOf(error)}`, { cause: error });
      }
      return staging.path;
    },
    async unstage(staging, signal) {
      const client = clientOf(staging, clock);
      await unmount(staging, signal);
      const deadlineMs = clock.nowMs() + EXIT_MS;
      while (client.isRunning() && clock.nowMs() < deadlineMs && !signal.aborted) await sleep(clock, POLL_MS, signal);
      await client.end(signal);
    },
  };
}

const clientOf = ({ path }: Staging, clock: Clock): Resident => new Resident(dirname(path), CLIENT, clock);
const isMounted = async ({ path }: Staging): Promise<boolean> => (await mountsUnder(path)).length > 0;

async function mountAfresh(staging: Staging, args: string[], clock: Clock, signal: AbortSignal): Promise<void> {
  const client = clientOf(staging, clock);
  const clear = async (limit: AbortSignal): Promise<void> => {
    await client.end(limit);
    await unmount(staging, limit);
  };
  await clear(signal);
  const command = [CLIENT, "--no-daemon", "--log-file=/dev/stderr", ...args, staging.path];
  try {
    await client.start({ command, isReady: () => isMounted(staging) }, signal);
    await requireAnswer(staging, signal);
  } catch (error) {
    await withDeadline(clock, CLEAN_UP_TIMEOUT_MS, new AbortController().signal, clear);
    const cause = firstErrorIn(await readFile(join(dirname(staging.path), `${CLIENT}.log`), "utf8"));
    throw cause ? new Error(cause, { cause: error }) : error;
  }
}

/** A client mounts before it has reached the pool, and unmounts if it is refused. */
async function requireAnswer({ path }: Staging, signal: AbortSignal): Promise<void> {
  let type: string;
  try {
    type = await run("stat", ["--file-system", "--format=%t", path], { signal, timeoutMs: MOUNT_TIMEOUT_S * 1000 });
  } catch (error) {
    if (!(error instanceof RunError)) throw error;
    throw new Error(error.stderr.split(": ").at(-1)?.trim() || "the pool did not answer in time", { cause: error });
  }
  if (type.trim() !== FUSE_MAGIC) throw new Error("its client has unmounted it");
}

/** Asks nothing of the client or the pool. */
async function unmount(staging: Staging, signal: AbortSignal): Promise<void> {
  while (await isMounted(staging)) {
    try {
      await run("umount", ["--lazy", "--no-canonicalize", "--internal-only", staging.path], { signal });
    } catch (error) {
      if (await isMounted(staging)) throw error;
    }
  }
}
