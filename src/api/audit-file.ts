import { appendFileSync } from "node:fs";
import { appendFile, mkdir, rename, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { messageOf } from "../model/log.ts";
import type { ApiContext } from "./context.ts";

const FLUSH_AFTER_MS = 200;
const LARGEST_FILE_BYTES = 16 * 2 ** 20;
const OLD_FILES = 3;
/** If the disk falls this far behind, entries are dropped and counted: requests never wait for their log. */
const MOST_BUFFERED_BYTES = 8 * 2 ** 20;
/** Text is moved off the heap this often, before the garbage collector has to copy it. */
const ENCODE_EVERY_CHARACTERS = 16 * 1024;
const PRIVATE = { mode: 0o600 };

type Environment = Pick<ApiContext, "clock" | "log" | "signal">;

/** A file of JSON lines, written in batches. When it is full it becomes `<path>.1`, and the oldest is dropped. */
export class AuditFile {
  readonly #path: string;
  readonly #environment: Environment;
  readonly #largestBytes: number;
  /** What is yet to be written: the encoded part comes before the text. */
  #encoded: Buffer[] = [];
  #encodedBytes = 0;
  #text = "";
  #dropped = 0;
  /** Set from when a flush is planned until it has ended. */
  #cancelFlush?: () => void;

  constructor(path: string, environment: Environment, largestBytes: number = LARGEST_FILE_BYTES) {
    this.#path = path;
    this.#environment = environment;
    this.#largestBytes = largestBytes;
    environment.signal.addEventListener("abort", () => this.#close());
  }

  append(entry: object): void {
    if (this.#size > MOST_BUFFERED_BYTES) this.#dropped++;
    else this.#text += `${JSON.stringify(entry)}\n`;
    if (this.#text.length > ENCODE_EVERY_CHARACTERS) this.#encode();
    this.#planFlush();
  }

  get #size(): number {
    return this.#encodedBytes + this.#text.length;
  }

  #encode(): void {
    const bytes = Buffer.from(this.#text);
    this.#encoded.push(bytes);
    this.#encodedBytes += bytes.length;
    this.#text = "";
  }

  #planFlush(): void {
    const { clock, signal } = this.#environment;
    if (this.#size > 0 && !signal.aborted) this.#cancelFlush ??= clock.after(FLUSH_AFTER_MS, () => void this.#flush());
  }

  async #flush(): Promise<void> {
    const { log, signal } = this.#environment;
    try {
      await this.#makeRoom();
      if (!signal.aborted) await appendFile(this.#path, this.#take(), PRIVATE);
    } catch (error) {
      this.#take();
      if (!signal.aborted)
        log.error("the audit log could not be written", { path: this.#path, error: messageOf(error) });
    }
    if (this.#dropped > 0) log.warn("the audit log fell behind, and entries were dropped", { count: this.#dropped });
    this.#dropped = 0;
    this.#cancelFlush = undefined;
    this.#planFlush();
  }

  #take(): Buffer {
    this.#encode();
    this.#encodedBytes = 0;
    return Buffer.concat(this.#encoded.splice(0));
  }

  async #makeRoom(): Promise<void> {
    const file = await stat(this.#path).catch(unlessMissing);
    if (!file) await mkdir(dirname(this.#path), { recursive: true });
    if (!file || file.size + this.#size <= this.#largestBytes) return;
    for (let age = OLD_FILES; age > 0; age--)
      await rename(age > 1 ? `${this.#path}.${age - 1}` : this.#path, `${this.#path}.${age}`).catch(unlessMissing);
  }

  /** The process may exit next, so this does not wait its turn. */
  #close(): void {
    this.#cancelFlush?.();
    try {
      if (this.#size > 0) appendFileSync(this.#path, this.#take(), PRIVATE);
    } catch (error) {
      this.#environment.log.error("the audit log could not be written", { path: this.#path, error: messageOf(error) });
    }
  }
}

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}
