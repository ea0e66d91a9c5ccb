import type { Client } from "../client/client.ts";
import { timestamp, type Clock } from "../model/clock.ts";
import { Event } from "../model/generated/core-v1.ts";
import { referenceTo, type KubeObject } from "../model/object.ts";
import type { Notice } from "./controller.ts";

/** How many recent events are remembered, so that a repeat raises a count instead of making a new one. */
const REMEMBERED = 2048;
/** Beyond this many writes in flight, new events are dropped: they explain the work and must never crowd it out. */
const MOST_IN_FLIGHT = 500;
/** After this many repeats, an event's count is written no more than once in the interval. */
const FREE_REPEATS = 10;
const REPEAT_INTERVAL_MS = 10_000;

interface Series {
  readonly name: string;
  readonly firstTimestamp: string;
  count: number;
  writtenAtMs: number;
  /** The latest write, so that the next one follows it. It resolves to whether the Event exists. */
  written: Promise<boolean>;
}

let sequence = 0;

/** Writes Events in the background. They are best effort: one that cannot be written is dropped. */
export class EventRecorder {
  readonly #client: Client;
  readonly #clock: Clock;
  readonly #source: { component: string; host?: string };
  readonly #recent = new Map<string, Series>();
  #inFlight = 0;

  constructor(client: Client, clock: Clock, source: { component: string; host?: string }) {
    this.#client = client;
    this.#clock = clock;
    this.#source = source;
  }

  record(subject: KubeObject, notice: Notice): void {
    if (this.#inFlight >= MOST_IN_FLIGHT) return;
    const about = notice.about ?? subject;
    const nowMs = this.#clock.nowMs();
    const series = this.#seriesOf(about, notice, nowMs);
    if (++series.count > FREE_REPEATS && nowMs - series.writtenAtMs < REPEAT_INTERVAL_MS) return;
    series.writtenAtMs = nowMs;
    this.#inFlight++;
    series.written = series.written
      .then((exists) => this.#write(about, notice, series, exists))
      .then(
        () => true,
        () => false,
      )
      .finally(() => this.#inFlight--);
  }

  #seriesOf({ metadata }: KubeObject, { reason, message, fieldPath }: Notice, nowMs: number): Series {
    const key = JSON.stringify([metadata.uid, fieldPath, reason, message]);
    // Names that sort by time are what keeps events of the same second in order when they are listed.
    const suffix = (BigInt(nowMs) * 1_000_000n + BigInt(sequence++ % 1_000_000)).toString(16);
    const series = this.#recent.get(key) ?? {
      name: `${metadata.name.replace(/[^a-z0-9.-]/g, "-").slice(0, 230)}.${suffix}`,
      firstTimestamp: timestamp(nowMs),
      count: 0,
      writtenAtMs: nowMs,
      written: Promise.resolve(false),
    };
    this.#recent.delete(key);
    this.#recent.set(key, series);
    const [oldest] = this.#recent.keys();
    if (oldest !== undefined && this.#recent.size > REMEMBERED) this.#recent.delete(oldest);
    return series;
  }

  async #write(
    about: KubeObject,
    { type, reason, message, fieldPath }: Notice,
    series: Series,
    exists: boolean,
  ): Promise<unknown> {
    const metadata = { namespace: about.metadata.namespace ?? "default", name: series.name };
    const progress = { count: series.count, lastTimestamp: timestamp(series.writtenAtMs) };
    const create = (): Promise<Event> =>
      this.#client.create(Event, {
        metadata,
        involvedObject: { ...referenceTo(about), resourceVersion: about.metadata.resourceVersion, fieldPath },
        type,
        reason,
        message,
        source: this.#source,
        reportingComponent: this.#source.component,
        reportingInstance: this.#source.host,
        firstTimestamp: series.firstTimestamp,
        ...progress,
      });
    // A patch fails if the Event has expired meanwhile.
    return exists ? this.#client.patch(Event, metadata, progress).catch(create) : create();
  }
}
