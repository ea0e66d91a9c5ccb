// The rules for deletion records that every store shares.
import type { Clock } from "../model/clock.ts";
import type { DeletionRecord } from "../model/deletion.ts";

/** A namespace keeps its newest records within both bounds, so that a busy one cannot push out another's. */
export const RECORD_BOUNDS = { ageMs: 30 * 24 * 3600 * 1000, bytesPerNamespace: 8 * 2 ** 20 } as const;

export interface DatedRecord {
  /** Its age counts from here. */
  readonly writtenMs: number;
  readonly record: DeletionRecord;
}

/** A deletion that takes several writes has one record: who first asked and why, with the latest state. */
export function mergeRecords(earlier: DeletionRecord | undefined, later: DeletionRecord): DeletionRecord {
  if (!earlier) return later;
  return { ...later, requestedBy: earlier.requestedBy, requestedAt: earlier.requestedAt, cause: earlier.cause };
}

export const SETTLE_MS = 3600_000;

/**
 * Says which records are old enough to erase. It goes by what the clock showed an hour's running ago, so a clock that
 * jumps ahead and is put right within that hour erases nothing.
 */
export class Horizon {
  readonly #clock: Clock;
  #settledMs = 0;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  oldestKeptMs(): number {
    const nowMs = this.#clock.nowMs();
    this.#cancel ??= this.#clock.after(SETTLE_MS, () => {
      this.#settledMs = Math.min(nowMs, this.#clock.nowMs());
      this.#cancel = undefined;
    });
    return Math.min(this.#settledMs, nowMs) - RECORD_BOUNDS.ageMs;
  }

  close(): void {
    this.#cancel?.();
    this.#cancel = () => {};
  }
}
