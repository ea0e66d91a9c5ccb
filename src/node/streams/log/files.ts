// A container's log as one sequence of bytes, however often it is rotated meanwhile.
import { watch } from "node:fs";
import { open, stat, type FileHandle } from "node:fs/promises";
import { dirname } from "node:path";
import { isPartial } from "./records.ts";

const BLOCK_BYTES = 64 * 1024;
const NEWLINE = 0x0a;

interface LogFile {
  readonly handle: FileHandle;
  /** No other file can have it while the handle is open. */
  readonly inode: bigint;
  /** Where reading goes on. */
  offset: number;
}

export interface Reading {
  /** Starts this many lines before the end. */
  readonly tailLines?: number;
  /** Goes on reading what is added, until this resolves. */
  readonly until?: Promise<void>;
  readonly signal: AbortSignal;
}

export async function* readLog(path: string, { tailLines, until, signal }: Reading): AsyncGenerator<Buffer> {
  const changes = until && watchChanges(dirname(path), until, signal);
  const files: LogFile[] = [];
  try {
    files.push(...(await openNewer(path, undefined)));
    if (tailLines !== undefined) await seekTail(files, tailLines);
    while (!signal.aborted) {
      const isLastPass = changes?.hasEnded() ?? true;
      // Once a file has a successor nothing is added to it, so it is read after the successor has been seen.
      if (changes) files.push(...(await openNewer(path, files.at(-1))));
      for (const file of files) yield* readToEnd(file);
      await closeAll(files.splice(0, files.length - 1));
      if (isLastPass) return;
      await changes?.next();
    }
  } finally {
    changes?.stop();
    await closeAll(files);
  }
}

async function closeAll(files: readonly LogFile[]): Promise<void> {
  await Promise.all(files.map(({ handle }) => handle.close()));
}

/** The files that came after `known`, oldest first. */
async function openNewer(path: string, known: LogFile | undefined): Promise<LogFile[]> {
  const newestInode = async (): Promise<bigint | undefined> =>
    (await stat(path, { bigint: true }).catch(unlessMissing))?.ino;
  for (let before = await newestInode(); !known || before !== known.inode;) {
    const files = await scan(path, known);
    const after = await newestInode();
    if (after === before) return files;
    await closeAll(files);
    before = after;
  }
  return [];
}

/** Right if at most one rotation happens meanwhile, since that moves files the way that this goes. */
async function scan(path: string, known: LogFile | undefined): Promise<LogFile[]> {
  const files: LogFile[] = [];
  // In the middle of a rotation, one name is missing.
  for (let age = 0, missing = 0; missing < 2; age++) {
    const handle = await open(age === 0 ? path : `${path}.${age}`).catch(unlessMissing);
    missing = handle ? 0 : missing + 1;
    if (!handle) continue;
    const { ino: inode } = await handle.stat({ bigint: true });
    if (inode === known?.inode || files.some((file) => file.inode === inode)) await handle.close();
    else files.unshift({ handle, inode, offset: 0 });
    if (inode === known?.inode) break;
  }
  return files;
}

function unlessMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
}

async function* readToEnd(file: LogFile): AsyncGenerator<Buffer> {
  for (;;) {
    const block = await readBlock(file, file.offset, BLOCK_BYTES);
    file.offset += block.length;
    if (block.length > 0) yield block;
    if (block.length < BLOCK_BYTES) return;
  }
}

async function readBlock({ handle }: LogFile, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

/** Moves each file's offset so that only the last lines are left. A long line is one line, in however many records. */
async function seekTail(files: readonly LogFile[], lines: number): Promise<void> {
  let seen = 0;
  for (const file of files.toReversed()) {
    for await (const { end, text } of recordsBackwards(file)) {
      if (seen === 0 || !isPartial(text)) seen++;
      if (seen <= lines) continue;
      file.offset = end;
      break;
    }
  }
}

/** The complete records of a file, last first, each with the offset that follows it. */
async function* recordsBackwards(file: LogFile): AsyncGenerator<{ end: number; text: string }> {
  let pending: Buffer = Buffer.alloc(0);
  for (let start = (await file.handle.stat()).size; start > 0;) {
    const length = Math.min(BLOCK_BYTES, start);
    start -= length;
    pending = Buffer.concat([await readBlock(file, start, length), pending]);
    for (let last = pending.lastIndexOf(NEWLINE); last >= 0;) {
      const before = last === 0 ? -1 : pending.lastIndexOf(NEWLINE, last - 1);
      if (before < 0 && start > 0) break;
      yield { end: start + last + 1, text: pending.toString("latin1", before + 1, last) };
      pending = pending.subarray(0, before + 1);
      last = before;
    }
  }
}

interface Changes {
  hasEnded(): boolean;
  /** Resolves once something has happened since it last did. */
  next(): Promise<void>;
  stop(): void;
}

function watchChanges(directory: string, until: Promise<void>, signal: AbortSignal): Changes {
  let hasEnded = false;
  let wake: () => void;
  const arm = (): Promise<void> => new Promise((resolve) => (wake = resolve));
  let changed = arm();
  const end = (): void => {
    hasEnded = true;
    wake();
  };
  const watcher = watch(directory, () => wake()).on("error", end);
  until.then(end, end);
  signal.addEventListener("abort", end, { once: true });
  return {
    hasEnded: () => hasEnded,
    async next() {
      await changed;
      changed = arm();
    },
    stop: () => watcher.close(),
  };
}
