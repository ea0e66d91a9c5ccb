// The rules for deletion records that every store shares.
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
