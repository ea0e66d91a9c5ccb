import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { hasCode } from "../linux/libc.ts";
import { olderLog } from "./log.ts";

/** Reads a log from its oldest line on, and keeps its place when the file is rotated. */
export class LogReader {
  readonly #file: string;
  /** How far each file was read, by inode, since its name changes. */
  #offsets = new Map<string, number>();

  constructor(file: string) {
    this.#file = file;
  }

  /** The whole lines that were written since the last call. */
  newLines(): string[] {
    // The current file is opened first: a rotation in between then shows the same file twice, and hides none.
    const opened = [this.#file, olderLog(this.#file)].flatMap(openIfPresent).toReversed();
    const offsets = new Map<string, number>();
    try {
      return opened.flatMap((fd) => {
        const { ino, birthtimeMs, size } = fstatSync(fd);
        const identity = `${ino}:${birthtimeMs}`;
        const from = Math.min(size, offsets.get(identity) ?? this.#offsets.get(identity) ?? 0);
        const bytes = Buffer.alloc(size - from);
        readSync(fd, bytes, 0, bytes.length, from);
        const whole = bytes.subarray(0, bytes.lastIndexOf("\n") + 1);
        offsets.set(identity, from + whole.length);
        return whole.toString().split("\n").filter(Boolean);
      });
    } finally {
      for (const fd of opened) closeSync(fd);
      this.#offsets = offsets;
    }
  }
}

function openIfPresent(file: string): number[] {
  try {
    return [openSync(file, "r")];
  } catch (error) {
    if (hasCode(error, "ENOENT")) return [];
    throw error;
  }
}
