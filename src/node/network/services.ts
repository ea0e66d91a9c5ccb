import { forgetUdpFlows } from "../../linux/conntrack.ts";
import { Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { equal } from "../../model/json.ts";
import type { Idling } from "../idling/index.ts";
import type { NetworkEnvironment } from "./environment.ts";
import { backendsOf, byKey, frontendKey, frontendLister, type Frontend } from "./frontends.ts";
import type { Nftables } from "./nft.ts";
import { serviceRulesFor } from "./service-rules.ts";
import { Sync } from "./sync.ts";

type Frontends = ReadonlyMap<string, Frontend>;

/** Keeps the kernel's rules equal to the API's Services. Until those are known, an earlier agent's rules stand. */
export async function serveServices(
  environment: NetworkEnvironment,
  nftables: Nftables,
  idling: Idling,
): Promise<void> {
  const { settings, informers, nodeNetworkNamespace } = environment;
  const [services, slices] = [informers.of(Service), informers.of(EndpointSlice)];
  await Promise.all([services.known(), slices.known()]);

  const list = frontendLister({ services: services.table, slices: slices.table }, settings);
  const rulesOf = serviceRulesFor(settings);
  const table = nftables.table("underway_services", () => sync.request());
  let served: Frontends = new Map();
  const sync: Sync = new Sync("Services", environment, async () => {
    const wanted = byKey(list(await idling.standIns.frontends()));
    const { wasLost } = await table.apply(rulesOf(wanted.values()));
    forgetStaleFlows(nodeNetworkNamespace, wasLost ? new Map() : served, wanted);
    served = wanted;
    idling.standIns.closeUnused();
  });
  services.table.subscribe(() => sync.request());
  slices.table.subscribe(() => sync.request());
  idling.sleepers.asleep.subscribe(() => sync.request());
  sync.request();
}

/** A client that keeps sending from one UDP port would otherwise go on reaching a backend that has left, or none. */
function forgetStaleFlows(namespacePath: string | undefined, before: Frontends, after: Frontends): void {
  const changed = new Set<string>();
  for (const frontends of [before, after]) {
    for (const [key, { protocol }] of frontends)
      if (protocol === "udp" && !equal(before.get(key), after.get(key))) changed.add(key);
  }
  if (changed.size === 0) return;
  forgetUdpFlows(namespacePath, ({ destination, actual }) => {
    const key = frontendKey({ ...destination, protocol: "udp" });
    const frontend = after.get(key);
    return changed.has(key) && !(frontend && backendsOf(frontend).some((backend) => equal(backend, actual)));
  });
}
