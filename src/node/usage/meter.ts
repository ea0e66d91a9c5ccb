// Turns the kernel's CPU counters into rates. It reads them only when it is asked, and keeps no timer.
import type { Usage } from "../../linux/cgroups.ts";
import { type Clock, sleep } from "../../model/clock.ts";

/** Five of the scheduler's periods: over less, a throttled container's rate is mostly noise. */
const SHORTEST_WINDOW_MS = 500;
const WANTED_WINDOW_MS = 10_000;
/** A rate over more than this says too little about the present. */
const LONGEST_WINDOW_MS = 40_000;

interface Sample extends Usage {
  readonly atMs: number;
}

export interface Reading extends Sample {
  readonly nanoCores: number;
  readonly windowMs: number;
}

/** By an id that is never used again for another cgroup, how to read each. */
export type Sources = ReadonlyMap<string, () => Usage>;

export class Meter {
  readonly #clock: Clock;
  /** The oldest first, and each at least the shortest window after the one before. */
  #samples = new Map<string, readonly Sample[]>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Takes the shortest window to answer if some source has no recent sample. One that appears meanwhile is left out. */
  async read(sources: () => Sources): Promise<ReadonlyMap<string, Reading>> {
    const readings = this.#sample(sources());
    if (readings.size === this.#samples.size) return readings;
    // A timer may fire a moment before the clock shows its time.
    await sleep(this.#clock, SHORTEST_WINDOW_MS + 5);
    return this.#sample(sources());
  }

  #sample(sources: Sources): Map<string, Reading> {
    const earlier = this.#samples;
    const readings = new Map<string, Reading>();
    this.#samples = new Map();
    for (const [id, read] of sources) {
      const samples = extended(earlier.get(id) ?? [], read, this.#clock.nowMs());
      this.#samples.set(id, samples);
      const [first, last] = [samples[0], samples.at(-1)];
      if (!first || !last || first === last) continue;
      const windowMs = last.atMs - first.atMs;
      readings.set(id, {
        ...last,
        windowMs,
        nanoCores: Math.round(((last.cpuNanos - first.cpuNanos) * 1000) / windowMs),
      });
    }
    return readings;
  }
}

/** The samples that span the present window. */
function extended(samples: readonly Sample[], read: () => Usage, nowMs: number): readonly Sample[] {
  const recent = samples.filter(({ atMs }) => atMs <= nowMs && nowMs - atMs <= LONGEST_WINDOW_MS);
  const last = recent.at(-1);
  if (last && nowMs - last.atMs < SHORTEST_WINDOW_MS) return recent;
  const sample = { ...read(), atMs: nowMs };
  // The cgroup is gone, or has been made anew.
  if (last && sample.cpuNanos < last.cpuNanos) return [sample];
  const start = recent.findLastIndex(({ atMs }) => nowMs - atMs >= WANTED_WINDOW_MS);
  return [...recent.slice(Math.max(0, start)), sample];
}
