// Links, IPv4 addresses and routes. The names of the numbers are those of the kernel's rtnetlink headers.
import { closeSync, openSync } from "node:fs";
import { parseCidr, parseIPv4 } from "../model/ip.ts";
import { hasCode } from "./libc.ts";
import {
  attribute,
  nested,
  NetlinkProtocol,
  NetlinkSocket,
  parseAttributes,
  RequestFlag,
  textOf,
  uint32,
} from "./netlink-socket.ts";
import { Family } from "./socket-calls.ts";

const RTM = { NEWLINK: 16, DELLINK: 17, GETLINK: 18, SETLINK: 19, NEWADDR: 20, GETADDR: 22 } as const;
const RTM_ROUTE = { NEW: 24, DEL: 25, GET: 26 } as const;
const IFLA = { ADDRESS: 1, IFNAME: 3, MTU: 4, MASTER: 10, PROTINFO: 12, LINKINFO: 18, NET_NS_FD: 28 } as const;
const IFLA_INFO = { KIND: 1, DATA: 2 } as const;
const IFA = { ADDRESS: 1, LOCAL: 2 } as const;
const RTA = { DST: 1, OIF: 4, GATEWAY: 5, PREFSRC: 7 } as const;
const RT_SCOPE = { UNIVERSE: 0, LINK: 253, HOST: 254, ANY: 255 } as const;
const IFLA_BRPORT_MODE = 4;
const VETH_INFO_PEER = 1;
const AF_BRIDGE = 7;
const IFF_UP = 1;
const RT_TABLE_MAIN = 254;
const RTPROT_STATIC = 4;
const RTN_UNICAST = 1;

const CREATE = RequestFlag.create | RequestFlag.exclusive;
const CREATE_OR_REPLACE = RequestFlag.create | RequestFlag.replace;

export interface Link {
  readonly index: number;
  readonly name: string;
  readonly mtu: number;
  readonly up: boolean;
}

export interface LinkOptions {
  readonly mtu?: number;
  /** Such as `0a:58:0a:80:00:01`. */
  readonly mac?: string;
}

export interface Veth {
  readonly name: string;
  /** The bridge that this end joins. */
  readonly bridge?: string;
  readonly mtu?: number;
  /** The other end, which starts down, and the path of the namespace that it is born in. */
  readonly peer: { readonly name: string; readonly namespacePath?: string; readonly mac?: string };
}

export interface Route {
  /** A range. The default route's is `0.0.0.0/0`. */
  readonly destination: string;
  readonly gateway?: string;
  readonly link?: string;
  /** The address that the namespace's own connections come from. */
  readonly source?: string;
}

/** A MAC made from an IPv4 address, so that no neighbour's cache is ever wrong about the next link to hold it. */
export function macOf(address: string): string {
  return ["0a", "58", ...[...addressBytes(address)].map((octet) => octet.toString(16).padStart(2, "0"))].join(":");
}

/** Configures the network namespace at a path, or with undefined the current one. `work` must be synchronous. */
export function withNetlink<T>(namespacePath: string | undefined, work: (netlink: Netlink) => T): T {
  const socket = new NetlinkSocket(namespacePath, NetlinkProtocol.route);
  try {
    return work(new Netlink(socket));
  } finally {
    socket.close();
  }
}

/** Adding a link throws EEXIST if its name is taken. Every other change is safe to repeat. */
export class Netlink {
  readonly #socket: NetlinkSocket;

  constructor(socket: NetlinkSocket) {
    this.#socket = socket;
  }

  links(): Link[] {
    return this.#socket.request("list links", RTM.GETLINK, RequestFlag.dump, linkHeader()).map(parseLink);
  }

