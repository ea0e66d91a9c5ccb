import {
  closeSync,
  fchownSync,
  fsyncSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { hasCode } from "../linux/libc.ts";
import { messageOf } from "../model/log.ts";

/** Undefined if there is no such file, or, under /proc, no longer such a process. */
export function readIfPresent(file: string): string | undefined {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR", "ESRCH")) return undefined;
    throw error;
  }
}

/** Replaces a file in one step, so a power cut never leaves half of it. Only the owner of its directory can read it. */
export function writePrivately(file: string, text: string): void {
  const draft = `${file}.new`;
  const { uid, gid } = statSync(dirname(file));
  rmSync(draft, { force: true });
  const fd = openSync(draft, "wx", 0o600);
  try {
    writeFileSync(fd, text);
    fchownSync(fd, uid, gid);
    fsyncSync(fd);
  } catch (error) {
    rmSync(draft);
    throw hasCode(error, "ENOSPC", "EDQUOT")
      ? new Error(`${file} cannot be written: its disk is full.`, { cause: error })
      : error;
  } finally {
    closeSync(fd);
  }
  renameSync(draft, file);
  // What is stored next may depend on this file, as the store does on its key.
  const folder = openSync(dirname(file), "r");
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}

const FORMAT_VERSION = 1;

export function writeRecord(file: string, record: object): void {
  writePrivately(file, `${JSON.stringify({ version: FORMAT_VERSION, ...record }, undefined, 2)}\n`);
}

/** What `writeRecord` stored, if anything. Throws if the file is damaged or comes from a later release. */
export function readRecord<T>(file: string): T | undefined {
  const text = readIfPresent(file);
  if (text === undefined) return undefined;
  let record: (T & { version?: unknown }) | null;
  try {
    record = JSON.parse(text) as typeof record;
  } catch (error) {
    throw new Error(`${file} is damaged (${messageOf(error)}); restore it from a copy.`, { cause: error });
  }
  if (typeof record?.version !== "number") throw new Error(`${file} has no format version; restore it from a copy.`);
  if (record.version > FORMAT_VERSION) {
    throw new Error(
      `${file} was written by a later release of Underway (format ${record.version}); upgrade to use it.`,
    );
  }
  return record;
}
