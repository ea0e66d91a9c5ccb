// Finds the Services that this node has carried no traffic to for their quiet period, and reports them on its Node.
// Traffic counts on the node where it meets a Service or a Route, so probes, which go straight to a pod, do not.
import { translatedFlows } from "../../linux/conntrack.ts";
import { Node, Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { isIdled, QUIET_SERVICES, quietPeriodMs, quietToken } from "../../model/idling.ts";
import type { Index } from "../../model/table.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { endpointsIn, isReady, type ServiceTables, slicesOf } from "../network/slices.ts";
import { Sync } from "../network/sync.ts";
import type { Closing } from "./sleepers.ts";

/** The kernel remembers a connection for at least 10 s after its end. */
const LONGEST_INTERVAL_MS = 5000;

const watched: Index<Service> = (service) => (quietPeriodMs(service) === undefined || isIdled(service) ? [] : [""]);

export class Traffic {
  readonly #environment: NetworkEnvironment;
  readonly #tables: ServiceTables;
  /** By Service, the clients that the agent itself carries: how many there are, or 0 if some came since the last look. */
  readonly #clients = new Map<string, number>();
  readonly #looking: Sync;
  readonly #reporting: Sync;
  #knownFlows = new Set<string>();
  /** By `quietToken`. */
  #usedAtMs = new Map<string, number>();
  #quiet = "";
  /** Unknown at first, because an earlier agent may have left a report. */
  #reported: string | undefined;
  #cancelTimer: (() => void) | undefined;

  constructor(environment: NetworkEnvironment) {
    const { informers, signal } = environment;
    this.#environment = environment;
    this.#tables = { services: informers.of(Service).table, slices: informers.of(EndpointSlice).table };
    this.#looking = new Sync("the traffic of Services that idle", environment, async () => this.#look());
    this.#reporting = new Sync("the report of quiet Services", environment, () => this.#report());
    const notice = (service: Service | undefined): void => {
      if (service && quietPeriodMs(service) !== undefined) this.#looking.request();
    };
    this.#tables.services.subscribe((_key, service, old) => [service, old].forEach(notice));
    this.#tables.services.all().forEach(notice);
    signal.addEventListener("abort", () => this.#cancelTimer?.());
  }

  /** Counts a client of the router, or one that was held, until it emits `close`. */
  count(serviceKey: string, client: Closing): void {
    const before = this.#clients.get(serviceKey);
    this.#clients.set(serviceKey, (before ?? 0) + 1);
    client.on("close", () => {
      const left = (this.#clients.get(serviceKey) ?? 1) - 1;
      if (left > 0 || this.#cancelTimer) this.#clients.set(serviceKey, left);
      else this.#clients.delete(serviceKey);
    });
    if (before === undefined && this.#quiet) this.#looking.request();
  }

  #look(): void {
    const { clock } = this.#environment;
    const services = this.#tables.services.lookup(watched, "");
    const busy = services.length > 0 ? this.#busyAddresses() : new Set();
    const nowMs = clock.nowMs();
    const usedAtMs = new Map<string, number>();
    const quiet: string[] = [];
    let intervalMs = LONGEST_INTERVAL_MS;
    for (const service of services) {
      const [token, periodMs = 0] = [quietToken(service), quietPeriodMs(service)];
      const addresses = this.#addressesOf(service);
      // The period begins when a pod is ready.
      const isInUse = addresses.length === 0 || addresses.some((address) => busy.has(address));
      const sinceMs = isInUse ? nowMs : (this.#usedAtMs.get(token) ?? nowMs);
      usedAtMs.set(token, sinceMs);
      if (nowMs - sinceMs >= periodMs) quiet.push(token);
      intervalMs = Math.min(intervalMs, periodMs / 4);
    }
    this.#usedAtMs = usedAtMs;
    this.#quiet = quiet.toSorted().join(",");
    if (this.#quiet !== this.#reported) this.#reporting.request();
    this.#cancelTimer?.();
    this.#cancelTimer = services.length > 0 ? clock.after(intervalMs, () => this.#looking.request()) : undefined;
  }

  /** The pods that have had traffic since the last look, through any of their Services. */
  #busyAddresses(): Set<string> {
    const flows = translatedFlows(this.#environment.nodeNetworkNamespace);
    const busy = flows.filter(({ id, isOpen }) => isOpen || !this.#knownFlows.has(id)).map(({ address }) => address);
    this.#knownFlows = new Set(flows.map(({ id }) => id));
    for (const [key, count] of this.#clients) {
      const service = this.#tables.services.get(key);
      if (service) busy.push(...this.#addressesOf(service));
      if (count === 0) this.#clients.delete(key);
    }
    return new Set(busy);
  }

  #addressesOf(service: Service): string[] {
    const endpoints = slicesOf(service, this.#tables).flatMap(endpointsIn);
    return endpoints.filter(isReady).map(({ address }) => address);
  }

  async #report(): Promise<void> {
    const { client, settings, signal } = this.#environment;
    const quiet = this.#quiet;
    if (quiet === this.#reported) return;
    this.#reported = undefined;
    const annotations = { [QUIET_SERVICES]: quiet || null };
    await client.patch(Node, { name: settings.name }, { metadata: { annotations } }, { signal });
    this.#reported = quiet;
  }
}
