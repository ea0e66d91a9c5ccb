// The node's copies of what it has read from the API, a file each. They hold Secrets, so only root can read them.
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Copies, Keep } from "../client/copies.ts";
import type { Clock } from "../model/clock.ts";
import { type Log, messageOf } from "../model/log.ts";
import { readRecord, writeRecord } from "./runtime/records.ts";

/** A copy is not written again for this long, or for a multiple of what its last write took, if that is longer. */
const SHORTEST_REST_MS = 200;
const REST_PER_WRITE = 20;

interface Parts {
  readonly clock: Clock;
  readonly log: Log;
  /** Stops the agent, whose copies then stay. */
  readonly signal: AbortSignal;
}

interface Entry {
  holders: number;
  writtenAtMs: number;
  restMs: number;
  /** Set while a write is due. */
  read?: () => object;
  cancelWrite?: () => void;
}

export class DiskCopies implements Copies {
  readonly #dir: string;
  readonly #patienceMs: number;
  readonly #parts: Parts;
  /** The names of the files that an earlier agent left. */
  readonly #inherited: Set<string>;
  /** By file name. */
  readonly #entries = new Map<string, Entry>();

  /** `patienceMs` is how long the API has to answer before a copy is used. */
  constructor(dir: string, patienceMs: number, parts: Parts) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    this.#dir = dir;
    this.#patienceMs = patienceMs;
    this.#parts = parts;
    this.#inherited = new Set(readdirSync(dir));
    parts.signal.addEventListener("abort", () => this.#entries.forEach((entry, file) => this.#write(file, entry)));
  }

  open<T extends object>(name: string, signal: AbortSignal, recall: (value: T) => void): Keep<T> {
    if (signal.aborted) return () => {};
    const { clock } = this.#parts;
    const file = `${createHash("sha256").update(name).digest("hex").slice(0, 32)}.json`;
    const entry = this.#entries.get(file) ?? { holders: 0, writtenAtMs: 0, restMs: 0 };
    this.#entries.set(file, entry);
    entry.holders++;
    const cancelRecall = this.#inherited.has(file)
      ? clock.after(this.#patienceMs, () => {
          const value = this.#attempt("read", () => readRecord<T>(join(this.#dir, file)));
          if (value !== undefined) recall(value);
        })
      : undefined;
    signal.addEventListener("abort", () => {
      cancelRecall?.();
      if (--entry.holders === 0 && !this.#parts.signal.aborted) this.#remove(file);
    });
    return (read) => {
      if (signal.aborted) return;
      cancelRecall?.();
      // A clock that was set back does not make the rest longer.
      const leftMs = entry.restMs - Math.abs(clock.nowMs() - entry.writtenAtMs);
      if (!entry.read) entry.cancelWrite = clock.after(leftMs, () => this.#write(file, entry));
      entry.read = read;
    };
  }

  /** Removes what an earlier agent left and this one has not opened. */
  sweep(): void {
    if (this.#parts.signal.aborted) return;
    for (const file of this.#inherited) if (!this.#entries.has(file)) this.#remove(file);
  }

  #write(file: string, entry: Entry): void {
    const { clock } = this.#parts;
    const { read } = entry;
    if (!read) return;
    entry.cancelWrite?.();
    entry.read = undefined;
    const beganAtMs = clock.nowMs();
    this.#attempt("write", () => writeRecord(join(this.#dir, file), read()));
    entry.writtenAtMs = clock.nowMs();
    entry.restMs = Math.max(SHORTEST_REST_MS, REST_PER_WRITE * (entry.writtenAtMs - beganAtMs));
  }

  #remove(file: string): void {
    this.#entries.get(file)?.cancelWrite?.();
    this.#entries.delete(file);
    this.#inherited.delete(file);
    for (const name of [file, `${file}.new`])
      this.#attempt("remove", () => rmSync(join(this.#dir, name), { force: true }));
  }

  /** A full disk costs the node its copy, and nothing else. */
  #attempt<T>(verb: string, work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      this.#parts.log.warn(`cannot ${verb} the node's copy of an object`, { error: messageOf(error) });
      return undefined;
    }
  }
}
