import { expect, test } from "vitest";
import { peersOf } from "./overlay.ts";

const own = { name: "self", address: "192.0.2.1", podCidr: "10.128.0.0/23", clusterCidr: "10.128.0.0/14" };
const node = (name: string, address?: string, podCIDR?: string, year = 2021) => ({
  metadata: { name, creationTimestamp: `${year}-01-01T00:00:00Z` },
  spec: { podCIDR },
  status: { addresses: address ? [{ type: "InternalIP", address }] : [] },
});

test("a Node is a peer only with an address, and a part of the cluster's range that is its own", () => {
  const nodes = [
    node("self", "192.0.2.1", "10.128.0.0/23"),
    node("newer", "192.0.2.3", "10.128.2.0/24"),
    node("older", "192.0.2.2", "10.128.2.0/23", 2020),
    node("no-address", undefined, "10.128.4.0/23"),
    node("no-range", "192.0.2.4"),
    node("ipv6", "2001:db8::1", "2001:db8:1::/64"),
    node("everything", "192.0.2.5", "0.0.0.0/0"),
    node("ours", "192.0.2.6", "10.128.1.0/24"),
    node("at-a-pod", "10.128.2.9", "10.128.6.0/23"),
  ];
  expect(peersOf(nodes, own)).toEqual([{ address: "192.0.2.2", podCidr: "10.128.2.0/23", gateway: "10.128.2.1" }]);
});
