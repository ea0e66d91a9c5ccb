import { closeSync, fstatSync, openSync, renameSync, writeSync } from "node:fs";
import type { Clock } from "../model/clock.ts";
import type { Log, LogFields } from "../model/log.ts";

const LOG_LIMIT_BYTES = 8 * 2 ** 20;

export function olderLog(file: string): string {
  return `${file}.1`;
}

/**
 * Appends one JSON object a line, at once, so that a crash loses none. A full file becomes the one older file.
 * It never throws: a full disk must not stop the part that would report it.
 */
export function fileLog(file: string, clock: Clock, limitBytes: number = LOG_LIMIT_BYTES): Log {
  let fd: number | undefined;
  const append = (line: string): void => {
    fd ??= openSync(file, "a", 0o644);
    writeSync(fd, line);
    if (fstatSync(fd).size < limitBytes) return;
    closeSync(fd);
    fd = undefined;
    renameSync(file, olderLog(file));
  };
  const writer = (level: string) => (message: string, fields?: LogFields) => {
    const head = { time: new Date(clock.nowMs()).toISOString(), level, message };
    try {
      // The head comes first in the line, and no field replaces it.
      append(`${JSON.stringify({ ...head, ...fields, ...head }, plainValue)}\n`);
    } catch {
      // The line is lost.
    }
  };
  return { info: writer("info"), warn: writer("warn"), error: writer("error") };
}

function plainValue(_name: string, value: unknown): unknown {
  if (value instanceof Error) return value.stack ?? value.message;
  return typeof value === "bigint" ? String(value) : value;
}
