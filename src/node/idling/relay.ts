// Carries a connection that was held to the pod that has woken.
//
// A node may reach its own pods whatever their NetworkPolicies say, so the agent must not simply connect. For a pod it
// connects from inside that pod's network namespace: the kernel then judges the client itself, and the server sees its
// address. For a client outside the cluster it asks the policies first.
import type { Socket } from "node:net";
import { dialFrom } from "../../linux/sockets.ts";
import { Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { NetworkPolicy } from "../../model/generated/networking-v1.ts";
import { addressIn, cidrContains, parseCidr } from "../../model/ip.ts";
import { PodAddress } from "../../model/pod-address.ts";
import { byNamespace } from "../../model/table.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { type Backend, frontendsOf } from "../network/frontends.ts";
import { admitsAddress } from "../network/policy/router.ts";
import { slicesOf } from "../network/slices.ts";
import type { Sleepers } from "./sleepers.ts";
import type { Traffic } from "./traffic.ts";

const CONNECT_TIMEOUT_MS = 5000;
const MOST_TRIES = 3;

export type Relay = (client: Socket, serviceKey: string, frontendKey: string) => void;

export interface RelayParts {
  readonly sleepers: Sleepers;
  readonly traffic: Traffic;
  /** The network namespace of the node's pod with this address. */
  namespaceAt(address: string): string | undefined;
}

export function relayFor(environment: NetworkEnvironment, { sleepers, traffic, namespaceAt }: RelayParts): Relay {
  const { settings, informers, nodeNetworkNamespace, clock } = environment;
  const tables = { services: informers.of(Service).table, slices: informers.of(EndpointSlice).table };
  const podRange = parseCidr(settings.podCidr);
  const ownAddresses = [settings.address, settings.dnsAddress, addressIn(podRange, 1)];

  function admitsOutsider(namespace: string, { address, port }: Backend, from: string): boolean {
    const policies = informers.of(NetworkPolicy);
    const own = policies.table.lookup(byNamespace, namespace);
    // Another node's kernel judges for its pods, as it does when nothing is held.
    if (!cidrContains(podRange, address)) return true;
    if (own.length === 0) return policies.state.loaded;
    const pods = informers.of(PodAddress).table.lookup(byNamespace, namespace);
    return pods.some((pod) => pod.address === address && admitsAddress(own, pod, port, from));
  }

  function backendsFor(serviceKey: string, frontendKey: string, outsider: string | undefined): Backend[] {
    const service = tables.services.get(serviceKey);
    const frontends = service ? frontendsOf(service, slicesOf(service, tables), settings) : [];
    const frontend = frontends.find(({ key }) => key === frontendKey);
    const outcome = (outsider && frontend?.outsideOutcome) || frontend?.outcome;
    if (typeof outcome !== "object") return [];
    const first = Math.floor(Math.random() * outcome.length);
    return [...outcome.slice(first), ...outcome.slice(0, first)].filter(
      (backend) => !outsider || admitsOutsider(service?.metadata.namespace ?? "", backend, outsider),
    );
  }

  async function connect(client: Socket, serviceKey: string, frontendKey: string): Promise<Socket | undefined> {
    const from = client.remoteAddress;
    if (!from) return undefined;
    // Now, because the address may pass to another pod while the client is held.
    const podNamespace = namespaceAt(from);
    const outsider = podNamespace || ownAddresses.includes(from) ? undefined : from;
    if (outsider && cidrContains(podRange, outsider)) return undefined;
    if ((await sleepers.hold(serviceKey, client)) !== "awake") return undefined;

    const dial = dialFrom(podNamespace ?? nodeNetworkNamespace);
    for (const { address, port } of backendsFor(serviceKey, frontendKey, outsider).slice(0, MOST_TRIES)) {
      const deadline = new AbortController();
      const cancel = clock.after(CONNECT_TIMEOUT_MS, () => deadline.abort());
      const backend = await dial(address, port, deadline.signal).catch(() => undefined);
      cancel();
      if (backend || client.destroyed) return backend;
    }
    return undefined;
  }

  return (client, serviceKey, frontendKey) => {
    client.on("error", () => {}); // Its closing, which follows, is what counts.
    traffic.count(serviceKey, client);
    void connect(client, serviceKey, frontendKey).then((backend) => {
      if (client.destroyed) backend?.destroy();
      else if (backend) join(client, backend);
      else client.resetAndDestroy();
    });
  };
}

function join(client: Socket, backend: Socket): void {
  for (const [from, to] of [
    [client, backend],
    [backend, client],
  ] as const) {
    from.allowHalfOpen = true;
    // A pod that goes takes its end with it, and says nothing.
    from.setKeepAlive(true, 60_000);
    from.on("error", () => {}).on("close", (failed) => failed && to.destroy());
    from.pipe(to);
  }
}
