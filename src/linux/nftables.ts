// Cheap questions about the kernel's nftables, for IPv4 tables. Changes are left to the `nft` program.
import { hasCode } from "./libc.ts";
import {
  attribute,
  listAttributes,
  NetlinkProtocol,
  NetlinkSocket,
  parseAttributes,
  RequestFlag,
} from "./netlink-socket.ts";
import { Family } from "./socket-calls.ts";

const NFT_MSG = { GETRULE: 0xa07, GETSETELEM: 0xa0d, GETGEN: 0xa10 } as const;
const NFTA = { TABLE: 1, SET: 2, ELEMENTS: 3, GENERATION: 1 } as const;

/** A number that each transaction raises by one, whichever table it changes. */
export function nftGeneration(namespacePath: string | undefined): number {
  const [reply] = ask(namespacePath, NFT_MSG.GETGEN, 0);
  return reply?.get(NFTA.GENERATION)?.readUInt32BE() ?? 0;
}

export function countRules(namespacePath: string | undefined, table: string): number {
  return ask(namespacePath, NFT_MSG.GETRULE, RequestFlag.dump, attribute(NFTA.TABLE, table)).length;
}

export function countElements(namespacePath: string | undefined, table: string, set: string): number {
  const names = [attribute(NFTA.TABLE, table), attribute(NFTA.SET, set)];
  const replies = ask(namespacePath, NFT_MSG.GETSETELEM, RequestFlag.dump, ...names);
  return replies.reduce((count, reply) => count + listAttributes(reply.get(NFTA.ELEMENTS)).length, 0);
}

/** What does not exist has no replies. */
function ask(namespacePath: string | undefined, type: number, flags: number, ...body: Buffer[]): Map<number, Buffer>[] {
  const header = Buffer.of(Family.ipv4, 0, 0, 0);
  const socket = new NetlinkSocket(namespacePath, NetlinkProtocol.netfilter);
  try {
    const replies = socket.request("read nftables", type, flags, header, ...body);
    return replies.map((reply) => parseAttributes(reply.subarray(header.length)));
  } catch (error) {
    if (hasCode(error, "ENOENT")) return [];
    throw error;
  } finally {
    socket.close();
  }
}
