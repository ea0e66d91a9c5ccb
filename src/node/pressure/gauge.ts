// Whether the node is short of memory or disk. A look costs four system calls.
import { readFileSync, statSync } from "node:fs";
import { freemem, totalmem } from "node:os";
import { join } from "node:path";
import type { Clock } from "../../model/clock.ts";
import { parseYaml } from "../../model/documents.ts";
import { equal } from "../../model/json.ts";
import { type Log, messageOf } from "../../model/log.ts";
import { inKibibytes } from "../../model/metrics.ts";
import { type ReadonlyTable, Table } from "../../model/table.ts";
import type { NodeSettings } from "../settings.ts";
import { spaceOf } from "../usage/disk.ts";
import {
  amountOf,
  defaultSettings,
  type EvictionSettings,
  SETTINGS_FILE,
  settingsFrom,
  type Signal,
  SIGNALS,
} from "./thresholds.ts";

export type Pressure = "MemoryPressure" | "DiskPressure";

export interface Shortage {
  readonly signal: Signal;
  readonly available: number;
  readonly threshold: number;
}

/** By the condition's type, its message while it holds. */
export type Pressures = ReadonlyTable<string>;

export function pressureOf(signal: Signal): Pressure {
  return signal === "memory.available" ? "MemoryPressure" : "DiskPressure";
}

export interface GaugeParts {
  readonly settings: Pick<NodeSettings, "dir" | "imageDir" | "profile">;
  readonly clock: Clock;
  readonly log: Log;
}

export class Gauge {
  readonly #pressures = new Table<string>();
  readonly #parts: GaugeParts;
  readonly #file: string;
  readonly #lastShortAtMs = new Map<Pressure, number>();
  #settings: EvictionSettings;
  /** Of the file as it was last read. */
  #stamp?: readonly number[];
  /** Why that was refused. */
  problem?: string;

  constructor(parts: GaugeParts) {
    this.#parts = parts;
    this.#file = join(parts.settings.dir, SETTINGS_FILE);
    this.#settings = defaultSettings(parts.settings.profile);
  }

  get pressures(): Pressures {
    return this.#pressures;
  }

  /** Reads the settings if they have changed. A file with a mistake leaves the last good ones in force. */
  async reload(): Promise<void> {
    try {
      const stats = statSync(this.#file, { throwIfNoEntry: false });
      const stamp = stats && [stats.ino, stats.size, stats.ctimeMs];
      if (equal(stamp, this.#stamp)) return;
      this.#stamp = stamp;
      const text = stats ? readFileSync(this.#file, "utf8") : "";
      const document = text.trim() ? (await parseYaml(text)).value : undefined;
      this.#settings = settingsFrom(document, defaultSettings(this.#parts.settings.profile));
      this.problem = undefined;
    } catch (error) {
      this.problem = `${this.#file} is ignored: ${messageOf(error)}`;
      this.#parts.log.error("cannot use the eviction settings", { error: this.problem });
    }
  }

  /** What is short now, memory first. It brings the conditions up to date. */
  look(): Shortage[] {
    const nowMs = this.#parts.clock.nowMs();
    const levels = this.#levels();
    const shortages = SIGNALS.map((signal) => {
      const [available, capacity] = levels[signal];
      return { signal, available, threshold: capacity > 0 ? amountOf(this.#settings.thresholds[signal], capacity) : 0 };
    }).filter(({ available, threshold }) => available < threshold);

    for (const pressure of ["MemoryPressure", "DiskPressure"] as const) {
      const shortage = shortages.find(({ signal }) => pressureOf(signal) === pressure);
      if (shortage) {
        this.#lastShortAtMs.set(pressure, nowMs);
        this.#pressures.set(
          pressure,
          `${shortage.signal} has fallen below ${shown(shortage.signal, shortage.threshold)}`,
        );
      } else if (nowMs - (this.#lastShortAtMs.get(pressure) ?? -Infinity) >= this.#settings.transitionMs) {
        this.#pressures.set(pressure, undefined);
      }
    }
    return shortages;
  }

  #levels(): Record<Signal, [available: number, capacity: number]> {
    const [node, images] = [spaceOf(this.#parts.settings.dir), spaceOf(this.#parts.settings.imageDir)];
    return {
      "memory.available": [freemem(), totalmem()],
      "nodefs.available": [node.availableBytes, node.capacityBytes],
      "nodefs.inodesFree": [node.inodesFree, node.inodes],
      "imagefs.available": [images.availableBytes, images.capacityBytes],
    };
  }
}

export function shown(signal: Signal, amount: number): string {
  return signal === "nodefs.inodesFree" ? `${amount}` : inKibibytes(amount);
}
