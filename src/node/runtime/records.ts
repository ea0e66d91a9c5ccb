// The small JSON files in which a node remembers what it has started.
import { readFileSync, renameSync, writeFileSync } from "node:fs";

const VERSION = 1;

/** Replaces the file in one step, so that a killed agent leaves the old record or the new one. */
export function writeRecord(file: string, record: object): void {
  writeFileSync(`${file}.new`, JSON.stringify({ version: VERSION, record }), { mode: 0o600 });
  renameSync(`${file}.new`, file);
}

/** Undefined if the record was never completed: a power cut can leave it missing or cut short. */
export function readRecord<T>(file: string): T | undefined {
  let stored: { version: number; record: T };
  try {
    stored = JSON.parse(readFileSync(file, "utf8")) as typeof stored;
  } catch (error) {
    if (error instanceof SyntaxError || (error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
  if (stored.version > VERSION) throw new Error(`${file} was written by a later release (format ${stored.version})`);
  return stored.record;
}
