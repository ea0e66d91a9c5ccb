// Frees disk space without touching a running pod: images that can be pulled again, and then the logs of ended containers.
import { timestamp } from "../../model/clock.ts";
import type { Images } from "../images/images.ts";
import type { NodePods } from "../pods/index.ts";
import { logBytes, replaceLog } from "../runtime/logs.ts";
import type { Runtime } from "../runtime/runtime.ts";

/** A log this short frees next to nothing, and may be all that tells why its container failed. */
const SHORT_LOG_BYTES = 64 * 1024;

export interface ReclaimParts {
  readonly pods: NodePods;
  readonly runtime: Runtime;
  readonly images: Images;
}

/** Resolves to the bytes freed. */
export function collectImages({ pods, runtime, images }: ReclaimParts, bytesWanted: number): Promise<number> {
  const running = runtime.runs.all().flatMap((run) => (run.exit ? [] : run.imageConfigId));
  const chosen = pods.chosenImages();
  return images.collect(new Set([...running, ...chosen]), bytesWanted);
}

/** Takes the largest first, and returns the bytes freed. */
export function collectLogs({ runtime }: ReclaimParts, bytesWanted: number, nowMs: number): number {
  const logs = runtime.runs
    .all()
    .filter(({ exit }) => exit)
    .map(({ id }) => ({ path: runtime.logPath(id), bytes: logBytes(runtime.logPath(id)) }))
    .filter(({ bytes }) => bytes > SHORT_LOG_BYTES)
    .toSorted((a, b) => b.bytes - a.bytes);
  let freedBytes = 0;
  for (const { path, bytes } of logs) {
    if (freedBytes >= bytesWanted) break;
    replaceLog(
      path,
      `The node removed this log of ${bytes} bytes at ${timestamp(nowMs)}: it was short of disk space.`,
      nowMs,
    );
    freedBytes += bytes;
  }
  return freedBytes;
}
