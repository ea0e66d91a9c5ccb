// The links: one bridge for the node, and a veth from it into each pod.
import { randomBytes } from "node:crypto";
import { hasCode } from "../../linux/libc.ts";
import { writeSysctls } from "../../linux/namespaces.ts";
import { macOf, withNetlink, type Netlink } from "../../linux/netlink.ts";
import { addressIn, DEFAULT_ROUTE, parseCidr } from "../../model/ip.ts";
import type { NodeSettings } from "../settings.ts";

export const BRIDGE = "underway-pods";
const POD_LINK = "eth0";
const USUAL_MTU = 1500;
const LARGEST_MTU = 9000;
/** Pods leave room for it even on a lone node, which may be joined while they run. */
const VXLAN_HEADER_BYTES = 50;
/** The name of the node's end of a pod's link. */
export const POD_PORT = /^pod[0-9a-f]{12}$/;

export interface Bridge {
  readonly namespacePath: string | undefined;
  readonly gateway: string;
  readonly podCidr: string;
  readonly prefixLength: number;
  /** The pods'. */
  readonly mtu: number;
}

/** Makes the bridge, or takes over the one that an earlier agent left, with its pods. Puts back whatever is missing. */
export function ensureBridge(namespacePath: string | undefined, settings: NodeSettings): Bridge {
  const range = parseCidr(settings.podCidr);
  const gateway = addressIn(range, 1);
  const mtu = withNetlink(namespacePath, (netlink) => {
    const existing = netlink.link(BRIDGE);
    if (!existing) netlink.addBridge(BRIDGE, { mac: macOf(gateway) });
    else if (!existing.up) netlink.setUp(BRIDGE);
    reconnectPorts(netlink);
    netlink.setUp("lo");
    netlink.addAddress(BRIDGE, `${gateway}/${range.prefixLength}`);
    netlink.addAddress(BRIDGE, `${settings.dnsAddress}/32`);
    // The node's own connections need a route before they reach the rules that translate them.
    netlink.addRoute({ destination: settings.serviceCidr, link: BRIDGE, source: gateway });
    // Packets for the pods of a node that this one has not heard of must not leave by the default route.
    netlink.addRoute({ destination: settings.clusterCidr, link: BRIDGE, source: gateway });
    const uplink = netlink.addresses().find(({ address }) => address === settings.address);
    return Math.min((uplink && netlink.link(uplink.link)?.mtu) ?? USUAL_MTU, LARGEST_MTU) - VXLAN_HEADER_BYTES;
  });
  writeSysctls("net", namespacePath, {
    "net.ipv4.ip_forward": "1",
    [`net.ipv4.conf.${BRIDGE}.route_localnet`]: "1",
    // A redirect would tell a pod that a Service is its neighbour. A link sends them if it or `all` says so.
    "net.ipv4.conf.all.send_redirects": "0",
    [`net.ipv4.conf.${BRIDGE}.send_redirects`]: "0",
  });
  // With br_netfilter, the rules also see what a pod sends straight to its neighbour, against its routes.
  setIfPresent(namespacePath, "net.bridge.bridge-nf-call-iptables");
  return { namespacePath, gateway, podCidr: settings.podCidr, prefixLength: range.prefixLength, mtu };
}

/** Pods keep their links when someone deletes the bridge. */
function reconnectPorts(netlink: Netlink): void {
  for (const { name, master } of netlink.links()) {
    if (master !== undefined || !POD_PORT.test(name)) continue;
    try {
      netlink.joinBridge(name, BRIDGE);
      netlink.enableHairpin(name);
    } catch (error) {
      if (!hasCode(error, "ENODEV")) throw error; // Its pod has just ended.
    }
  }
}

/** Sets a switch to 1, unless the kernel lacks the module that it belongs to. */
export function setIfPresent(namespacePath: string | undefined, sysctl: string): void {
  try {
    writeSysctls("net", namespacePath, { [sysctl]: "1" });
  } catch (error) {
    if (!hasCode(error, "ENOENT")) throw error;
  }
}

export function connectPod(bridge: Bridge, podNamespace: string, address: string): void {
  withNetlink(podNamespace, (pod) => {
    if (pod.link(POD_LINK)) {
      // The default route is made last, so it marks a set-up that was finished.
      const isFinished = pod.routes().some(({ destination }) => destination === DEFAULT_ROUTE);
      if (isFinished && pod.addresses().some((each) => each.address === address)) return;
      pod.deleteLink(POD_LINK);
    }
    withNetlink(bridge.namespacePath, (node) => {
      // Never a name that was used before: the kernel removes a dead pod's link in its own time.
      const name = `pod${randomBytes(6).toString("hex")}`;
      const peer = { name: POD_LINK, namespacePath: podNamespace, mac: macOf(address) };
      node.addVeth({ name, bridge: BRIDGE, mtu: bridge.mtu, peer });
      node.enableHairpin(name);
    });
    // Link-local addresses would be a way around NetworkPolicies.
    setIfPresent(podNamespace, `net.ipv6.conf.${POD_LINK}.disable_ipv6`);
    pod.setUp("lo");
    pod.setUp(POD_LINK);
    pod.addAddress(POD_LINK, `${address}/${bridge.prefixLength}`);
    // Even its neighbours are reached through the node, so that all traffic meets the node's rules.
    pod.addRoute({ destination: `${bridge.gateway}/32`, link: POD_LINK });
    pod.addRoute({ destination: bridge.podCidr, gateway: bridge.gateway });
    pod.addRoute({ destination: DEFAULT_ROUTE, gateway: bridge.gateway });
  });
}