  link(name: string): Link | undefined {
    return unless("ENODEV", () => this.#existing(name));
  }

  /** The bridge starts up. Without a `mac`, its own changes as ports come and go. */
  addBridge(name: string, options: LinkOptions = {}): void {
    const kind = nested(IFLA.LINKINFO, attribute(IFLA_INFO.KIND, "bridge"));
    const link = linkAttributes(name, options);
    this.#socket.request(`add bridge ${name}`, RTM.NEWLINK, CREATE, linkHeader({ up: true }), link, kind);
  }

  /** This end starts up. */
  addVeth({ name, bridge, mtu, peer }: Veth): void {
    const master = bridge === undefined ? [] : [attribute(IFLA.MASTER, this.#existing(bridge).index)];
    const fd = peer.namespacePath === undefined ? undefined : openSync(peer.namespacePath, "r");
    try {
      const home = fd === undefined ? [] : [attribute(IFLA.NET_NS_FD, fd)];
      const otherEnd = Buffer.concat([linkHeader(), linkAttributes(peer.name, { mtu, mac: peer.mac }), ...home]);
      const data = nested(IFLA_INFO.DATA, attribute(VETH_INFO_PEER, otherEnd));
      const kind = nested(IFLA.LINKINFO, attribute(IFLA_INFO.KIND, "veth"), data);
      const link = linkAttributes(name, { mtu });
      this.#socket.request(`add veth ${name}`, RTM.NEWLINK, CREATE, linkHeader({ up: true }), link, ...master, kind);
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }

  /** Takes tens of milliseconds. Where its namespace is going anyway, leave the link to the kernel. */
  deleteLink(name: string): void {
    unless("ENODEV", () => this.#socket.request(`delete ${name}`, RTM.DELLINK, 0, linkHeader(), linkAttributes(name)));
  }

  setUp(name: string, up: boolean = true): void {
    this.#socket.request(`set ${name} ${up ? "up" : "down"}`, RTM.SETLINK, 0, linkHeader({ up }), linkAttributes(name));
  }

  /** Lets a bridge send a frame back through the port that it came from. */
  enableHairpin(name: string): void {
    const header = linkHeader({ family: AF_BRIDGE, index: this.#existing(name).index });
    const mode = nested(IFLA.PROTINFO, attribute(IFLA_BRPORT_MODE, Buffer.of(1)));
    this.#socket.request(`enable hairpin on ${name}`, RTM.SETLINK, 0, header, mode);
  }

  /** Takes an address with the length of its prefix, such as `10.128.0.5/23`. */
  addAddress(link: string, cidr: string): void {
    const { prefixLength } = parseCidr(cidr);
    const address = addressBytes(cidr.slice(0, cidr.indexOf("/")));
    const scope = address[0] === 127 ? RT_SCOPE.HOST : RT_SCOPE.UNIVERSE;
    const header = [Buffer.of(Family.ipv4, prefixLength, 0, scope), uint32(this.#existing(link).index)];
    const attributes = [attribute(IFA.LOCAL, address), attribute(IFA.ADDRESS, address)];
    this.#socket.request(`add ${cidr} to ${link}`, RTM.NEWADDR, CREATE_OR_REPLACE, ...header, ...attributes);
  }

  addresses(): { link: string; address: string; prefixLength: number }[] {
    const names = this.#linkNames();
    const header = Buffer.concat([Buffer.of(Family.ipv4, 0, 0, 0), uint32(0)]);
    return this.#socket.request("list addresses", RTM.GETADDR, RequestFlag.dump, header).map((body) => ({
      link: names.get(body.readUInt32LE(4)) ?? "",
      address: parseAttributes(body.subarray(8)).get(IFA.LOCAL)?.join(".") ?? "",
      prefixLength: body.readUInt8(1),
    }));
  }

  /** Replaces any route to the same destination. */
  addRoute({ destination, gateway, link, source }: Route): void {
    const parts = [routeTo(destination, gateway === undefined ? RT_SCOPE.LINK : RT_SCOPE.UNIVERSE, RTPROT_STATIC)];
    if (gateway !== undefined) parts.push(attribute(RTA.GATEWAY, addressBytes(gateway)));
    if (link !== undefined) parts.push(attribute(RTA.OIF, this.#existing(link).index));
    if (source !== undefined) parts.push(attribute(RTA.PREFSRC, addressBytes(source)));
    this.#socket.request(`add a route to ${destination}`, RTM_ROUTE.NEW, CREATE_OR_REPLACE, ...parts);
  }

  deleteRoute(destination: string): void {
    const route = routeTo(destination, RT_SCOPE.ANY, 0);
    unless("ESRCH", () => this.#socket.request(`delete the route to ${destination}`, RTM_ROUTE.DEL, 0, route));
  }

  /** The routes of the main table. */
  routes(): Route[] {
    const names = this.#linkNames();
    const header = Buffer.alloc(12).fill(Family.ipv4, 0, 1);
    return this.#socket
      .request("list routes", RTM_ROUTE.GET, RequestFlag.dump, header)
      .filter((body) => body[4] === RT_TABLE_MAIN && body[7] === RTN_UNICAST)
      .map((body) => {
        const attributes = parseAttributes(body.subarray(12));
        return {
          destination: `${attributes.get(RTA.DST)?.join(".") ?? "0.0.0.0"}/${body.readUInt8(1)}`,
          gateway: attributes.get(RTA.GATEWAY)?.join("."),
          link: names.get(attributes.get(RTA.OIF)?.readUInt32LE() ?? 0),
          source: attributes.get(RTA.PREFSRC)?.join("."),
        };
      });
  }

  #existing(name: string): Link {
    const [body] = this.#socket.request(`find ${name}`, RTM.GETLINK, 0, linkHeader(), linkAttributes(name));
    if (!body) throw new Error(`netlink find ${name}: the kernel sent no link`);
    return parseLink(body);
  }

  #linkNames(): Map<number, string> {
    return new Map(this.links().map(({ index, name }) => [index, name]));
  }
}

function unless<T>(code: string, work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (hasCode(error, code)) return undefined;
    throw error;
  }
}

/** An `ifinfomsg`. Leaving `up` out leaves the link's state as it is. */
function linkHeader({ family = 0, index = 0, up }: { family?: number; index?: number; up?: boolean } = {}): Buffer {
  return Buffer.concat([family, index, up ? IFF_UP : 0, up === undefined ? 0 : IFF_UP].map(uint32));
}

function linkAttributes(name: string, { mtu, mac }: LinkOptions = {}): Buffer {
  const attributes = [attribute(IFLA.IFNAME, name)];
  if (mtu !== undefined) attributes.push(attribute(IFLA.MTU, mtu));
  if (mac !== undefined) attributes.push(attribute(IFLA.ADDRESS, Buffer.from(mac.replaceAll(":", ""), "hex")));
  return Buffer.concat(attributes);
}

function parseLink(body: Buffer): Link {
  const attributes = parseAttributes(body.subarray(16));
  return {
    index: body.readUInt32LE(4),
    name: textOf(attributes.get(IFLA.IFNAME) ?? Buffer.alloc(0)),
    mtu: attributes.get(IFLA.MTU)?.readUInt32LE() ?? 0,
    up: (body.readUInt32LE(8) & IFF_UP) !== 0,
  };
}

/** An `rtmsg` and its destination. */
function routeTo(destination: string, scope: number, protocol: number): Buffer {
  const { network, prefixLength } = parseCidr(destination);
  const header = Buffer.of(Family.ipv4, prefixLength, 0, 0, RT_TABLE_MAIN, protocol, scope, RTN_UNICAST, 0, 0, 0, 0);
  return Buffer.concat([header, attribute(RTA.DST, uint32(network).reverse())]);
}

function addressBytes(text: string): Buffer {
  const address = parseIPv4(text);
  if (address === undefined) throw new Error(`${JSON.stringify(text)} is not an IPv4 address`);
  return uint32(address).reverse();
}
