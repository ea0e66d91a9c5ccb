import { forgetUdpFlows } from "../../linux/conntrack.ts";
import { connectPod, ensureBridge } from "./bridge.ts";
import type { NetworkEnvironment } from "./environment.ts";
import { Leases, type Lease } from "./leases.ts";
import type { PodNetwork } from "./network.ts";
import { NftTable } from "./nft.ts";
import { podRules } from "./pod-rules.ts";
import { Sync } from "./sync.ts";

/** Only a pod with host ports ever waits for nft. */
export async function openPodNetwork(environment: NetworkEnvironment): Promise<PodNetwork> {
  const { settings, nodeNetworkNamespace } = environment;
  const leases = await Leases.open(`${settings.dir}/network/leases`, settings.podCidr);
  const bridge = ensureBridge(nodeNetworkNamespace, settings);
  const table = new NftTable("underway_pods", environment);
  const rules = new Sync("pods' rules", environment, () =>
    table.apply(podRules(leases.all(), settings, bridge.filtersBridgedTraffic)),
  );
  rules.request();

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
    await updateHostPorts(lease);
  }

  return {
    async attach(podUid, namespacePath, hostPorts) {
      const lease = await leases.acquire(podUid, hostPorts);
      connectPod(bridge, namespacePath, lease.address);
      await updateHostPorts(lease);
      return { address: lease.address };
    },
    detach: (podUid) => release(leases.get(podUid)),
    async adopt(podUids) {
      await Promise.all(leases.all().map((lease) => (podUids.has(lease.podUid) ? undefined : release(lease))));
    },
  };
}
