import { BlockList, isIP, type Socket } from "node:net";
import { parseIPv4 } from "./ip.ts";

/** A destination that an ordinary user has chosen, or could have, is `outward`: no local address may be dialled for it. */
export type Reach = "anywhere" | "outward";

/**
 * Opens a TCP connection. A part is handed one because the way to an address may start in another network namespace.
 * The reach, `anywhere` unless given, holds for the addresses that are dialled, so a name cannot stand in for one.
 */
export type Dial = (host: string, port: number, signal?: AbortSignal, reach?: Reach) => Promise<Socket>;

/** What leads to the machine itself, or to its link, where clouds keep their metadata. */
const LOCAL_RANGES = Object.entries({
  loopback: ["127.0.0.0/8", "::1/128"],
  unspecified: ["0.0.0.0/8", "::/128"],
  "link-local": ["169.254.0.0/16", "fe80::/10"],
  multicast: ["224.0.0.0/4", "ff00::/8"],
}).map(([sort, ranges]) => {
  const list = new BlockList();
  for (const [network = "", bits] of ranges.map((range) => range.split("/")))
    list.addSubnet(network, Number(bits), familyOf(network));
  return { sort, list };
});

function familyOf(address: string): "ipv4" | "ipv6" {
  return address.includes(":") ? "ipv6" : "ipv4";
}

/** Undefined for any other address, and for a name. An IPv4-mapped address counts as the one that it maps. */
export function localSortOf(host: string): string | undefined {
  const [address = ""] = host.split("%");
  return isIP(address) ? LOCAL_RANGES.find(({ list }) => list.check(address, familyOf(address)))?.sort : undefined;
}

export class LocalAddress extends Error {}

/** Those of a host's addresses that may be dialled. Throws if that leaves none. */
export function withinReach(reach: Reach | undefined, addresses: readonly string[]): readonly string[] {
  if (reach !== "outward") return addresses;
  const [first] = addresses;
  const allowed = addresses.filter((address) => !localSortOf(address));
  if (first && allowed.length === 0)
    throw new LocalAddress(`the ${localSortOf(first)} address ${first} is not allowed`);
  return allowed;
}

/** Whether a host says outright that it is loopback, so that this can be judged when it is written. */
export function namesLoopback(host: string): boolean {
  return host === "localhost" || (host.startsWith("127.") && parseIPv4(host) !== undefined);
}

/** For an ExternalName or an endpoint's address. The API lets only an administrator, or the server, write loopback there. */
export function reachBehindService(host: string): Reach {
  return namesLoopback(host) ? "anywhere" : "outward";
}
