// Netlink's framing. Numbers are in the byte order of the machine, which is little-endian wherever Underway runs.
import { closeSync } from "node:fs";
import { SystemError } from "./libc.ts";
import { enableOption, Family, openSocket, recv, send, SocketType } from "./socket-calls.ts";

export const NetlinkProtocol = { route: 0, netfilter: 12 } as const;
export const RequestFlag = { replace: 0x100, exclusive: 0x200, create: 0x400, dump: 0x300 } as const;

const NLM_F_REQUEST = 1;
const NLM_F_ACK = 4;
const NLMSG_ERROR = 2;
const NLMSG_DONE = 3;
const NLMSGERR_ATTR_MSG = 1;
const NLA_F_NESTED = 0x8000;
const NLA_TYPE_MASK = 0x3fff;
const SOL_NETLINK = 270;
const NETLINK_CAP_ACK = 10;
const NETLINK_EXT_ACK = 11;
const HEADER_BYTES = 16;

export class NetlinkSocket {
  readonly #fd: number;
  readonly #buffer = Buffer.allocUnsafe(32_768);
  #sequence = 0;

  /** The socket keeps its namespace alive until it is closed. */
  constructor(namespacePath: string | undefined, protocol: number) {
    this.#fd = openSocket(namespacePath, { family: Family.netlink, type: SocketType.raw, protocol }, (fd) => {
      enableOption(fd, SOL_NETLINK, NETLINK_CAP_ACK);
      enableOption(fd, SOL_NETLINK, NETLINK_EXT_ACK);
    });
  }

  /** Returns the bodies of the replies. The kernel answers within the calls, so nothing here waits. */
  request(subject: string, type: number, flags: number, ...body: readonly Buffer[]): Buffer[] {
    const sequence = ++this.#sequence;
    const message = Buffer.concat([Buffer.alloc(HEADER_BYTES), ...body]);
    message.writeUInt32LE(message.length, 0);
    message.writeUInt16LE(type, 4);
    message.writeUInt16LE(flags | NLM_F_REQUEST | NLM_F_ACK, 6);
    message.writeUInt32LE(sequence, 8);
    send.call(subject, this.#fd, message, message.length, 0);

    const replies: Buffer[] = [];
    for (;;) {
      const length = recv.call(subject, this.#fd, this.#buffer, this.#buffer.length, 0);
      for (let at = 0; at < length; at += aligned(this.#buffer.readUInt32LE(at))) {
        const reply = this.#buffer.subarray(at, at + this.#buffer.readUInt32LE(at));
        if (reply.readUInt32LE(8) !== sequence) continue;
        const [replyType, replyBody] = [reply.readUInt16LE(4), reply.subarray(HEADER_BYTES)];
        if (replyType !== NLMSG_ERROR && replyType !== NLMSG_DONE) replies.push(Buffer.from(replyBody));
        else if (replyBody.readInt32LE() < 0) throw refusal(subject, replyBody);
        else return replies;
      }
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}

function refusal(subject: string, body: Buffer): SystemError {
  // After the number comes the header of the request, and then the kernel's own words, if it has any.
  const reason = parseAttributes(body.subarray(4 + HEADER_BYTES)).get(NLMSGERR_ATTR_MSG);
  return new SystemError("netlink", subject, -body.readInt32LE(), reason && textOf(reason));
}

function aligned(length: number): number {
  return (length + 3) & ~3;
}

/** A number is written as 32 bits, and text with a final zero. */
export function attribute(type: number, value: Buffer | string | number): Buffer {
  const data =
    typeof value === "number" ? uint32(value) : typeof value === "string" ? Buffer.from(`${value}\0`) : value;
  const bytes = Buffer.alloc(aligned(4 + data.length));
  bytes.writeUInt16LE(4 + data.length, 0);
  bytes.writeUInt16LE(type, 2);
  data.copy(bytes, 4);
  return bytes;
}

export function nested(type: number, ...attributes: readonly Buffer[]): Buffer {
  return attribute(type | NLA_F_NESTED, Buffer.concat(attributes));
}

export function parseAttributes(bytes?: Buffer): Map<number, Buffer> {
  return new Map(listAttributes(bytes));
}

/** For a list, in which one type repeats. */
export function listAttributes(bytes: Buffer = Buffer.alloc(0)): [type: number, value: Buffer][] {
  const attributes: [number, Buffer][] = [];
  for (let at = 0; at + 4 <= bytes.length; at += Math.max(4, aligned(bytes.readUInt16LE(at))))
    attributes.push([bytes.readUInt16LE(at + 2) & NLA_TYPE_MASK, bytes.subarray(at + 4, at + bytes.readUInt16LE(at))]);
  return attributes;
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

export function textOf(bytes: Buffer): string {
  return bytes.toString().replace(/\0+$/, "");
}
