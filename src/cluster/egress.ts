// The way out for pods: one link from the fabric to the host, and one nftables table on the host.
//
// Replies come back only if the host forwards what arrives on its own links. Where it did not, those links are
// "borrowed": forwarding is turned on for them alone, a rule drops whatever else they would now forward, and the last
// cluster to leave turns it off again. The list is a set in each cluster's table, so it ends with the change at a reboot.
import { readFileSync } from "node:fs";
import { hasCode } from "../linux/libc.ts";
import { writeSysctls } from "../linux/namespaces.ts";
import { withNetlink } from "../linux/netlink.ts";
import { run } from "../linux/run.ts";
import { addressIn, cidrContains, DEFAULT_ROUTE, parseCidr } from "../model/ip.ts";
import { disableIPv6 } from "./fabric.ts";
import { readIfPresent } from "./files.ts";
import { whileLocked } from "./lock.ts";
import { findProgram } from "./programs.ts";

const TABLE_PREFIX = "underway-";
const LINK_PREFIX = "uway";
export const UPLINK = "uplink";
/** Each cluster's link takes four addresses from here. */
const TRANSIT = parseCidr("100.65.0.0/16");
/** Clusters that share a host change its network one at a time. */
const HOST_NETWORK = "/proc/self/ns/net";

interface Listing {
  readonly nftables: readonly {
    readonly set?: { readonly table: string; readonly name: string; readonly elem?: readonly string[] };
    readonly chain?: { readonly table: string; readonly hook?: string; readonly policy?: string };
  }[];
}

function nft(args: readonly string[], input?: string, networkNamespace?: string): Promise<string> {
  return run(findProgram("nft") ?? "nft", args, { input, networkNamespace });
}

async function list(what: "sets" | "chains"): Promise<Listing["nftables"]> {
  return (JSON.parse(await nft(["--json", "list", what, "ip"])) as Listing).nftables;
}

export function hasDefaultRoute(): boolean {
  return withNetlink(undefined, (netlink) => netlink.routes().some((route) => route.destination === DEFAULT_ROUTE));
}

export function hasEgress(clusterId: string): boolean {
  return readFileSync("/proc/net/dev", "utf8").includes(`${LINK_PREFIX}${clusterId}:`);
}

