// The server's side of SPDY/3.1 as Kubernetes' clients speak it: only they open streams, and nobody keeps flow control
// windows. Back-pressure is the connection's, so a stream that is not read holds up the others.
import { Duplex } from "node:stream";
import { responseHead } from "../../../client/sockets.ts";
import { badRequest, statusError } from "../../../model/status.ts";
import type { Upgrade } from "../../../client/websocket.ts";
import { emptyBlock, HeaderReader, type Headers, malformed } from "./headers.ts";

const CONTROL = 0x8003_0000;
const SYN_STREAM = CONTROL + 1;
const SYN_REPLY = CONTROL + 2;
const RST_STREAM = CONTROL + 3;
const PING = CONTROL + 6;
const HEADERS = CONTROL + 8;
const FIN = 1;
const REFUSED = 3;
const CANCELLED = 5;

const HEADER_BYTES = 8;
const MAX_STREAMS = 4096;
const MAX_SENT_BYTES = 1024 * 1024;
const NOTHING = Buffer.alloc(0);

/** Switches a connection to SPDY, and returns the first protocol offered for it that is supported. */
export function acceptSpdy({ request, socket, head }: Upgrade, supported: readonly string[]): string {
  if (request.headers.upgrade?.toUpperCase() !== "SPDY/3.1") throw badRequest("Upgrade must be websocket or SPDY/3.1");
  const offered = String(request.headers["x-stream-protocol-version"] ?? "").split(/\s*,\s*/);
  const protocol = offered.find((name) => supported.includes(name));
  if (protocol === undefined) {
    const lists = `client supports [${offered.join(" ")}], server accepts [${supported.join(" ")}]`;
    throw statusError("Forbidden", `unable to upgrade: unable to negotiate protocol: ${lists}`);
  }
  socket.write(
    responseHead(101, { Connection: "Upgrade", Upgrade: "SPDY/3.1", "X-Stream-Protocol-Version": protocol }),
  );
  socket.unshift(head);
  return protocol;
}

/** Hands over each stream that the client opens. Resolves when the connection has ended, and its streams with it. */
export async function serveSpdy(socket: Duplex, onStream: (stream: Duplex, headers: Headers) => void): Promise<void> {
  const session = new Session(socket.on("error", () => {}));
  const headerReader = new HeaderReader();
  try {
    for await (const { kind, flags, body } of framesOf(socket)) {
      const startsWithId = kind === SYN_STREAM || kind === RST_STREAM;
      if (startsWithId && body.length < 4) throw malformed("a frame names no stream");
      const id = startsWithId ? body.readUInt32BE(0) & 0x7fff_ffff : kind;
      if (kind < 0x8000_0000) await session.receive(id, body, flags);
      else if (kind === RST_STREAM) session.reset(id);
      else if (kind === HEADERS) await headerReader.read(body.subarray(4));
      else if (kind === PING) await session.send(PING, 0, body);
      else if (kind === SYN_STREAM) {
        const headers = await headerReader.read(body.subarray(10));
        const stream = session.open(id);
        if (stream) onStream(stream, headers);
        await session.receive(id, NOTHING, flags);
      }
    }
  } finally {
    headerReader.close();
    session.close();
  }
}

/** A data frame's `kind` is its stream's id. Ends when the connection does, however that comes about. */
async function* framesOf(socket: Duplex): AsyncGenerator<{ kind: number; flags: number; body: Buffer }> {
  let chunks: Buffer[] = [];
  let missingBytes = HEADER_BYTES;
  try {
    for await (const chunk of socket as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      missingBytes -= chunk.length;
      if (missingBytes > 0) continue;
      let bytes = Buffer.concat(chunks);
      for (let size; (size = frameSize(bytes)) <= bytes.length; bytes = bytes.subarray(size)) {
        yield { kind: bytes.readUInt32BE(0), flags: bytes.readUInt8(4), body: bytes.subarray(HEADER_BYTES, size) };
      }
      chunks = [bytes];
      missingBytes = frameSize(bytes) - bytes.length;
    }
  } catch (error) {
    if (!socket.destroyed) throw error;
  }
}

/** Of the frame that the bytes start with, as far as they tell. */
function frameSize(bytes: Buffer): number {
  return HEADER_BYTES + (bytes.length < HEADER_BYTES ? 0 : bytes.readUIntBE(5, 3));
}

class Session {
  readonly #socket: Duplex;
  readonly #streams = new Map<number, { stream: Duplex; hasFinished: boolean; onRoom?: () => void }>();
  #hasReplied = false;

  constructor(socket: Duplex) {
    this.#socket = socket.once("close", () => this.close());
  }

  /** Resolves once the frame is written, or the connection is gone. */
  send(kind: number, flags: number, body: Buffer): Promise<void> {
    const header = words(kind, flags * 2 ** 24 + body.length);
    return new Promise((resolve) => {
      if (this.#socket.writable) this.#socket.write(Buffer.concat([header, body]), () => resolve());
      else resolve();
    });
  }

  open(id: number): Duplex | undefined {
    if (this.#streams.has(id) || this.#streams.size >= MAX_STREAMS) {
      void this.send(RST_STREAM, 0, words(id, REFUSED));
      return undefined;
    }
    void this.send(SYN_REPLY, 0, Buffer.concat([words(id), emptyBlock(!this.#hasReplied)]));
    this.#hasReplied = true;
    const stream: Duplex = new Duplex({
      read: () => this.#streams.get(id)?.onRoom?.(),
      write: (chunk: Buffer, _encoding, done) => void this.#sendData(id, chunk).then(() => done()),
      final: (done) => void this.send(id, FIN, NOTHING).then(() => done()),
      destroy: (_error, done) => {
        const isCutShort = !stream.writableFinished || !stream.readableEnded;
        this.#streams.get(id)?.onRoom?.();
        if (this.#streams.delete(id) && isCutShort) void this.send(RST_STREAM, 0, words(id, CANCELLED));
        done();
      },
    });
    this.#streams.set(id, { stream, hasFinished: false });
    return stream;
  }

  async #sendData(id: number, chunk: Buffer): Promise<void> {
    for (let offset = 0; offset < chunk.length; offset += MAX_SENT_BYTES) {
      await this.send(id, 0, chunk.subarray(offset, offset + MAX_SENT_BYTES));
    }
  }

  /** Resolves when the stream can take more. */
  receive(id: number, data: Buffer, flags: number): Promise<void> | undefined {
    const entry = this.#streams.get(id);
    if (!entry || entry.hasFinished) return undefined;
    const hasRoom = data.length === 0 || entry.stream.push(data);
    entry.hasFinished = (flags & FIN) !== 0;
    if (entry.hasFinished) entry.stream.push(null);
    if (hasRoom || entry.hasFinished || entry.stream.destroyed) return undefined;
    return new Promise((resolve) => (entry.onRoom = resolve));
  }

  reset(id: number): void {
    const entry = this.#streams.get(id);
    this.#streams.delete(id);
    entry?.onRoom?.();
    entry?.stream.destroy();
  }

  close(): void {
    for (const id of this.#streams.keys()) this.reset(id);
    this.#socket.destroy();
  }
}

function words(...values: number[]): Buffer {
  const bytes = Buffer.alloc(4 * values.length);
  values.forEach((value, index) => bytes.writeUInt32BE(value, 4 * index));
  return bytes;
}
