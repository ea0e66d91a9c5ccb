// The kernel's table of connections. A UDP flow has no end, so it keeps its first translation for as long as it is used.
import { hasCode } from "./libc.ts";
import { attribute, nested, NetlinkProtocol, NetlinkSocket, parseAttributes, RequestFlag } from "./netlink-socket.ts";
import { Family } from "./socket-calls.ts";

const CT_GET = 0x101;
const CT_DELETE = 0x102;
const CTA = { TUPLE_ORIG: 1, TUPLE_REPLY: 2, STATUS: 3, PROTOINFO: 4, ID: 12, FILTER: 25 } as const;
const CTA_TUPLE = { IP: 1, PROTO: 2 } as const;
const CTA_IP = { V4_SRC: 1, V4_DST: 2 } as const;
const CTA_PROTO = { NUM: 1, SRC_PORT: 2, DST_PORT: 3 } as const;
const CTA_FILTER_ORIG_FLAGS = 1;
const FILTER_BY_PROTOCOL = 8;
const IPPROTO_UDP = 17;
const CTA_PROTOINFO_TCP = 1;
const CTA_PROTOINFO_TCP_STATE = 1;
const CTA_STATUS_MASK = 26;
const IPS_DST_NAT = 0x20;
/** Established, and closed by one side only. */
const OPEN_TCP_STATES = new Set([3, 4, 5]);

export interface AddressAndPort {
  readonly address: string;
  readonly port: number;
}

export interface UdpFlow {
  /** Where the client sends. */
  readonly destination: AddressAndPort;
  /** Where that leads, after translation. */
  readonly actual: AddressAndPort;
}

/** Forgets the IPv4 UDP flows that match, so that the next packet of each meets the rules afresh. */
export function forgetUdpFlows(namespacePath: string | undefined, matches: (flow: UdpFlow) => boolean): void {
  const header = Buffer.of(Family.ipv4, 0, 0, 0);
  const onlyUdp = [
    nested(CTA.TUPLE_ORIG, nested(CTA_TUPLE.PROTO, attribute(CTA_PROTO.NUM, Buffer.of(IPPROTO_UDP)))),
    nested(CTA.FILTER, attribute(CTA_FILTER_ORIG_FLAGS, FILTER_BY_PROTOCOL)),
  ];
  const socket = new NetlinkSocket(namespacePath, NetlinkProtocol.netfilter);
  try {
    for (const body of socket.request("list UDP flows", CT_GET, RequestFlag.dump, header, ...onlyUdp)) {
      const attributes = parseAttributes(body.subarray(header.length));
      const original = attributes.get(CTA.TUPLE_ORIG);
      const destination = udpEnd(original, CTA_IP.V4_DST, CTA_PROTO.DST_PORT);
      const actual = udpEnd(attributes.get(CTA.TUPLE_REPLY), CTA_IP.V4_SRC, CTA_PROTO.SRC_PORT);
      if (!original || !destination || !actual || !matches({ destination, actual })) continue;
      try {
        socket.request("forget a UDP flow", CT_DELETE, 0, header, nested(CTA.TUPLE_ORIG, original));
      } catch (error) {
        if (!hasCode(error, "ENOENT")) throw error;
      }
    }
  } finally {
    socket.close();
  }
}

export interface TranslatedFlow {
  readonly id: string;
  /** Where it leads, after translation. */
  readonly address: string;
  /** A flow of another protocol than TCP is open for as long as the kernel remembers it. */
  readonly isOpen: boolean;
}

/** The IPv4 flows whose destination has been translated, with those that have ended lately. */
export function translatedFlows(namespacePath: string | undefined): TranslatedFlow[] {
  const header = Buffer.of(Family.ipv4, 0, 0, 0);
  const onlyTranslated = [CTA.STATUS, CTA_STATUS_MASK].map((type) => attribute(type, Buffer.of(0, 0, 0, IPS_DST_NAT)));
  const socket = new NetlinkSocket(namespacePath, NetlinkProtocol.netfilter);
  try {
    return [...socket.request("list flows", CT_GET, RequestFlag.dump, header, ...onlyTranslated)].flatMap((body) => {
      const attributes = parseAttributes(body.subarray(header.length));
      // Kernels before 5.15 do not filter by status.
      if (((attributes.get(CTA.STATUS)?.readUInt32BE() ?? 0) & IPS_DST_NAT) === 0) return [];
      const reply = parseAttributes(attributes.get(CTA.TUPLE_REPLY));
      const address = parseAttributes(reply.get(CTA_TUPLE.IP)).get(CTA_IP.V4_SRC)?.join(".") ?? "";
      const tcp = parseAttributes(parseAttributes(attributes.get(CTA.PROTOINFO)).get(CTA_PROTOINFO_TCP));
      const state = tcp.get(CTA_PROTOINFO_TCP_STATE)?.[0];
      const id = attributes.get(CTA.ID)?.toString("hex") ?? "";
      return { id, address, isOpen: state === undefined || OPEN_TCP_STATES.has(state) };
    });
  } finally {
    socket.close();
  }
}

/** Undefined for another protocol's tuple, which kernels before 5.8 list in spite of the filter. */
function udpEnd(tuple: Buffer | undefined, addressType: number, portType: number): AddressAndPort | undefined {
  const parts = parseAttributes(tuple);
  const transport = parseAttributes(parts.get(CTA_TUPLE.PROTO));
  const address = parseAttributes(parts.get(CTA_TUPLE.IP)).get(addressType)?.join(".");
  const port = transport.get(portType)?.readUInt16BE();
  if (transport.get(CTA_PROTO.NUM)?.[0] !== IPPROTO_UDP || address === undefined || port === undefined)
    return undefined;
  return { address, port };
}
