// For the few objects that the API server keeps up itself, since they report on it or need its keys.
import { backOffMs } from "../model/clock.ts";
import { messageOf } from "../model/log.ts";
import { isStatus } from "../model/status.ts";
import { WorkQueue } from "../reconcile/queue.ts";
import type { ApiContext } from "./context.ts";

export interface Upkeep {
  /** Has the step run for a key soon. */
  wake(key: string): void;
  /** Runs the step for these keys at once, for a server that is starting. It never rejects. */
  settle(keys: Iterable<string>): Promise<void>;
}

/** A step may return the time after which it must run again. One that fails is tried again, with back-off. */
export function startUpkeep(
  subject: string,
  { clock, log, signal }: ApiContext,
  step: (key: string) => Promise<number | void>,
): Upkeep {
  const failures = new Map<string, number>();
  const queue = new WorkQueue({ clock, concurrency: 32, run });
  signal.addEventListener("abort", () => queue.stop(), { once: true });

  async function run(key: string): Promise<void> {
    try {
      const againMs = await step(key);
      failures.delete(key);
      queue.addAt(key, typeof againMs === "number" ? clock.nowMs() + againMs : undefined);
    } catch (error) {
      const count = (failures.get(key) ?? 0) + 1;
      failures.set(key, count);
      queue.addAt(key, clock.nowMs() + backOffMs(count, 100, 30_000));
      if (!signal.aborted && !isStatus(error, "AlreadyExists", "Conflict", "NotFound"))
        log.warn("cannot keep an object up to date", { kind: subject, key, error: messageOf(error) });
    }
  }

  return {
    wake: (key) => queue.add(key),
    settle: async (keys) => void (await Promise.all([...new Set(keys)].map(run))),
  };
}
