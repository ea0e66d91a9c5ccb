import { messageOf } from "../../model/log.ts";
import type { KubeObject } from "../../model/object.ts";
import type { ApiContext } from "../context.ts";
import type { Kind } from "../kind.ts";
import { collectionOf, type Storage } from "./storage.ts";

/** Objects expire in sweeps this far apart, so that a stream of them does not mean a stream of commits. */
const SWEEP_EVERY_MS = 60_000;

/** Removes the objects of a kind, such as Events, some time after their last write. It keeps no timer while there are none. */
export function expireObjects(kind: Kind, afterMs: number, storage: Storage, { clock, log, signal }: ApiContext): void {
  const table = storage.cache.table(collectionOf(kind));
  /** When each object expires, soonest first. */
  const due = new Map(
    [...table.keys()]
      .map((key): [string, number] => [key, lastWrittenMs(table.get(key)) + afterMs])
      .toSorted(([, a], [, b]) => a - b),
  );
  let cancel: (() => void) | undefined;

  function schedule(): void {
    if (cancel || signal.aborted) return;
    const [firstMs] = due.values();
    if (firstMs === undefined) return;
    cancel = clock.after(Math.max(firstMs - clock.nowMs(), SWEEP_EVERY_MS), sweep);
  }

  function sweep(): void {
    cancel = undefined;
    for (const [key, dueAtMs] of due) {
      if (dueAtMs > clock.nowMs()) break;
      const object = table.get(key);
      // With several servers each tries, and all but one lose the comparison.
      if (object)
        storage
          .remove(kind, object, undefined)
          .catch((error: unknown) => log.warn("an object could not expire", { key, error: messageOf(error) }));
    }
    schedule();
  }

  table.subscribe((key, object) => {
    due.delete(key);
    if (object) due.set(key, clock.nowMs() + afterMs);
    schedule();
  });
  signal.addEventListener("abort", () => cancel?.());
  schedule();
}

function lastWrittenMs(object: KubeObject | undefined): number {
  const times = [object?.metadata.creationTimestamp, ...(object?.metadata.managedFields ?? []).map(({ time }) => time)];
  return Math.max(0, ...times.map((time) => (time ? Date.parse(time) : 0)));
}
