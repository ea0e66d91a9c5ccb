// VXLAN between nodes. Each entry follows from a Node's address and pod range, so nothing is learnt or flooded.
import { Informer } from "../../client/informer.ts";
import { watchLinks } from "../../linux/netlink-events.ts";
import { macOf, withNetlink, type Neighbour, type Netlink } from "../../linux/netlink.ts";
import { Node } from "../../model/generated/core-v1.ts";
import { addressIn, cidrContains, parseCidr, tryParseCidr, type Cidr } from "../../model/ip.ts";
import { equal } from "../../model/json.ts";
import { FAKE_NODE, internalAddressOf } from "../../model/nodes.ts";
import type { NodeSettings } from "../settings.ts";
import { setIfPresent, type Bridge } from "./bridge.ts";
import type { NetworkEnvironment } from "./environment.ts";
import type { Nftables } from "./nft.ts";
import { Ruleset } from "./ruleset.ts";
import { isIPv4 } from "./slices.ts";
import { Sync } from "./sync.ts";

const LINK = "underway-vxlan";
const PORT = 4789;
const NETWORK_ID = 0x5557;

/** In a rule, matches the overlay's packets and no other VXLAN's. */
export const IS_OVERLAY_PACKET: string = `udp dport ${PORT} @th,96,24 ${NETWORK_ID}`;

export interface Peer {
  readonly address: string;
  readonly podCidr: string;
  /** The address of its bridge. */
  readonly gateway: string;
}

/** Fake nodes have no network, and there may be thousands. */
export function realNodes(environment: NetworkEnvironment): Informer<Node> {
  return new Informer(Node, environment, { labelSelector: `${FAKE_NODE}!=true` });
}

/** A lone node gets no link and no table. Until the nodes are known, an earlier agent's stand. */
export async function keepOverlay(environment: NetworkEnvironment, bridge: Bridge, nftables: Nftables): Promise<void> {
  const { settings, signal } = environment;
  const { namespacePath } = bridge;
  const nodes = realNodes(environment);
  await nodes.known();
  const peers = (): Peer[] => peersOf(nodes.table.all(), settings);
  await nodes.until(() => peers().length > 0 || withNetlink(namespacePath, (netlink) => !!netlink.link(LINK)));

  const table = nftables.table("underway_overlay", () => sync.request());
  const sync: Sync = new Sync("the overlay", environment, async () => {
    const wanted = peers();
    await table.apply(guardRules(wanted));
    withNetlink(namespacePath, (netlink) => {
      ensureLink(netlink, bridge, settings.address);
      setPeers(netlink, wanted);
    });
  });
  watchLinks(namespacePath, { link: LINK, withNeighbours: true, signal }, () => sync.request());
  const placeOf = (node: Node | undefined): unknown => node && [node.spec.podCIDR, internalAddressOf(node)];
  nodes.table.subscribe((_name, node, old) => equal(placeOf(node), placeOf(old)) || sync.request());
  sync.request();
}

/** No Node can draw traffic from outside the cluster's range, from this node's, or from that of an older Node. */
export function peersOf(
  nodes: readonly Node[],
  own: Pick<NodeSettings, "name" | "address" | "podCidr" | "clusterCidr">,
): Peer[] {
  const cluster = parseCidr(own.clusterCidr);
  const taken = [parseCidr(own.podCidr)];
  const age = ({ metadata }: Node): string => `${metadata.creationTimestamp} ${metadata.name}`;
  const peers: Peer[] = [];
  for (const node of nodes.toSorted((a, b) => (age(a) < age(b) ? -1 : 1))) {
    const [address, range] = [internalAddressOf(node), tryParseCidr(node.spec.podCIDR ?? "")];
    if (node.metadata.name === own.name || !isIPv4(address) || address === own.address || !range) continue;
    if (cidrContains(cluster, address) || !includes(cluster, range) || range.size < 4) continue;
    if (taken.some((other) => includes(other, range) || includes(range, other))) continue;
    taken.push(range);
    peers.push({ address, podCidr: `${addressIn(range, 0)}/${range.prefixLength}`, gateway: addressIn(range, 1) });
  }
  return peers;
}

function includes(outer: Cidr, inner: Cidr): boolean {
  return inner.network >= outer.network && inner.network + inner.size <= outer.network + outer.size;
}

function guardRules(peers: readonly Peer[]): Ruleset {
  const ruleset = new Ruleset();
  const addresses = ruleset.declare("set", "nodes", "type ipv4_addr;");
  for (const { address } of peers) addresses.set(address, "");
  const rules = [`${IS_OVERLAY_PACKET} ip saddr != @nodes drop`];
  ruleset.chains.set("only-from-nodes", { hook: "type filter hook input priority 0;", rules });
  return ruleset;
}

function ensureLink(netlink: Netlink, { namespacePath, gateway, mtu }: Bridge, local: string): void {
  const existing = netlink.link(LINK);
  if (existing?.mtu !== mtu || netlink.vxlanSource(LINK) !== local) {
    netlink.deleteLink(LINK);
    netlink.addVxlan({ name: LINK, id: NETWORK_ID, port: PORT, local, mtu, mac: macOf(gateway) });
    setIfPresent(namespacePath, `net.ipv6.conf.${LINK}.disable_ipv6`);
  } else if (!existing.up) netlink.setUp(LINK);
  // What the node itself sends or masquerades comes from its pod range, so the replies come back this way too.
  netlink.addAddress(LINK, `${gateway}/32`);
}

function setPeers(netlink: Netlink, peers: readonly Peer[]): void {
  const ranges = new Set(peers.map(({ podCidr }) => podCidr));
  for (const { link, destination } of netlink.routes())
    if (link === LINK && !ranges.has(destination)) netlink.deleteRoute(destination);

  for (const table of ["vxlan", "arp"] as const) {
    const wanted = new Map<string, Neighbour>();
    for (const { address, gateway } of peers) {
      const mac = macOf(gateway);
      wanted.set(mac, { table, link: LINK, mac, address: table === "arp" ? gateway : address });
    }
    for (const present of netlink.neighbours(table, LINK)) {
      if (equal(present, wanted.get(present.mac))) wanted.delete(present.mac);
      else netlink.deleteNeighbour(present);
    }
    for (const missing of wanted.values()) netlink.addNeighbour(missing);
  }
  for (const { podCidr, gateway } of peers)
    netlink.addRoute({ destination: podCidr, gateway, link: LINK, isOnLink: true });
}
