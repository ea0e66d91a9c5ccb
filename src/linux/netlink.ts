// Links, IPv4 addresses, routes and neighbours. The names of the numbers are those of the kernel's rtnetlink headers.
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
const RTM_NEIGHBOUR = { NEW: 28, DEL: 29, GET: 30 } as const;
const NDA = { DST: 1, LLADDR: 2 } as const;
const IFLA_VXLAN = { ID: 1, LOCAL: 4, LEARNING: 7, PORT: 15 } as const;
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
const RTNH_F_ONLINK = 4;
const NUD_PERMANENT = 0x80;
const NTF_SELF = 2;

const CREATE = RequestFlag.create | RequestFlag.exclusive;
const CREATE_OR_REPLACE = RequestFlag.create | RequestFlag.replace;

export interface Link {
  readonly index: number;
  readonly name: string;
  readonly mtu: number;
  readonly up: boolean;
  /** The index of the bridge that it is a port of. */
  readonly master?: number;
  /** Such as `bridge` or `veth`. Empty for a device. */
  readonly kind: string;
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

export interface Vxlan extends LinkOptions {
  readonly name: string;
  readonly id: number;
  readonly port: number;
  /** The address that the wrapped packets come from. */
  readonly local: string;
}

/** A permanent entry: in `arp`, the MAC that an address has; in `vxlan`, the machine to which a MAC's frames go. */
export interface Neighbour {
  readonly table: "arp" | "vxlan";
  readonly link: string;
  readonly address: string;
  readonly mac: string;
}

export interface Route {
  /** A range. The default route's is `0.0.0.0/0`. */
  readonly destination: string;
  readonly gateway?: string;
  readonly link?: string;
  /** The gateway is on `link`, though in none of its ranges. */
  readonly isOnLink?: boolean;
  /** The address that the namespace's own connections come from. */
  readonly source?: string;
}

/** A MAC made from an IPv4 address, so that no neighbour's cache is ever wrong about the next link to hold it. */
export function macOf(address: string): string {
  return formatMac([0x0a, 0x58, ...addressBytes(address)]);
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

  /** The link starts up, and learns no neighbours from its traffic. */
  addVxlan({ name, id, port, local, ...options }: Vxlan): void {
    const data = nested(
      IFLA_INFO.DATA,
      attribute(IFLA_VXLAN.ID, id),
      attribute(IFLA_VXLAN.LOCAL, addressBytes(local)),
      attribute(IFLA_VXLAN.LEARNING, Buffer.of(0)),
      attribute(IFLA_VXLAN.PORT, Buffer.of(port >> 8, port & 255)),
    );
    const kind = nested(IFLA.LINKINFO, attribute(IFLA_INFO.KIND, "vxlan"), data);
    const link = linkAttributes(name, options);
    this.#socket.request(`add VXLAN link ${name}`, RTM.NEWLINK, CREATE, linkHeader({ up: true }), link, kind);
  }

  /** The address that a VXLAN link's wrapped packets come from. */
  vxlanSource(name: string): string | undefined {
    const [body] = this.#socket.request(`find ${name}`, RTM.GETLINK, 0, linkHeader(), linkAttributes(name));
    const info = parseAttributes(parseAttributes(body?.subarray(16)).get(IFLA.LINKINFO));
    return parseAttributes(info.get(IFLA_INFO.DATA)).get(IFLA_VXLAN.LOCAL)?.join(".");
  }

  joinBridge(name: string, bridge: string): void {
    const master = attribute(IFLA.MASTER, this.#existing(bridge).index);
    this.#socket.request(`add ${name} to ${bridge}`, RTM.SETLINK, 0, linkHeader(), linkAttributes(name), master);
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
  addRoute({ destination, gateway, link, isOnLink, source }: Route): void {
    const scope = gateway === undefined ? RT_SCOPE.LINK : RT_SCOPE.UNIVERSE;
    const parts = [routeTo(destination, scope, RTPROT_STATIC, isOnLink ? RTNH_F_ONLINK : 0)];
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

  /** Replaces any entry for the same address in `arp`, or for the same MAC in `vxlan`. */
  addNeighbour(neighbour: Neighbour): void {
    const entry = neighbourEntry(neighbour, this.#existing(neighbour.link).index);
    this.#socket.request(`add the neighbour ${neighbour.address}`, RTM_NEIGHBOUR.NEW, CREATE_OR_REPLACE, entry);
  }

  deleteNeighbour(neighbour: Neighbour): void {
    const entry = neighbourEntry(neighbour, this.#existing(neighbour.link).index);
    unless("ENOENT", () => this.#socket.request(`delete ${neighbour.address}`, RTM_NEIGHBOUR.DEL, 0, entry));
  }

  neighbours(table: Neighbour["table"], link: string): Neighbour[] {
    const { index } = this.#existing(link);
    const header = Buffer.alloc(12).fill(table === "arp" ? Family.ipv4 : AF_BRIDGE, 0, 1);
    return this.#socket
      .request("list neighbours", RTM_NEIGHBOUR.GET, RequestFlag.dump, header)
      .filter((body) => body.readUInt32LE(4) === index && body.readUInt16LE(8) & NUD_PERMANENT)
      .map((body) => parseAttributes(body.subarray(12)))
      .map((attributes) => ({
        table,
        link,
        address: attributes.get(NDA.DST)?.join(".") ?? "",
        mac: formatMac(attributes.get(NDA.LLADDR) ?? []),
      }));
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
  if (mac !== undefined) attributes.push(attribute(IFLA.ADDRESS, macBytes(mac)));
  return Buffer.concat(attributes);
}

function parseLink(body: Buffer): Link {
  const attributes = parseAttributes(body.subarray(16));
  return {
    index: body.readUInt32LE(4),
    name: textOf(attributes.get(IFLA.IFNAME) ?? Buffer.alloc(0)),
    mtu: attributes.get(IFLA.MTU)?.readUInt32LE() ?? 0,
    up: (body.readUInt32LE(8) & IFF_UP) !== 0,
    master: attributes.get(IFLA.MASTER)?.readUInt32LE(),
    kind: textOf(parseAttributes(attributes.get(IFLA.LINKINFO)).get(IFLA_INFO.KIND) ?? Buffer.alloc(0)),
  };
}

/** An `rtmsg` and its destination. */
function routeTo(destination: string, scope: number, protocol: number, flags: number = 0): Buffer {
  const { network, prefixLength } = parseCidr(destination);
  const header = Buffer.of(
    Family.ipv4,
    prefixLength,
    0,
    0,
    RT_TABLE_MAIN,
    protocol,
    scope,
    RTN_UNICAST,
    flags,
    0,
    0,
    0,
  );
  return Buffer.concat([header, attribute(RTA.DST, uint32(network).reverse())]);
}

/** An `ndmsg` and its two addresses. */
function neighbourEntry({ table, address, mac }: Neighbour, linkIndex: number): Buffer {
  const [family, flags] = table === "arp" ? [Family.ipv4, 0] : [AF_BRIDGE, NTF_SELF];
  const header = [uint32(family), uint32(linkIndex), Buffer.of(NUD_PERMANENT, 0, flags, 0)];
  return Buffer.concat([...header, attribute(NDA.DST, addressBytes(address)), attribute(NDA.LLADDR, macBytes(mac))]);
}

function macBytes(mac: string): Buffer {
  return Buffer.from(mac.replaceAll(":", ""), "hex");
}

function formatMac(octets: Iterable<number>): string {
  return [...octets].map((octet) => octet.toString(16).padStart(2, "0")).join(":");
}

function addressBytes(text: string): Buffer {
  const address = parseIPv4(text);
  if (address === undefined) throw new Error(`${JSON.stringify(text)} is not an IPv4 address`);
  return uint32(address).reverse();
}
