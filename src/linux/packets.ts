// Unix sockets of type SOCK_SEQPACKET, which Node cannot open by itself.
import { closeSync, constants, openSync } from "node:fs";
import { basename, dirname } from "node:path";
import { Duplex } from "node:stream";
import { duplicate } from "./descriptors.ts";
import { hasCode, libc, whenReady } from "./libc.ts";
import { connect, Family, openSocket, recv, send, SocketType } from "./socket-calls.ts";

/** A receiver drops the part of a packet that exceeds its buffer, and conmon's is this large. */
const LONGEST_SENT_BYTES = 8192;
const LONGEST_RECEIVED_BYTES = 65_536;
const LONGEST_PATH_BYTES = 107;
const MSG_NOSIGNAL = 0x4000;
const SHUT_WR = 1;

const shutdown = libc<[fd: number, how: number]>("int shutdown(int, int)");

/**
 * Connects to the socket at a path of any length. Each Buffer that is read is one whole packet, however it is read.
 * What is written goes out in packets of at most 8 KiB, and `end()` shuts the sending side alone.
 */
export function connectPackets(path: string): Duplex {
  const dir = openSync(dirname(path), constants.O_RDONLY | constants.O_DIRECTORY);
  try {
    const shortPath = Buffer.from(`/proc/self/fd/${dir}/${basename(path)}`);
    if (shortPath.length > LONGEST_PATH_BYTES) throw new Error(`connect ${path}: the name is too long for a socket`);
    const address = Buffer.concat([Buffer.of(Family.unix, 0), shortPath, Buffer.of(0)]);
    const kind = { family: Family.unix, type: SocketType.packets };
    const fd = openSocket(undefined, kind, (opened) => connect.call(path, opened, address, address.length));
    return new PacketStream(fd, path);
  } finally {
    closeSync(dir);
  }
}

class PacketStream extends Duplex {
  readonly #path: string;
  // Two descriptors of one socket, so that each direction can wait by itself.
  readonly #readFd: number;
  readonly #writeFd: number;
  readonly #buffer = Buffer.allocUnsafe(LONGEST_RECEIVED_BYTES);
  #cancelRead: (() => void) | undefined;
  #cancelWrite: (() => void) | undefined;

  constructor(fd: number, path: string) {
    super({ readableObjectMode: true });
    this.#path = path;
    this.#readFd = fd;
    this.#writeFd = duplicate(fd);
  }

  override _read(): void {
    // Always by way of the event loop, which a peer that never pauses would otherwise starve.
    this.#cancelRead ??= whenReady(this.#readFd, "readable", () => {
      this.#cancelRead = undefined;
      this.#receive();
    });
  }

  #receive(): void {
    try {
      for (let count = 0; count < 64 && !this.destroyed; count++) {
        const length = recv.call(this.#path, this.#readFd, this.#buffer, this.#buffer.length, 0);
        if (!this.push(length === 0 ? null : Buffer.from(this.#buffer.subarray(0, length)))) return;
      }
    } catch (error) {
      // A peer that closes with our input unread causes one reset, after which its last packets can still be read.
      if (!hasCode(error, "EAGAIN", "EINTR", "ECONNRESET")) this.destroy(error as Error);
    }
    if (!this.destroyed) this._read();
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: (error?: Error) => void): void {
    let rest = chunk;
    try {
      while (rest.length > 0 && !this.destroyed) {
        const length = Math.min(rest.length, LONGEST_SENT_BYTES);
        rest = rest.subarray(send.call(this.#path, this.#writeFd, rest, length, MSG_NOSIGNAL));
      }
    } catch (error) {
      if (hasCode(error, "EAGAIN", "EINTR")) {
        this.#cancelWrite = whenReady(this.#writeFd, "writable", () => this._write(rest, encoding, done));
        return;
      }
      // Input for a peer that has gone is dropped, so that its last output is not lost to an error.
      if (!hasCode(error, "EPIPE", "ECONNRESET")) return done(error as Error);
    }
    done();
  }

  override _final(done: () => void): void {
    shutdown.call(this.#path, this.#writeFd, SHUT_WR);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#cancelRead?.();
    this.#cancelWrite?.();
    closeSync(this.#readFd);
    closeSync(this.#writeFd);
    done(error);
  }
}
