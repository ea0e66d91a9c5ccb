// gRPC over node:http2, as much as etcd needs: one request, and one answer or a stream of them.
import { connect, type ClientHttp2Session, type IncomingHttpHeaders } from "node:http2";
import { systemClock } from "../../model/clock.ts";

/** As PEM. */
export interface EtcdTls {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

/** The gRPC codes with which etcd refuses a request itself, as every other member would. */
const REFUSALS = new Set([3, 5, 7, 8, 9, 11, 12, 16]);
const FRAME_HEADER_BYTES = 5;
/** A connection is dropped when its oldest call gets nowhere for this long. A long queue or a large answer is no fault. */
const STALL_MS = 2500;

/** Sending the same request again would not help. */
export class EtcdRefusal extends Error {
  override readonly name = "EtcdRefusal";
}

/** One connection to one member. */
export class Channel {
  readonly url: string;
  readonly #session: ClientHttp2Session;
  /** The calls that wait for their one answer, oldest first. */
  readonly #waiting = new Set<object>();
  #cancelStall: (() => void) | undefined;

  constructor(url: string, tls: EtcdTls) {
    this.url = url;
    this.#session = connect(url, { ...tls, settings: { initialWindowSize: 2 ** 22 }, maxSessionMemory: 256 });
    this.#session.on("error", () => {}); // Each of its calls fails with the same error.
    this.#session.once("connect", () => this.#session.destroyed || this.#session.setLocalWindowSize(2 ** 24));
  }

  /** Fails every call that is in flight. */
  close(cause: Error): void {
    this.#session.destroy(cause);
  }

  async call(method: string, request: Uint8Array): Promise<Buffer> {
    const call: { answer?: Buffer } = {};
    const isOldest = (): boolean => this.#waiting.values().next().value === call;
    const split = frameSplitter((message) => (call.answer = message));
    this.#waiting.add(call);
    if (isOldest()) this.#noteProgress();
    try {
      await this.#exchange(method, request, "end", (chunk) => {
        if (isOldest()) this.#noteProgress();
        split(chunk);
      });
    } finally {
      const wasOldest = isOldest();
      this.#waiting.delete(call);
      if (wasOldest) this.#noteProgress();
    }
    if (!call.answer) throw new Error("the answer was empty");
    return call.answer;
  }

  /** Resolves when the member ends the stream in good order. */
  stream(method: string, request: Uint8Array, receive: (answer: Buffer) => void): Promise<void> {
    return this.#exchange(method, request, "write", frameSplitter(receive));
  }

  #noteProgress(): void {
    this.#cancelStall?.();
    if (this.#waiting.size === 0) return;
    this.#cancelStall = systemClock.after(STALL_MS, () => {
      // If it was this process that stood still, the answer is waiting to be read.
      const verdict = setImmediate(() => this.close(new Error(`no answer within ${STALL_MS / 1000} s`)));
      this.#cancelStall = () => clearImmediate(verdict);
    });
  }

  /** With "write", the sending side stays open. */
  #exchange(
    method: string,
    request: Uint8Array,
    send: "write" | "end",
    receive: (chunk: Buffer) => void,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      const stream = this.#session.request({
        ":method": "POST",
        ":path": `/etcdserverpb.${method}`,
        "content-type": "application/grpc",
        te: "trailers",
        // A member without a leader then refuses at once, and ends its watches, instead of falling silent.
        hasleader: "true",
      });
      const finish = ({ "grpc-status": status, "grpc-message": text }: IncomingHttpHeaders): void => {
        if (status === undefined) return;
        if (status === "0") return resolve();
        const message = unescape(String(text ?? `gRPC status ${status}`));
        reject(REFUSALS.has(Number(status)) ? new EtcdRefusal(message) : new Error(message));
      };
      stream.on("response", finish).on("trailers", (trailers) => stream.once("end", () => finish(trailers)));
      stream.on("data", (chunk: Buffer) => {
        try {
          receive(chunk);
        } catch (error) {
          stream.destroy(error as Error);
        }
      });
      stream.on("error", (error: Error) => reject(error.cause instanceof Error ? error.cause : error));
      stream.on("close", () => reject(new Error("the connection closed without an answer from etcd")));

      const header = Buffer.alloc(FRAME_HEADER_BYTES);
      header.writeUInt32BE(request.length, 1);
      stream[send](Buffer.concat([header, request]));
    });
  }
}

/** Each message comes after a flag and its length. Chunks are joined only once a whole message is there. */
function frameSplitter(receive: (message: Buffer) => void): (chunk: Buffer) => void {
  let chunks: Buffer[] = [];
  let held = 0;
  let needed = FRAME_HEADER_BYTES;
  return (chunk) => {
    chunks.push(chunk);
    if ((held += chunk.length) < needed) return;
    let rest = Buffer.concat(chunks);
    for (;;) {
      needed = FRAME_HEADER_BYTES + (rest.length < FRAME_HEADER_BYTES ? 0 : rest.readUInt32BE(1));
      if (rest.length < needed) break;
      receive(rest.subarray(FRAME_HEADER_BYTES, needed));
      rest = rest.subarray(needed);
    }
    chunks = [rest];
    held = rest.length;
  };
}
