// gRPC over node:http2, as much as etcd needs: one request, and one answer or a stream of them.
import { connect, type ClientHttp2Session, type IncomingHttpHeaders } from "node:http2";

/** As PEM. */
export interface EtcdTls {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

/** The gRPC codes with which etcd refuses a request itself, as every other member would. */
const REFUSALS = new Set([3, 5, 7, 8, 9, 11, 12, 16]);
const FRAME_HEADER_BYTES = 5;

/** Sending the same request again would not help. */
export class EtcdRefusal extends Error {
  override readonly name = "EtcdRefusal";
}

/** One connection to one member. */
export class Channel {
  readonly url: string;
  readonly #session: ClientHttp2Session;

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

  /** Resolves when the member ends the call in good order. A streaming call keeps its sending side open. */
  call(method: string, request: Uint8Array, receive: (answer: Buffer) => void, isStreaming = false): Promise<void> {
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
      const split = frameSplitter(receive);
      stream.on("response", finish).on("trailers", (trailers) => stream.once("end", () => finish(trailers)));
      stream.on("data", (chunk: Buffer) => {
        try {
          split(chunk);
        } catch (error) {
          stream.destroy(error as Error);
        }
      });
      stream.on("error", (error: Error) => reject(error.cause instanceof Error ? error.cause : error));
      stream.on("close", () => reject(new Error("the connection closed without an answer from etcd")));

      const header = Buffer.alloc(FRAME_HEADER_BYTES);
      header.writeUInt32BE(request.length, 1);
      stream[isStreaming ? "write" : "end"](Buffer.concat([header, request]));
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
