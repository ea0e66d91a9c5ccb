// The idled Services as one node knows them: it asks for their pods, and holds their clients until those are ready.
import { randomBytes } from "node:crypto";
import { timestamp } from "../../model/clock.ts";
import { Event, Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { IDLED_AT, idledAt, isIdled, NEED_PODS } from "../../model/idling.ts";
import { messageOf } from "../../model/log.ts";
import { type Draft, keyOf, referenceTo } from "../../model/object.ts";
import { type ReadonlyTable, Table } from "../../model/table.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { endpointsIn, isReady, serviceKeyOf, type ServiceTables, slicesOf } from "../network/slices.ts";

export const HOLD_FOR_MS = 300_000;
export const MOST_HELD_FOR_SERVICE = 1000;
const MOST_HELD = 10_000;
/** Services and their endpoints come by separate watches, so the mark may be seen to go before the pod is seen to come. */
const ENDPOINTS_LAG_MS = 2000;
const ASK_AGAIN_AFTER_MS = 1000;
/** Well within the life of an Event. */
const ASKING_LASTS_MS = 60_000;

export type HoldOutcome = "awake" | "timed out" | "too many" | "left";

/** A client, which emits `close` when it has been served or has left. */
export interface Closing {
  on(event: "close", listener: () => void): unknown;
}

type Environment = Pick<NetworkEnvironment, "informers" | "client" | "clock" | "log" | "signal" | "settings">;

export class Sleepers {
  readonly #environment: Environment;
  readonly #tables: ServiceTables;
  readonly #asleep = new Table<Service>();
  readonly #held = new Map<string, Set<(outcome: HoldOutcome) => void>>();
  readonly #asked = new Map<string, { readonly mark: string; readonly untilMs: number }>();
  #heldCount = 0;

  constructor(environment: Environment) {
    const { informers, clock } = environment;
    this.#environment = environment;
    this.#tables = { services: informers.of(Service).table, slices: informers.of(EndpointSlice).table };
    const { services, slices } = this.#tables;
    services.subscribe((key, service, old) => {
      this.#update(key);
      if (!service || isIdled(service) || !old || !isIdled(old) || !this.#asleep.get(key)) return;
      const last = this.#asleep.get(key);
      clock.after(ENDPOINTS_LAG_MS, () => this.#asleep.get(key) === last && this.#release(key));
    });
    slices.subscribe((_key, slice) => {
      const key = slice && serviceKeyOf(slice);
      if (key && this.#asleep.get(key)) this.#update(key);
    });
    for (const key of services.keys()) this.#update(key);
  }

  /** By `keyOf`, the Services whose new clients are to be held, even while their last pods are still endpoints. */
  get asleep(): ReadonlyTable<Service> {
    return this.#asleep;
  }

  /** Wakes the Service, and resolves when its client is no longer held. */
  hold(key: string, client: Closing): Promise<HoldOutcome> {
    if (!this.#asleep.get(key)) return Promise.resolve("awake");
    this.wake(key);
    const held = this.#held.get(key) ?? new Set();
    if (held.size >= MOST_HELD_FOR_SERVICE || this.#heldCount >= MOST_HELD) return Promise.resolve("too many");
    return new Promise((resolve) => {
      const finish = (outcome: HoldOutcome): void => {
        if (!held.delete(finish)) return;
        cancel();
        if (held.size === 0) this.#held.delete(key);
        this.#heldCount--;
        resolve(outcome);
      };
      const cancel = this.#environment.clock.after(HOLD_FOR_MS, () => finish("timed out"));
      client.on("close", () => finish("left"));
      this.#held.set(key, held.add(finish));
      this.#heldCount++;
    });
  }

  /** Asks for the Service's pods, once for any number of clients. */
  wake(key: string): void {
    const { client, clock, log, signal, settings } = this.#environment;
    const service = this.#tables.services.get(key);
    const mark = service && idledAt(service);
    const [last, nowMs] = [this.#asked.get(key), clock.nowMs()];
    if (!service || mark === undefined || signal.aborted || (last?.mark === mark && nowMs < last.untilMs)) return;
    this.#asked.set(key, { mark, untilMs: nowMs + ASKING_LASTS_MS });
    client.create(Event, needPods(service, mark, settings.name, nowMs), { signal }).catch((error: unknown) => {
      log.warn("cannot ask for an idled Service's pods", { service: key, error: messageOf(error) });
      clock.after(ASK_AGAIN_AFTER_MS, () => {
        this.#asked.delete(key);
        if (this.#held.has(key)) this.wake(key);
      });
    });
  }

  #update(key: string): void {
    const service = this.#tables.services.get(key);
    if (service && isIdled(service)) {
      this.#asleep.set(key, service);
      // It may have been idled anew before its clients were served.
      if (this.#held.has(key)) this.wake(key);
    } else if (this.#asleep.get(key)) {
      if (!service || slicesOf(service, this.#tables).flatMap(endpointsIn).some(isReady)) this.#release(key);
    }
  }

  #release(key: string): void {
    this.#asleep.set(key, undefined);
    this.#asked.delete(key);
    for (const finish of this.#held.get(key) ?? []) finish("awake");
  }
}

function needPods(service: Service, mark: string, host: string, nowMs: number): Draft<Event> {
  const { namespace, name } = service.metadata;
  return {
    metadata: { namespace, name: `${name}.${randomBytes(8).toString("hex")}`, annotations: { [IDLED_AT]: mark } },
    involvedObject: referenceTo(service),
    type: "Normal",
    reason: NEED_PODS,
    message: `Traffic has come for the idled Service ${keyOf(service.metadata)}`,
    source: { component: "underway-agent", host },
    count: 1,
    firstTimestamp: timestamp(nowMs),
    lastTimestamp: timestamp(nowMs),
  };
}
