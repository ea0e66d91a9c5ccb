// Node's sockets, in another network namespace. An undefined path means the current one.
import { createSocket, type Socket as UdpSocket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { closeSync } from "node:fs";
import { isIP, isIPv6, Socket, type Server } from "node:net";
import { type Dial, withinReach } from "../model/dial.ts";
import { unbracketed } from "../model/ip.ts";
import { envoyTo } from "./envoy.ts";
import { hasCode, libc, SystemError, whenReady } from "./libc.ts";
import { run, RunError } from "./run.ts";
import { bind, connect, enableOption, Family, openSocket, SocketType } from "./socket-calls.ts";

export { connectPackets } from "./packets.ts";

const SOL_SOCKET = 1;
const SO_REUSEADDR = 2;
const SO_ERROR = 4;
const BACKLOG = 511;
const LOOKUP_TIMEOUT_MS = 15_000;
/** How long one of a name's addresses gets to answer while there are others to try. */
const ATTEMPT_TIMEOUT_MS = 5000;

const listen = libc<[fd: number, backlog: number]>("int listen(int, int)");
const getsockname = libc<[fd: number, address: Buffer, length: Buffer]>("int getsockname(int, void *, void *)");
const getsockopt = libc<[fd: number, level: number, name: number, value: Buffer, length: Buffer]>(
  "int getsockopt(int, int, int, void *, void *)",
);
const inetPton = libc<[family: number, text: string, into: Buffer]>("int inet_pton(int, const char *, void *)");

/** Connects from inside a namespace, and resolves names there too. The signal covers the connecting, and no more. */
export function dialFrom(namespacePath: string | undefined): Dial {
  return async (host, port, signal, reach) => {
    const addresses = withinReach(reach, await resolveIn(namespacePath, unbracketed(host), signal));
    let firstFailure: unknown;
    for (const address of addresses) {
      signal?.throwIfAborted();
      const timeoutMs = address === addresses.at(-1) ? undefined : ATTEMPT_TIMEOUT_MS;
      try {
        return await connectIn(namespacePath, address, port, timeoutMs, signal);
      } catch (error) {
        firstFailure ??= error;
      }
    }
    signal?.throwIfAborted();
    throw firstFailure;
  };
}

/** Makes a server, of any kind, listen at an IP address in a namespace. Returns the port, which 0 leaves to the kernel. */
export async function listenIn(
  namespacePath: string | undefined,
  server: Server,
  address: string,
  port: number,
): Promise<number> {
  const listener = openListener(namespacePath, address, port);
  await once(server.listen({ fd: listener.fd }), "listening");
  return listener.port;
}

/** A bare listening socket, which another process can inherit. Connections queue until one accepts them. */
export function openListener(
  namespacePath: string | undefined,
  address: string,
  port: number,
): { readonly fd: number; readonly port: number } {
  const local = socketAddress(address, port);
  const fd = openSocket(namespacePath, { family: familyOf(address), type: SocketType.stream }, (opened) => {
    enableOption(opened, SOL_SOCKET, SO_REUSEADDR);
    bindTo(opened, address, port);
    listen.call(describe(address, port), opened, BACKLOG);
    getsockname.call(describe(address, port), opened, local, Buffer.of(local.length, 0, 0, 0));
  });
  return { fd, port: local.readUInt16BE(2) };
}

export async function bindUdpIn(namespacePath: string | undefined, address: string, port: number): Promise<UdpSocket> {
  const kind = { family: familyOf(address), type: SocketType.datagram };
  const fd = openSocket(namespacePath, kind, (opened) => bindTo(opened, address, port));
  const socket = createSocket(isIPv6(address) ? "udp6" : "udp4");
  // Binding to a descriptor may announce itself before it returns.
  const listening = once(socket, "listening");
  socket.bind({ fd });
  await listening;
  return socket;
}

async function resolveIn(namespacePath: string | undefined, host: string, signal?: AbortSignal): Promise<string[]> {
  if (isIP(host)) return [host];
  if (/(^|\.)localhost\.?$/i.test(host)) return ["127.0.0.1", "::1"];
  if (namespacePath === undefined || envoyTo(namespacePath))
    return (await lookup(host, { all: true })).map(({ address }) => address);
  // Node's lookups run on threads that stay in our own namespace, where the other's resolver may be out of reach.
  const options = { networkNamespace: namespacePath, timeoutMs: LOOKUP_TIMEOUT_MS, signal };
  const listing = await run("getent", ["ahosts", "--", host], options).catch((error: unknown) => {
    if (error instanceof RunError && error.exitCode === 2) return "";
    throw error;
  });
  const addresses = new Set(listing.split("\n").map((line) => line.split(/\s/, 1)[0] ?? ""));
  const found = [...addresses].filter((address) => isIP(address));
  if (found.length === 0) throw Object.assign(new Error(`lookup ${host}: no such host`), { code: "ENOTFOUND" });
  return found;
}

async function connectIn(
  namespacePath: string | undefined,
  address: string,
  port: number,
  timeoutMs: number | undefined,
  signal: AbortSignal | undefined,
): Promise<Socket> {
  const subject = describe(address, port);
  const fd = openSocket(namespacePath, { family: familyOf(address), type: SocketType.stream }, (opened) => {
    const target = socketAddress(address, port);
    try {
      connect.call(subject, opened, target, target.length);
    } catch (error) {
      if (!hasCode(error, "EINPROGRESS")) throw error;
    }
  });
  try {
    if (!(await becomesWritable(fd, timeoutMs, signal)))
      throw Object.assign(new Error(`connect ${subject}: no answer in time`), { code: "ETIMEDOUT" });
    const outcome = Buffer.alloc(4);
    getsockopt.call(subject, fd, SOL_SOCKET, SO_ERROR, outcome, Buffer.of(4, 0, 0, 0));
    if (outcome.readInt32LE() !== 0) throw new SystemError("connect", subject, outcome.readInt32LE());
  } catch (error) {
    closeSync(fd);
    throw error;
  }
  return new Socket({ fd, readable: true, writable: true }).setNoDelay();
}

function becomesWritable(fd: number, timeoutMs: number | undefined, signal: AbortSignal | undefined): Promise<boolean> {
  return new Promise((resolve) => {
    const finish = (writable: boolean): void => {
      cancel();
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
      resolve(writable);
    };
    const giveUp = (): void => finish(false);
    const cancel = whenReady(fd, "writable", () => finish(true));
    const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
    signal?.addEventListener("abort", giveUp);
  });
}

function bindTo(fd: number, address: string, port: number): void {
  const local = socketAddress(address, port);
  bind.call(describe(address, port), fd, local, local.length);
}

function familyOf(address: string): number {
  return isIPv6(address) ? Family.ipv6 : Family.ipv4;
}

function describe(address: string, port: number): string {
  return isIPv6(address) ? `[${address}]:${port}` : `${address}:${port}`;
}

/** A `sockaddr_in` or `sockaddr_in6`. */
function socketAddress(address: string, port: number): Buffer {
  const family = familyOf(address);
  const [length, addressOffset] = family === Family.ipv6 ? [28, 8] : [16, 4];
  const bytes = Buffer.alloc(length);
  bytes.writeUInt16LE(family, 0);
  bytes.writeUInt16BE(port, 2);
  if (inetPton.call(address, family, address, bytes.subarray(addressOffset)) !== 1)
    throw new Error(`${JSON.stringify(address)} is not an IP address`);
  return bytes;
}
