// The kernel's word that something in a network namespace has changed. It says when to look, never what is there.
import { closeSync } from "node:fs";
import { hasCode, whenReady } from "./libc.ts";
import { NetlinkProtocol, parseAttributes, textOf, uint32 } from "./netlink-socket.ts";
import { bind, Family, openSocket, recv, SocketType } from "./socket-calls.ts";

const RTMGRP = { LINK: 0x1, NEIGHBOUR: 0x4, IPV4_ADDRESS: 0x10, IPV4_ROUTE: 0x40 } as const;
const RTM = { NEWLINK: 16, DELLINK: 17, DELADDR: 21, DELROUTE: 25, NEWNEIGH: 28, DELNEIGH: 29 } as const;
const NFTABLES_GROUP = 0x40;
const IFLA_IFNAME = 3;
const NUD = { FAILED: 0x20, PERMANENT: 0x80 } as const;
const HEADER_BYTES = 16;
/** So that a flood of events leaves the event loop its turns. */
const MOST_READS_AT_ONCE = 256;

export interface LinkWatch {
  readonly link: string;
  readonly withNeighbours?: boolean;
  readonly signal: AbortSignal;
}

/** Calls back when the link changes, and when any address, route or permanent neighbour is removed. */
export function watchLinks(namespacePath: string | undefined, watch: LinkWatch, changed: () => void): void {
  const groups = RTMGRP.LINK | RTMGRP.IPV4_ADDRESS | RTMGRP.IPV4_ROUTE | (watch.withNeighbours ? RTMGRP.NEIGHBOUR : 0);
  const matters = (type: number, body: Buffer): boolean => {
    // An ARP entry that is deleted is reported as failed, and stays so while it is in use.
    if (type === RTM.NEWNEIGH) return (body.readUInt16LE(8) & NUD.FAILED) !== 0;
    if (type === RTM.DELNEIGH) return (body.readUInt16LE(8) & NUD.PERMANENT) !== 0;
    if (type !== RTM.NEWLINK && type !== RTM.DELLINK) return type === RTM.DELADDR || type === RTM.DELROUTE;
    return textOf(parseAttributes(body.subarray(16)).get(IFLA_IFNAME) ?? Buffer.alloc(0)) === watch.link;
  };
  listen(namespacePath, { protocol: NetlinkProtocol.route, groups, matters }, watch.signal, changed);
}

/** Calls back after anyone has changed any nftables table. */
export function watchNftables(namespacePath: string | undefined, signal: AbortSignal, changed: () => void): void {
  const events = { protocol: NetlinkProtocol.netfilter, groups: NFTABLES_GROUP, matters: () => true };
  listen(namespacePath, events, signal, changed);
}

interface Events {
  readonly protocol: number;
  readonly groups: number;
  /** Asked of the first message in each datagram. Routing events come one to a datagram. */
  matters(type: number, body: Buffer): boolean;
}

function listen(namespacePath: string | undefined, events: Events, signal: AbortSignal, changed: () => void): void {
  if (signal.aborted) return;
  const address = Buffer.concat([Family.netlink, 0, events.groups].map(uint32));
  const kind = { family: Family.netlink, type: SocketType.raw, protocol: events.protocol };
  const fd = openSocket(namespacePath, kind, (opened) => bind.call("for events", opened, address, address.length));
  // The kernel cuts a longer message short, and its beginning is all that is read.
  const buffer = Buffer.allocUnsafe(256);
  let cancel = whenReady(fd, "readable", drain);
  signal.addEventListener("abort", () => {
    cancel();
    closeSync(fd);
  });

  function drain(): void {
    if (signal.aborted) return;
    let hasChanged = false;
    try {
      for (let count = 0; count < MOST_READS_AT_ONCE; count++) {
        const length = recv.call("events", fd, buffer, buffer.length, 0);
        hasChanged ||= events.matters(buffer.readUInt16LE(4), buffer.subarray(HEADER_BYTES, length));
      }
    } catch (error) {
      // ENOBUFS says that events were lost.
      hasChanged ||= !hasCode(error, "EAGAIN");
    }
    cancel = whenReady(fd, "readable", drain);
    if (hasChanged) changed();
  }
}
