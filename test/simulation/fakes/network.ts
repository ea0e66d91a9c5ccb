import { Leases } from "../../../src/node/network/leases.ts";
import type { PodNetwork } from "../../../src/node/network/network.ts";

/** A pod network that gives out addresses as the real one does, and carries no packets. `plug` makes a pod's link. */
export async function openPodNetwork(dir: string, podCidr: string, plug = async () => {}): Promise<PodNetwork> {
  const leases = await Leases.open(dir, podCidr);
  return {
    async attach(podUid, _namespacePath, hostPorts) {
      const { address } = await leases.acquire(podUid, hostPorts);
      await plug();
      return { address };
    },
    async detach(podUid) {
      if (leases.get(podUid)) await leases.release(leases.get(podUid));
    },
    async adopt(podUids) {
      for (const lease of leases.all()) if (!podUids.has(lease.podUid)) await leases.release(lease);
    },
    follow() {},
  };
}
