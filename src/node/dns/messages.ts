// DNS messages as bytes: reading a query, and writing a reply that fits. Pure.
import dnsPacket, { type Answer, type Question } from "dns-packet";

export const Rcode = { ok: 0, malformed: 1, serverFailure: 2, noSuchName: 3, notImplemented: 4, refused: 5 } as const;

const HEADER_BYTES = 12;
const RESPONSE = 0x8000;
const OPCODE = 0x7800;
const PLAIN_UDP_BYTES = 512;
const LONGEST_UDP_BYTES = 4096;
const LONGEST_TCP_BYTES = 65_535;
/** Stands for the name in the question, which starts right after the header. */
const SAME_NAME = Buffer.of(0xc0, HEADER_BYTES);
/** An OPT record that offers LONGEST_UDP_BYTES and no options. */
const EDNS = Buffer.of(0, 0, 41, LONGEST_UDP_BYTES >> 8, 0, 0, 0, 0, 0, 0, 0);

export type Transport = "udp" | "tcp";

export interface Query {
  readonly bytes: Buffer;
  readonly transport: Transport;
  /** Absent if the query cannot be answered, and then `problem` says why. */
  readonly question?: Question;
  readonly problem?: number;
  /** The size of UDP reply that the client can take, if it has said. */
  readonly ednsBytes?: number;
}

export interface Reply {
  readonly rcode: number;
  readonly isAuthoritative?: boolean;
  readonly isTruncated?: boolean;
  readonly answers?: readonly Answer[];
  readonly authorities?: readonly Answer[];
  readonly additionals?: readonly Answer[];
}

/** Undefined for what deserves no reply at all: above all a reply, which could start an endless exchange. */
export function parseQuery(bytes: Buffer, transport: Transport): Query | undefined {
  if (bytes.length < HEADER_BYTES || bytes.readUInt16BE(2) & RESPONSE) return undefined;
  if (bytes.readUInt16BE(2) & OPCODE) return { bytes, transport, problem: Rcode.notImplemented };
  try {
    const { questions = [], additionals = [] } = dnsPacket.decode(bytes);
    if (questions.length !== 1 || !endOfName(bytes, HEADER_BYTES))
      return { bytes, transport, problem: Rcode.malformed };
    const edns = additionals.find((record) => record.type === "OPT");
    return {
      bytes,
      transport,
      question: questions[0],
      ednsBytes: edns?.type === "OPT" ? edns.udpPayloadSize : undefined,
    };
  } catch {
    return { bytes, transport, problem: Rcode.malformed };
  }
}

/** Holds as many records as fit. If an answer is left out, the reply says so, and the client can ask again over TCP. */
export function encodeReply(query: Query, reply: Reply): Buffer {
  const { bytes, question, ednsBytes } = query;
  // The question goes back byte for byte, because some clients check the case of its letters.
  const start = Buffer.from(bytes.subarray(0, question ? endOfName(bytes, HEADER_BYTES) + 4 : HEADER_BYTES));
  const edns = ednsBytes === undefined ? [] : [EDNS];
  const udpBytes = Math.min(Math.max(ednsBytes ?? 0, PLAIN_UDP_BYTES), LONGEST_UDP_BYTES);
  let room = (query.transport === "tcp" ? LONGEST_TCP_BYTES : udpBytes) - start.length - edns.length * EDNS.length;
  const fitting = (records: readonly Answer[] = []): Buffer[] =>
    records.flatMap((record) => {
      const encoded = room < 0 ? Buffer.alloc(0) : encodeRecord(record, question?.name);
      room -= encoded.length;
      return room < 0 ? [] : [encoded];
    });
  const answers = fitting(reply.answers);
  const isTruncated = room < 0 || reply.isTruncated;
  const sections = [answers, fitting(reply.authorities), [...fitting(reply.additionals), ...edns]];

  const echoed = bytes.readUInt16BE(2) & (OPCODE | dnsPacket.RECURSION_DESIRED);
  const flags =
    (reply.isAuthoritative ? dnsPacket.AUTHORITATIVE_ANSWER : 0) | (isTruncated ? dnsPacket.TRUNCATED_RESPONSE : 0);
  start.writeUInt16BE(RESPONSE | dnsPacket.RECURSION_AVAILABLE | echoed | flags | reply.rcode, 2);
  start.writeUInt16BE(question ? 1 : 0, 4);
  for (const [n, section] of sections.entries()) start.writeUInt16BE(section.length, 6 + 2 * n);
  return Buffer.concat([start, ...sections.flat()]);
}

/** A query of our own for another name, of the same type and under the same id. */
export function encodeQueryFor(name: string, { bytes, question }: Query): Buffer {
  return dnsPacket.encode({
    type: "query",
    id: bytes.readUInt16BE(),
    flags: dnsPacket.RECURSION_DESIRED,
    questions: [{ name, type: question?.type ?? "A" }],
  });
}

export function parseReply(bytes: Buffer): Reply {
  const { flags = 0, flag_tc: isTruncated, answers, authorities } = dnsPacket.decode(bytes);
  return { rcode: flags & 0xf, isTruncated, answers, authorities };
}

function encodeRecord(record: Answer, questionName: string | undefined): Buffer {
  const bytes = dnsPacket.encode({ answers: [record] }).subarray(HEADER_BYTES);
  return record.name === questionName ? Buffer.concat([SAME_NAME, bytes.subarray(endOfName(bytes, 0))]) : bytes;
}

/** The offset after a name, or 0 if the name is cut short or holds a pointer. */
function endOfName(bytes: Buffer, start: number): number {
  for (let at = start; at < bytes.length; at += 1 + bytes.readUInt8(at)) {
    if (bytes[at] === 0) return at + 1;
    if (bytes.readUInt8(at) > 63) break;
  }
  return 0;
}
