// Passes a query to the machine's own resolvers, from the machine's own network.
import { on, once } from "node:events";
import { readFile } from "node:fs/promises";
import { addAbortSignal } from "node:stream";
import { isIP, isIPv6 } from "node:net";
import { bindUdpIn, dialFrom } from "../../linux/sockets.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { framed, messagesFrom } from "./framing.ts";
import { Rcode, type Transport } from "./messages.ts";

const DNS_PORT = 53;
/** For all resolvers together. Clients commonly wait 5 s. */
const DEADLINE_MS = 4000;
const REREAD_AFTER_MS = 5000;
const MOST_RESOLVERS = 3;
const MOST_IN_FLIGHT = 512;

export class Forwarder {
  readonly #environment: NetworkEnvironment;
  #resolvers: { readonly addresses: Promise<string[]>; readonly readAtMs: number } | undefined;
  /** The resolver that last answered, which is asked first. */
  #preferred: string | undefined;
  #inFlight = 0;

  constructor(environment: NetworkEnvironment) {
    this.#environment = environment;
  }

  /** Undefined if no resolver gives an answer: at once if there is none, no route to one, or too much in flight. */
  async ask(query: Buffer, transport: Transport): Promise<Buffer | undefined> {
    if (this.#inFlight >= MOST_IN_FLIGHT) return undefined;
    this.#inFlight++;
    try {
      const addresses = await this.#addresses();
      const rank = (address: string): number => (address === this.#preferred ? 0 : 1);
      for (const address of addresses.toSorted((a, b) => rank(a) - rank(b))) {
        const reply = await this.#askOne(address, query, transport, DEADLINE_MS / addresses.length);
        const rcode = reply && reply.readUInt8(3) & 0xf;
        if (!reply || rcode === Rcode.serverFailure || rcode === Rcode.refused) continue;
        this.#preferred = address;
        return reply;
      }
      return undefined;
    } finally {
      this.#inFlight--;
    }
  }

  /** The file is read again now and then, because a laptop changes networks. */
  #addresses(): Promise<string[]> {
    const { clock, settings, resolvConfPath = "/etc/resolv.conf" } = this.#environment;
    if (!this.#resolvers || Math.abs(clock.nowMs() - this.#resolvers.readAtMs) > REREAD_AFTER_MS) {
      const addresses = readFile(resolvConfPath, "utf8").then(
        (text) => resolversIn(text).filter((address) => address !== settings.dnsAddress),
        () => [],
      );
      this.#resolvers = { addresses, readAtMs: clock.nowMs() };
    }
    return this.#resolvers.addresses;
  }

  async #askOne(address: string, query: Buffer, transport: Transport, timeoutMs: number): Promise<Buffer | undefined> {
    const { clock, hostNetworkNamespace, nodeNetworkNamespace } = this.#environment;
    const deadline = new AbortController();
    const cancel = clock.after(timeoutMs, () => deadline.abort());
    const exchange = transport === "udp" ? exchangeOverUdp : exchangeOverTcp;
    try {
      return await exchange(hostNetworkNamespace ?? nodeNetworkNamespace, address, query, deadline.signal);
    } catch {
      return undefined;
    } finally {
      cancel();
    }
  }
}

function resolversIn(resolvConf: string): string[] {
  const named = [...resolvConf.matchAll(/^\s*nameserver\s+([^\s#;]+)/gm)].map(([, address = ""]) => address);
  return named.filter((address) => isIP(address)).slice(0, MOST_RESOLVERS);
}

type Exchange = (
  namespacePath: string | undefined,
  address: string,
  query: Buffer,
  signal: AbortSignal,
) => Promise<Buffer | undefined>;

/** A socket for each query gives each a port that cannot be guessed. Connecting it makes the kernel report failures. */
const exchangeOverUdp: Exchange = async (namespacePath, address, query, signal) => {
  const socket = await bindUdpIn(namespacePath, isIPv6(address) ? "::" : "0.0.0.0", 0);
  socket.on("error", () => {}); // The waits below are told too.
  try {
    socket.connect(DNS_PORT, address);
    await once(socket, "connect", { signal });
    socket.send(query, (error) => error && socket.emit("error", error));
    for await (const [reply] of on(socket, "message", { signal })) if (isReplyTo(query, reply)) return reply;
    return undefined;
  } finally {
    socket.close();
  }
};

const exchangeOverTcp: Exchange = async (namespacePath, address, query, signal) => {
  const socket = addAbortSignal(signal, await dialFrom(namespacePath)(address, DNS_PORT, signal));
  socket.on("error", () => {}); // The reading below is told too.
  try {
    socket.write(framed(query));
    for await (const reply of messagesFrom(socket)) if (isReplyTo(query, reply)) return reply;
    return undefined;
  } finally {
    socket.destroy();
  }
};

function isReplyTo(query: Buffer, reply: Buffer): boolean {
  return reply.length >= 12 && reply.readUInt16BE() === query.readUInt16BE();
}
