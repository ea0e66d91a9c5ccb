import { forgetUdpFlows } from "../../linux/conntrack.ts";
import { watchLinks } from "../../linux/netlink-events.ts";
import { unlessAborted } from "../../model/clock.ts";
import type { RelayParts } from "../idling/relay.ts";
import { networkNamespaceOf } from "../runtime/sandboxes.ts";
import { BRIDGE, connectPod, ensureBridge } from "./bridge.ts";
import type { NetworkEnvironment } from "./environment.ts";
import { Leases, type Lease } from "./leases.ts";
import type { PodNetwork } from "./network.ts";
import type { Nftables } from "./nft.ts";
import { keepOverlay } from "./overlay.ts";
import { podRules } from "./pod-rules.ts";
import { PolicyEnforcer } from "./policy/enforcer.ts";
import { Sync } from "./sync.ts";

/** Only a pod with host ports, or in a namespace with a NetworkPolicy, ever waits for nft. */
export async function openPodNetwork(
  environment: NetworkEnvironment,
  nftables: Nftables,
): Promise<PodNetwork & Pick<RelayParts, "namespaceAt">> {
  const { settings, nodeNetworkNamespace, signal } = environment;
  const leases = await Leases.open(`${settings.dir}/network/leases`, settings.podCidr);
  const bridge = ensureBridge(nodeNetworkNamespace, settings);
  const repair = new Sync(
    "the pods' bridge",
    environment,
    async () => void ensureBridge(nodeNetworkNamespace, settings),
  );
  watchLinks(nodeNetworkNamespace, { link: BRIDGE, signal }, () => repair.request());
  const table = nftables.table("underway_pods", () => rules.request());
  const rules: Sync = new Sync("pods' rules", environment, async () => {
    await table.apply(podRules(leases.all(), settings));
  });
  rules.request();
  void keepOverlay(environment, bridge, nftables);
  const policies = new PolicyEnforcer(environment, nftables, leases);

  async function updateHostPorts({ address, hostPorts }: Lease): Promise<void> {
    if (hostPorts.length === 0) return;
    await rules.run();
    const udpPorts = hostPorts.filter(({ protocol }) => protocol === "UDP").map(({ hostPort }) => hostPort);
    if (udpPorts.length === 0) return;
    // The flows that led to this pod, and those that began while nothing was behind its ports.
    forgetUdpFlows(
      nodeNetworkNamespace,
      ({ destination, actual }) =>
        udpPorts.includes(destination.port) && [address, destination.address].includes(actual.address),
    );
  }

  async function release(lease: Lease | undefined): Promise<void> {
    if (!lease) return;
    await leases.release(lease);
    policies.release(lease.podUid);
    await updateHostPorts(lease);
  }

  return {
    async attach(podUid, namespacePath, hostPorts, cancelled) {
      const lease = await leases.acquire(podUid, hostPorts);
      await unlessAborted(policies.protect(podUid), cancelled);
      connectPod(bridge, namespacePath, lease.address);
      await unlessAborted(updateHostPorts(lease), cancelled);
      return { address: lease.address };
    },
    namespaceAt(address) {
      const lease = leases.all().find((each) => each.address === address);
      return lease && networkNamespaceOf(settings.dir, lease.podUid);
    },
    follow: (pods) => policies.follow(pods),
    detach: (podUid) => release(leases.get(podUid)),
    async adopt(podUids) {
      await Promise.all(leases.all().map((lease) => (podUids.has(lease.podUid) ? undefined : release(lease))));
    },
  };
}
