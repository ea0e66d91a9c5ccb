import { closeSync } from "node:fs";
import { hasCode } from "../../linux/libc.ts";
import { withNetlink } from "../../linux/netlink.ts";
import { openListener } from "../../linux/sockets.ts";
import { cidrContains, parseCidr } from "../../model/ip.ts";

/** What the names of a node's links start with. */
export const NODE_LINK_PREFIX = "underway-";

/** This machine's address on the peer's network, or else on the default route's link, or else its only one. */
export function ownAddress(option: string, peer = ""): string {
  return withNetlink(undefined, (netlink) => {
    const all = netlink.addresses().filter(({ link }) => link !== "lo" && !link.startsWith(NODE_LINK_PREFIX));
    const uplink = netlink.routes().find(({ destination }) => destination === "0.0.0.0/0")?.link;
    const found =
      all.find(({ address }) => address === peer) ??
      all.find(({ address, prefixLength }) => cidrContains(parseCidr(`${address}/${prefixLength}`), peer)) ??
      all.find(({ link }) => link === uplink) ??
      (all.length === 1 ? all[0] : undefined);
    if (!found) throw new Error(`Cannot tell at which address other machines reach this one; give it with ${option}.`);
    return found.address;
  });
}

export function requireFreePort(address: string, port: number, remedy: string): void {
  try {
    closeSync(openListener(undefined, address, port).fd);
  } catch (error) {
    if (hasCode(error, "EADDRINUSE")) throw new Error(`Port ${port} is taken; ${remedy}.`, { cause: error });
    if (hasCode(error, "EADDRNOTAVAIL")) throw new Error(`This machine has no address ${address}.`, { cause: error });
    throw error;
  }
}

/** A machine inside one of the cluster's own ranges could not be reached from its pods. */
export function requireOutside(address: string, ranges: readonly string[]): void {
  const clash = ranges.find((range) => cidrContains(parseCidr(range), address));
  if (!clash) return;
  throw new Error(
    `${address} is in the cluster's own range ${clash}; a new server takes others with --cluster-cidr and --service-cidr.`,
  );
}
