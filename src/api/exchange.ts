// Requests and answers as the API's handler sees them, whether they came over HTTP or from the same process.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import type { Duplex } from "node:stream";
import type { User } from "./user.ts";

export interface ApiRequest {
  readonly method: string;
  /** Still escaped, and without the query. */
  readonly path: string;
  readonly query: URLSearchParams;
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** Authenticated, and after impersonation. */
  readonly user: User;
  /** Where it came from. Absent for a request from this process. */
  readonly sourceIp?: string;
  /** Aborts when the client goes away. */
  readonly signal: AbortSignal;
  /** Reads the body, once: bytes from the network, or a value from this process. Undefined if there is none. */
  body(mostBytes?: number): Promise<{ bytes: Buffer } | { value: unknown } | undefined>;
  /** Adds a Warning header to the answer. */
  warn(message: string): void;
}

export type ApiResponse =
  | { readonly type: "json"; readonly code: number; readonly value: unknown; readonly headers?: Headers }
  | { readonly type: "bytes"; readonly code: number; readonly body: string | Uint8Array; readonly headers: Headers }
  /** JSON that may be long, and is encoded only as fast as the client reads it. Never for a client in this process. */
  | { readonly type: "pieces"; readonly code: number; readonly pieces: Iterable<Uint8Array> }
  | { readonly type: "watch"; readonly batches: AsyncIterable<readonly { type: string; object: unknown }[]> }
  /** Takes over the connection: logs, upgrades and proxies. A StatusError thrown before anything is sent is the answer. */
  | { readonly type: "raw"; serve(connection: Connection): Promise<void> };

type Headers = Readonly<Record<string, string>>;

export type Connection =
  | {
      readonly upgrade: false;
      readonly request: IncomingMessage | Http2ServerRequest;
      readonly response: ServerResponse | Http2ServerResponse;
    }
  | { readonly upgrade: true; readonly request: IncomingMessage; readonly socket: Duplex; readonly head: Buffer };

/** A request and its answer, on a connection that stays HTTP. */
export type Exchange = Extract<Connection, { upgrade: false }>;

export function json(value: unknown, code: number = 200): ApiResponse {
  return { type: "json", code, value };
}

export function text(body: string, code: number = 200): ApiResponse {
  return { type: "bytes", code, body, headers: { "content-type": "text/plain; charset=utf-8" } };
}

export function header({ headers }: Pick<ApiRequest, "headers">, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value.join(", ") : value;
}
