// While a Service sleeps, each of its ports leads to a socket of the agent, which the rules treat as any other backend.
import { createServer } from "node:net";
import { bindUdpIn, listenIn } from "../../linux/sockets.ts";
import type { Service } from "../../model/generated/core-v1.ts";
import { keyOf } from "../../model/object.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { type Frontend, frontendsOf } from "../network/frontends.ts";
import type { Relay } from "./relay.ts";
import type { Sleepers } from "./sleepers.ts";

/** A handshake that began under the old rules still has to be accepted. */
const LINGER_MS = 10_000;

interface StandIn {
  readonly port: number;
  close(): void;
  cancelClosing?: () => void;
}

export class StandIns {
  readonly #environment: NetworkEnvironment;
  readonly #sleepers: Sleepers;
  readonly #relay: Relay;
  readonly #open = new Map<string, StandIn>();
  #wanted = new Set<string>();

  constructor(environment: NetworkEnvironment, sleepers: Sleepers, relay: Relay) {
    this.#environment = environment;
    this.#sleepers = sleepers;
    this.#relay = relay;
    environment.signal.addEventListener("abort", () => {
      for (const standIn of this.#open.values()) [standIn.cancelClosing, standIn.close].forEach((end) => end?.());
    });
  }

  /** By `keyOf`, the frontends that the sleeping Services have in place of their own. Their sockets are listening. */
  async frontends(): Promise<Map<string, Frontend[]>> {
    const { settings } = this.#environment;
    const all = new Map<string, Frontend[]>();
    this.#wanted = new Set();
    for (const service of this.#sleepers.asleep.all()) {
      const own: Frontend[] = [];
      for (const frontend of frontendsOf(service, [], settings)) {
        const outcome = [{ address: settings.dnsAddress, port: await this.#portFor(service, frontend) }];
        own.push({ ...frontend, outcome, outsideOutcome: undefined, affinity: undefined });
      }
      all.set(keyOf(service.metadata), own);
    }
    return all;
  }

  /** Call it once the kernel has the latest `frontends`. */
  closeUnused(): void {
    for (const [id, standIn] of this.#open) {
      if (this.#wanted.has(id)) continue;
      standIn.cancelClosing ??= this.#environment.clock.after(LINGER_MS, () => {
        this.#open.delete(id);
        standIn.close();
      });
    }
  }

  async #portFor({ metadata }: Service, frontend: Frontend): Promise<number> {
    const id = `${keyOf(metadata)} ${frontend.key}`;
    const standIn = this.#open.get(id) ?? (await this.#listen(keyOf(metadata), frontend));
    standIn.cancelClosing?.();
    standIn.cancelClosing = undefined;
    this.#open.set(id, standIn);
    this.#wanted.add(id);
    return standIn.port;
  }

  async #listen(serviceKey: string, { protocol, key }: Frontend): Promise<StandIn> {
    const { nodeNetworkNamespace, settings } = this.#environment;
    if (protocol === "udp") {
      const socket = await bindUdpIn(nodeNetworkNamespace, settings.dnsAddress, 0);
      socket.on("error", () => {}).on("message", () => this.#sleepers.wake(serviceKey));
      return { port: socket.address().port, close: () => socket.close() };
    }
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) =>
      this.#relay(client, serviceKey, key),
    ).on("error", () => {});
    return { port: await listenIn(nodeNetworkNamespace, server, settings.dnsAddress, 0), close: () => server.close() };
  }
}