/** Safe to repeat. */
export function openEgress(clusterId: string, fabric: string): Promise<void> {
  const link = `${LINK_PREFIX}${clusterId}`;
  return whileLocked(HOST_NETWORK, async () => {
    const links = withNetlink(undefined, (netlink) => netlink.links());
    const closed = links
      .map(({ name }) => name)
      // nft has no way to quote the last three characters.
      .filter((name) => name !== "lo" && !name.startsWith(LINK_PREFIX) && !/["\\*]/.test(name) && !forwards(name));
    const borrowed = new Set([...closed, ...[...(await borrowedByTable()).values()].flat()]);
    const bridges = links.flatMap(({ name, kind }) => (kind === "bridge" && borrowed.has(name) ? [name] : []));
    const address = connect(link, fabric);
    await Promise.all([
      nft(["-f", "-"], hostTable(clusterId, link, address, [...borrowed], bridges)),
      nft(["-f", "-"], FABRIC_TABLE, fabric),
    ]);
    for (const name of [link, ...closed]) setForwarding(name, true);
  });
}

/** Safe to repeat, and after an `openEgress` that was cut short. */
export function closeEgress(clusterId: string): Promise<void> {
  const table = `${TABLE_PREFIX}${clusterId}`;
  return whileLocked(HOST_NETWORK, async () => {
    withNetlink(undefined, (netlink) => netlink.deleteLink(`${LINK_PREFIX}${clusterId}`));
    const tables = findProgram("nft") ? await borrowedByTable() : new Map<string, string[]>();
    const ours = tables.get(table);
    if (!ours) return;
    tables.delete(table);
    const stillNeeded = new Set([...tables.values()].flat());
    // If someone has since made the whole host a router, the setting is theirs now.
    if (!forwards("all")) for (const name of ours) if (!stillNeeded.has(name)) setForwarding(name, false);
    await nft(["delete", "table", "ip", table]);
  });
}

/** A drop in another table, such as Docker's, is final whatever ours accepts. */
export async function firewallWarning(): Promise<string | undefined> {
  const blocker = (await list("chains")).find(({ chain }) => chain?.hook === "forward" && chain.policy === "drop");
  if (!blocker) return undefined;
  const allow = (way: string): string => `iptables -I FORWARD ${way} ${LINK_PREFIX}+ -j ACCEPT`;
  return `The firewall (table ${blocker.chain?.table}) drops forwarded packets; if pods cannot reach out, run: ${allow("-i")}; ${allow("-o")}`;
}

async function borrowedByTable(): Promise<Map<string, string[]>> {
  const sets = (await list("sets")).flatMap(({ set }) => (set?.table.startsWith(TABLE_PREFIX) ? [set] : []));
  return new Map(sets.map(({ table, elem = [] }) => [table, [...elem]]));
}

function forwards(link: string): boolean {
  return readIfPresent(`/proc/sys/net/ipv4/conf/${link}/forwarding`)?.trim() !== "0";
}

function setForwarding(link: string, on: boolean): void {
  try {
    writeSysctls("net", undefined, { [`net/ipv4/conf/${link}/forwarding`]: on ? "1" : "0" });
  } catch (error) {
    if (!hasCode(error, "ENOENT")) throw error;
  }
}

/** Returns the address of the fabric's end. */
function connect(link: string, fabric: string): string {
  const [hostEnd, fabricEnd] = withNetlink(undefined, (netlink) => {
    netlink.deleteLink(link);
    const taken = netlink.addresses().map(({ address }) => address);
    const isTaken = (offset: number): boolean =>
      taken.some((address) => cidrContains(parseCidr(`${addressIn(TRANSIT, offset)}/30`), address));
    let offset = 0;
    while (isTaken(offset)) offset += 4;
    const ends = [addressIn(TRANSIT, offset + 1), addressIn(TRANSIT, offset + 2)] as const;
    netlink.addVeth({ name: link, peer: { name: UPLINK, namespacePath: fabric } });
    netlink.addAddress(link, `${ends[0]}/30`);
    return ends;
  });
  disableIPv6(undefined, link);
  withNetlink(fabric, (netlink) => {
    netlink.setUp(UPLINK);
    netlink.addAddress(UPLINK, `${fabricEnd}/30`);
    netlink.addRoute({ destination: DEFAULT_ROUTE, gateway: hostEnd });
  });
  return fabricEnd;
}

/** Replaces a table, whether or not it exists, in one transaction. */
function replacing(table: string, body: string): string {
  return `add table ip ${table}\ndelete table ip ${table}\ntable ip ${table} {${body}\n}\n`;
}

/** The host sees one address for the whole cluster, so clusters can have the same ranges. Nothing comes in unasked. */
export const FABRIC_TABLE = replacing(
  "egress",
  `
  chain forward {
    type filter hook forward priority filter
    iifname "${UPLINK}" ct state != { established, related } drop
    oifname "${UPLINK}" ct state invalid drop
  }
  chain postrouting {
    type nat hook postrouting priority srcnat
    oifname "${UPLINK}" masquerade
  }`,
);

function hostTable(
  clusterId: string,
  link: string,
  address: string,
  borrowed: readonly string[],
  bridges: readonly string[],
): string {
  // With br_netfilter, what a bridge passes between its own ports comes to this hook too, though it is not routed.
  const bridged = bridges.map((name) => `iifname "${name}" oifname "${name}" accept`);
  const elements = borrowed.length > 0 ? `elements = { ${borrowed.map((name) => `"${name}"`).join(", ")} }` : "";
  return replacing(
    `${TABLE_PREFIX}${clusterId}`,
    `
  set borrowed {
    type ifname
    ${elements}
  }
  chain forward {
    type filter hook forward priority filter
    iifname "${link}" tcp flags syn tcp option maxseg size set rt mtu
    ct state { established, related } accept
    ct status dnat accept
    ${bridged.join("\n")}
    iifname @borrowed drop
  }
  chain postrouting {
    type nat hook postrouting priority srcnat
    ip saddr ${address} oifname != "${link}" masquerade
  }`,
  );
}
