// The fabric is a network namespace with one bridge, which joins the server and the local nodes of a cluster.
// No mount pins it: it lives for as long as one of the cluster's supervisors holds it open.
import { hasCode } from "../linux/libc.ts";
import { writeSysctls } from "../linux/namespaces.ts";
import { macOf, withNetlink } from "../linux/netlink.ts";
import { dialFrom } from "../linux/sockets.ts";
import type { Dial } from "../model/dial.ts";
import { cidrContains, DEFAULT_ROUTE, parseCidr } from "../model/ip.ts";
import { type ClusterSettings, type LocalNode, serverAddress } from "./settings.ts";

export { DEFAULT_ROUTE };

const BRIDGE = "fabric";

/** Without IPv6 an idle link is silent. */
export function disableIPv6(namespace: string | undefined, link: string): void {
  try {
    writeSysctls("net", namespace, { [`net/ipv6/conf/${link}/disable_ipv6`]: "1" });
  } catch (error) {
    if (!hasCode(error, "ENOENT")) throw error;
  }
}

export function buildFabric(fabric: string, settings: ClusterSettings): void {
  disableIPv6(fabric, "default");
  writeSysctls("net", fabric, { "net.ipv4.ip_forward": "1", "net.ipv4.conf.all.send_redirects": "0" });
  withNetlink(fabric, (netlink) => {
    netlink.setUp("lo");
    netlink.addBridge(BRIDGE, { mac: macOf(serverAddress(settings)) });
    netlink.addAddress(BRIDGE, onFabric(serverAddress(settings), settings));
  });
}

/** Gives a node's new namespace its eth0, and the fabric its routes to the node's pods. */
export function attachNode(fabric: string, namespace: string, node: LocalNode, settings: ClusterSettings): void {
  withNetlink(fabric, (netlink) => {
    netlink.deleteLink(node.name);
    const peer = { name: "eth0", namespacePath: namespace, mac: macOf(node.address) };
    netlink.addVeth({ name: node.name, bridge: BRIDGE, peer });
    netlink.addRoute({ destination: node.podCidr, gateway: node.address });
  });
  withNetlink(namespace, (netlink) => {
    netlink.setUp("lo");
    netlink.setUp("eth0");
    netlink.addAddress("eth0", onFabric(node.address, settings));
    netlink.addRoute({ destination: DEFAULT_ROUTE, gateway: serverAddress(settings) });
  });
}

export function detachNode(fabric: string, name: string): void {
  withNetlink(fabric, (netlink) => netlink.deleteLink(name));
}

/** Pulls a node's cable at the fabric's end, or puts it back. A node that is off has none. */
export function setNodeLink(fabric: string, name: string, isUp: boolean): void {
  withNetlink(fabric, (netlink) => netlink.link(name) && netlink.setUp(name, isUp));
}

/** Every node can translate a Service's address. The server's connections use the first of those given. */
export function routeServices(fabric: string, [node]: readonly LocalNode[], { serviceCidr }: ClusterSettings): void {
  if (node) withNetlink(fabric, (netlink) => netlink.addRoute({ destination: serviceCidr, gateway: node.address }));
}

/** Reaches nodes, pods and Services from the fabric, and everything else from the host. */
export function serverDial(fabric: string, settings: ClusterSettings): Dial {
  const ranges = [settings.fabricCidr, settings.clusterCidr, settings.serviceCidr].map(parseCidr);
  return (host, ...rest) =>
    dialFrom(ranges.some((range) => cidrContains(range, host)) ? fabric : undefined)(host, ...rest);
}

function onFabric(address: string, { fabricCidr }: ClusterSettings): string {
  return `${address}/${parseCidr(fabricCidr).prefixLength}`;
}
