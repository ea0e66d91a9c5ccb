// Metrics in Prometheus' text format. A part counts in plain numbers, and makes families of them only when it is scraped.

export type Labels = Readonly<Record<string, string>>;

export interface Sample {
  readonly labels: Labels;
  readonly value: number;
  /** `_bucket`, `_sum` or `_count`, in a histogram. */
  readonly suffix?: string;
  /** When it was measured, if not at the scrape. */
  readonly atMs?: number;
}

export interface Family {
  readonly name: string;
  readonly type: "counter" | "gauge" | "histogram";
  readonly help: string;
  readonly samples: readonly Sample[];
}

/** A bare number is the one sample of a family without labels. */
type Samples = number | readonly Sample[];

function family(type: Family["type"]): (name: string, help: string, samples: Samples) => Family {
  return (name, help, samples) => ({
    name,
    type,
    help,
    samples: typeof samples === "number" ? [{ labels: {}, value: samples }] : samples,
  });
}

export const counter = family("counter");
export const gauge = family("gauge");
export const histogram = family("histogram");

/** One sample for each set of labels, with the sum of the values given for it. */
export function summed(samples: Iterable<Sample>): Sample[] {
  const sums = new Map<string, Sample>();
  for (const { labels, value } of samples) {
    const key = JSON.stringify(labels);
    sums.set(key, { labels, value: value + (sums.get(key)?.value ?? 0) });
  }
  return [...sums.values()];
}

export class Histogram {
  readonly #bounds: readonly number[];
  /** Of each bucket alone. The last is for what exceeds every bound. */
  readonly #counts: number[];
  #sum = 0;

  /** The upper bounds of its buckets, rising. */
  constructor(bounds: readonly number[]) {
    this.#bounds = bounds;
    this.#counts = Array.from({ length: bounds.length + 1 }, () => 0);
  }

  get count(): number {
    return this.#counts.reduce((sum, count) => sum + count);
  }

  observe(value: number): void {
    let at = 0;
    while (value > (this.#bounds[at] ?? Infinity)) at++;
    this.#counts[at] = (this.#counts[at] ?? 0) + 1;
    this.#sum += value;
  }

  samples(labels: Labels = {}): Sample[] {
    let total = 0;
    const buckets = this.#counts.map((count, at) => ({
      suffix: "_bucket",
      labels: { ...labels, le: formatNumber(this.#bounds[at] ?? Infinity) },
      value: (total += count),
    }));
    return [...buckets, { suffix: "_sum", labels, value: this.#sum }, { suffix: "_count", labels, value: total }];
  }
}

/** `count` bounds, each `factor` times the one before. */
export function exponentialBounds(first: number, factor: number, count: number): number[] {
  return Array.from({ length: count }, (_, at) => Number((first * factor ** at).toPrecision(12)));
}

export type Collector = () => readonly Family[] | Promise<readonly Family[]>;

/** What one process has to show. */
export class Registry {
  readonly #collectors = new Set<Collector>();

  /** The collector is asked at each scrape, until the signal aborts. No two may give families of one name. */
  add(collector: Collector, signal?: AbortSignal): void {
    if (signal?.aborted) return;
    this.#collectors.add(collector);
    signal?.addEventListener("abort", () => this.#collectors.delete(collector), { once: true });
  }

  async collect(): Promise<Family[]> {
    return (await Promise.all(Array.from(this.#collectors, async (collector) => collector()))).flat();
  }
}

/** Families without samples are left out. */
export function exposition(families: readonly Family[]): string {
  const lines: string[] = [];
  for (const { name, type, help, samples } of families.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    if (samples.length > 0) lines.push(`# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`);
    for (const { labels, value, suffix = "", atMs } of samples)
      lines.push(`${name}${suffix}${formatLabels(labels)} ${formatNumber(value)}${atMs ? ` ${atMs}` : ""}\n`);
  }
  return lines.join("");
}

function formatLabels(labels: Labels): string {
  const pairs = Object.entries(labels).map(
    ([name, value]) => `${name}="${value.replace(/["\\\n]/g, (mark) => (mark === "\n" ? "\\n" : `\\${mark}`))}"`,
  );
  return pairs.length > 0 ? `{${pairs.join(",")}}` : "";
}

function formatNumber(value: number): string {
  return value === Infinity ? "+Inf" : value === -Infinity ? "-Inf" : String(value);
}
