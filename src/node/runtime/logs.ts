// A run's log: keeping it within bounds, and the message that a container leaves behind.
import {
  closeSync,
  existsSync,
  type FSWatcher,
  fstatSync,
  linkSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  watch,
  writeFileSync,
} from "node:fs";
import type { Clock } from "../../model/clock.ts";

const LARGEST_LOG_BYTES = 10 << 20;
const ROTATED_LOGS_KEPT = 4;
const SIZE_CHECK_DELAY_MS = 2000;

const LONGEST_MESSAGE_BYTES = 4096;
const MESSAGE_FROM_LOG = { lines: 80, bytes: 2048, searchedBytes: 16_384 };

interface Rotation {
  readonly clock: Clock;
  /** Makes the writer replace the file with a new one. */
  reopen(): void;
  onError(error: unknown): void;
}

/** Looks at the size a moment after each burst of writes, so a quiet log costs nothing. Returns a function that stops it. */
export function keepRotated(path: string, { clock, reopen, onError }: Rotation): () => void {
  let watcher: FSWatcher | undefined;
  let cancel: (() => void) | undefined;
  const checkSoon = (): void => {
    watcher?.close();
    cancel?.();
    cancel = clock.after(SIZE_CHECK_DELAY_MS, check);
  };
  const check = (): void => {
    try {
      watcher = watch(path, { persistent: false }, checkSoon);
      if (statSync(path).size < LARGEST_LOG_BYTES) return;
      rotate(path);
      reopen();
      checkSoon();
    } catch (error) {
      onError(error);
    }
  };
  check();
  return () => {
    watcher?.close();
    cancel?.();
  };
}

/** A link, not a rename: the path names a file at every moment, and the writer loses no line. */
function rotate(path: string): void {
  if (statSync(`${path}.1`, { throwIfNoEntry: false })?.ino === statSync(path).ino) return;
  rmSync(`${path}.${ROTATED_LOGS_KEPT}`, { force: true });
  for (let age = ROTATED_LOGS_KEPT - 1; age > 0; age--) {
    if (existsSync(`${path}.${age}`)) renameSync(`${path}.${age}`, `${path}.${age + 1}`);
  }
  linkSync(path, `${path}.1`);
}

/** The files that a log has now, the newest first. */
export function logFilesOf(path: string): string[] {
  const rotated = Array.from({ length: ROTATED_LOGS_KEPT }, (_, index) => `${path}.${index + 1}`);
  return [path, ...rotated].filter((file) => existsSync(file));
}

export function logBytes(path: string): number {
  return logFilesOf(path).reduce((sum, file) => sum + (statSync(file, { throwIfNoEntry: false })?.size ?? 0), 0);
}

/** Leaves one line in place of the log of a run that has ended. */
export function replaceLog(path: string, line: string, nowMs: number): void {
  for (const file of logFilesOf(path)) rmSync(file, { force: true });
  writeFileSync(path, `${new Date(nowMs).toISOString()} stderr F ${line}\n`, { mode: 0o600 });
}

export function messageFromFile(path: string): string {
  return tailOf(path, LONGEST_MESSAGE_BYTES).toString();
}

export function messageFromLog(path: string): string {
  const entries = tailOf(path, MESSAGE_FROM_LOG.searchedBytes)
    .toString()
    .matchAll(/(?<=^|\n)\S+ std(?:out|err) ([FP]) ([^\n]*)\n/g);
  const lines = [...entries].map(([, tag, text]) => (tag === "F" ? `${text}\n` : text));
  return Buffer.from(lines.slice(-MESSAGE_FROM_LOG.lines).join("")).subarray(-MESSAGE_FROM_LOG.bytes).toString();
}

function tailOf(path: string, bytes: number): Buffer {
  if (!existsSync(path)) return Buffer.alloc(0);
  const fd = openSync(path, "r");
  try {
    const buffer = Buffer.alloc(bytes);
    return buffer.subarray(0, readSync(fd, buffer, 0, bytes, Math.max(0, fstatSync(fd).size - bytes)));
  } finally {
    closeSync(fd);
  }
}
