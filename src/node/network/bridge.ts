// The links: one bridge for the node, and a veth from it into each pod.
import { randomBytes } from "node:crypto";
import { hasCode } from "../../linux/libc.ts";
import { writeSysctls } from "../../linux/namespaces.ts";
import { macOf, withNetlink } from "../../linux/netlink.ts";
import { addressIn, parseCidr } from "../../model/ip.ts";
import type { NodeSettings } from "../settings.ts";

export const BRIDGE = "underway-pods";
const POD_LINK = "eth0";
const DEFAULT_ROUTE = "0.0.0.0/0";
const USUAL_MTU = 1500;

export interface Bridge {
  readonly namespacePath: string | undefined;
  readonly gateway: string;
  readonly prefixLength: number;
  readonly mtu: number;
  /** Whether packets that only cross the bridge pass through the IP rules, which takes the br_netfilter module. */
  readonly filtersBridgedTraffic: boolean;
}

/** Makes the bridge, or takes over the one that an earlier agent left, with its pods. */
export function ensureBridge(namespacePath: string | undefined, settings: NodeSettings): Bridge {
  const range = parseCidr(settings.podCidr);
  const gateway = addressIn(range, 1);
  const mtu = withNetlink(namespacePath, (netlink) => {
    if (!netlink.link(BRIDGE)) netlink.addBridge(BRIDGE, { mac: macOf(gateway) });
    netlink.setUp("lo");
    netlink.addAddress(BRIDGE, `${gateway}/${range.prefixLength}`);
    netlink.addAddress(BRIDGE, `${settings.dnsAddress}/32`);
    // The node's own connections need a route before they reach the rules that translate them.
    netlink.addRoute({ destination: settings.serviceCidr, link: BRIDGE, source: gateway });
    const uplink = netlink.addresses().find(({ address }) => address === settings.address);
    return Math.min((uplink && netlink.link(uplink.link)?.mtu) ?? USUAL_MTU, 9000);
  });
  writeSysctls("net", namespacePath, {
    "net.ipv4.ip_forward": "1",
    [`net.ipv4.conf.${BRIDGE}.route_localnet`]: "1",
    // A redirect would tell a pod that a Service is its neighbour. A link sends them if it or `all` says so.
    "net.ipv4.conf.all.send_redirects": "0",
    [`net.ipv4.conf.${BRIDGE}.send_redirects`]: "0",
  });
  const filtersBridgedTraffic = tryToFilterBridgedTraffic(namespacePath);
  return { namespacePath, gateway, prefixLength: range.prefixLength, mtu, filtersBridgedTraffic };
}

function tryToFilterBridgedTraffic(namespacePath: string | undefined): boolean {
  try {
    writeSysctls("net", namespacePath, { "net.bridge.bridge-nf-call-iptables": "1" });
    return true;
  } catch (error) {
    if (hasCode(error, "ENOENT")) return false;
    throw error;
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
    pod.setUp("lo");
    pod.setUp(POD_LINK);
    pod.addAddress(POD_LINK, `${address}/${bridge.prefixLength}`);
    pod.addRoute({ destination: DEFAULT_ROUTE, gateway: bridge.gateway });
  });
}
