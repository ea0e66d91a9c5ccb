// What a node does about a shortage, and about a pod that exceeds its own limits on the disk.
import { statSync } from "node:fs";
import { type Clock, sleep } from "../../model/clock.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { inKibibytes } from "../../model/metrics.ts";
import { keyOf } from "../../model/object.ts";
import { type Log, messageOf } from "../../model/log.ts";
import type { Notice } from "../../reconcile/controller.ts";
import { withAllocation } from "../pods/view.ts";
import { runsByPod } from "../runtime/runtime.ts";
import type { NodeSettings } from "../settings.ts";
import { measurePod } from "../usage/disk.ts";
import type { Volumes } from "../volumes/volumes.ts";
import { type Gauge, type Pressure, pressureOf, type Shortage } from "./gauge.ts";
import { collectImages, collectLogs, type ReclaimParts } from "./reclaim.ts";
import type { Signal } from "./thresholds.ts";
import { type Consumer, diskLimitMessage, evictionMessage, hasDiskLimit, ranked, resourceOf } from "./victims.ts";

/** The longest that the next eviction waits for the last one to take effect. */
const CLEAN_UP_MS = 30_000;
/** The kernel goes on freeing a dead process's memory and files for a moment. */
const SETTLING_MS = 1000;

export interface ReliefParts extends ReclaimParts {
  readonly settings: Pick<NodeSettings, "dir" | "imageDir">;
  readonly gauge: Gauge;
  readonly volumes: Volumes;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
  /** Records an Event about the node. */
  tell(notice: Notice): void;
}

/** Evicts one pod at a time, for as long as the shortage lasts and there is a pod to evict. */
export async function relieve(pressure: Pressure, parts: ReliefParts): Promise<void> {
  const { gauge, pods, signal: stopped } = parts;
  const shortages = (): Shortage[] => gauge.look().filter(({ signal }) => pressureOf(signal) === pressure);
  while (!stopped.aborted) {
    if (pressure === "DiskPressure") await reclaim(shortages, parts);
    // Pods write nothing to the image store, so evicting them would not empty it.
    const [first] = shortages().filter(({ signal }) => signal !== "imagefs.available");
    if (!first) return;
    const [victim] = ranked(await consumersOf(first.signal, parts), first.signal);
    // Measuring takes a while.
    const shortage = shortages().find(({ signal }) => signal === first.signal);
    if (!victim || !shortage) return;
    parts.tell({
      type: "Warning",
      reason: "EvictionThresholdMet",
      message: `Attempting to reclaim ${resourceOf(first.signal)}`,
    });
    pods.evict(victim.pod, evictionMessage(victim, shortage), { isDisruption: true });
    await untilCleanedUp(victim.pod, parts);
  }
}

async function reclaim(shortages: () => Shortage[], parts: ReliefParts): Promise<void> {
  const { settings, clock, log } = parts;
  const lackOf = (...signals: Signal[]): number =>
    Math.max(
      0,
      ...shortages().map(({ signal, threshold, available }) => (signals.includes(signal) ? threshold - available : 0)),
    );
  const report = (reason: string, what: string, bytes: number): void => {
    if (bytes > 0) parts.tell({ type: "Normal", reason, message: `Removed ${inKibibytes(bytes)} of ${what}` });
  };
  const isShared = statSync(settings.dir).dev === statSync(settings.imageDir).dev;
  // No one knows how many bytes of images hold the inodes that are wanted.
  const forNode = !isShared ? 0 : lackOf("nodefs.inodesFree") > 0 ? Infinity : lackOf("nodefs.available");
  const imageBytes = Math.max(lackOf("imagefs.available"), forNode);
  try {
    if (imageBytes > 0) report("ImagesCollected", "unused images", await collectImages(parts, imageBytes));
    report("LogsCollected", "ended containers' logs", collectLogs(parts, lackOf("nodefs.available"), clock.nowMs()));
  } catch (error) {
    log.warn("cannot free disk space", { error: messageOf(error) });
    parts.tell({ type: "Warning", reason: "FreeDiskSpaceFailed", message: messageOf(error) });
  }
}

/** The pods that hold something which an eviction would free. One that is only slow to stop can still be hurried. */
function candidates({ pods, runtime }: ReliefParts): Pod[] {
  return pods.records
    .all()
    .filter(({ pod, ending }) => ending?.killAtMs === undefined && runtime.sandboxes.get(pod.metadata.uid))
    .map((record) => withAllocation(record.pod, record));
}

async function consumersOf(signal: Signal, parts: ReliefParts): Promise<Consumer[]> {
  const { runtime } = parts;
  const consumers: Consumer[] = [];
  for (const pod of candidates(parts)) {
    const { uid } = pod.metadata;
    if (signal === "memory.available") {
      const running = runtime.runs.lookup(runsByPod, uid).filter(({ exit }) => !exit);
      const containers = new Map(running.map(({ id, name }) => [name, runtime.usage(uid, id).workingSetBytes]));
      consumers.push({ pod, used: runtime.usage(uid).workingSetBytes, containers });
    } else {
      // A pod whose files cannot even be counted in time is taken for the largest, as upstream does.
      const disk = await measurePod(pod, parts, signal === "nodefs.inodesFree" ? "inodes" : "bytes").catch(
        () => undefined,
      );
      const containers = new Map(
        [...(disk?.containers ?? [])].map(([name, { rootfs, logs }]) => [name, rootfs + logs]),
      );
      consumers.push({ pod, used: disk?.total ?? Number.MAX_SAFE_INTEGER, containers });
    }
  }
  return consumers;
}

async function untilCleanedUp({ metadata }: Pod, { pods, clock, signal }: ReliefParts): Promise<void> {
  const done = new AbortController();
  const check = (): void => {
    const record = pods.records.get(keyOf(metadata));
    if (record?.pod.metadata.uid !== metadata.uid || record.isTornDown) done.abort();
  };
  const unsubscribe = pods.records.subscribe(check);
  check();
  await sleep(clock, CLEAN_UP_MS, AbortSignal.any([signal, done.signal]));
  unsubscribe();
  await sleep(clock, SETTLING_MS, signal);
}

export function limitedPods(parts: ReliefParts): Pod[] {
  return candidates(parts).filter(hasDiskLimit);
}

/** The pod is at fault here, not the node, so this is no disruption. */
export async function enforceLimits(pod: Pod, parts: ReliefParts): Promise<void> {
  const message = diskLimitMessage(pod, await measurePod(pod, parts));
  if (message) parts.pods.evict(pod, message, { isDisruption: false });
}
