// Requests and answers of the OCI distribution protocol.
import type { IncomingHttpHeaders } from "node:http";
import { isDigest } from "../../model/image-reference.ts";
import type { ObjectKey } from "../../model/object.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";
import type { Disk } from "./disk.ts";

export interface RegistryRequest {
  readonly context: ApiContext;
  readonly disk: Disk;
  readonly method: string;
  readonly query: URLSearchParams;
  readonly headers: IncomingHttpHeaders;
  readonly body: AsyncIterable<Buffer>;
  readonly user: User;
  /** Aborts when the answer is complete, or the client goes away. */
  readonly signal: AbortSignal;
}

/** A request that the user may make of this repository. */
export interface RepositoryRequest extends RegistryRequest {
  readonly repository: Repository;
  /** The end of the path: a tag, a digest, or an upload's id. */
  readonly subject: string;
}

/** An image stream, which need not exist yet. */
export interface Repository extends ObjectKey {
  readonly namespace: string;
  /** Fit for a file's name. It differs for a later project of the same name. */
  readonly id: string;
}

export interface Answer {
  readonly code: number;
  readonly headers?: Readonly<Record<string, string | number>>;
  /** A function is called only if the bytes are wanted, which for HEAD they are not. */
  readonly body?: Buffer | (() => AsyncIterable<Buffer>);
}

export function jsonAnswer(value: unknown, code = 200, headers: Answer["headers"] = {}): Answer {
  const body = Buffer.from(JSON.stringify(value));
  return { code, headers: { "content-type": "application/json", ...headers }, body };
}

const CODES = {
  BLOB_UNKNOWN: 404,
  BLOB_UPLOAD_INVALID: 416,
  BLOB_UPLOAD_UNKNOWN: 404,
  DENIED: 403,
  DIGEST_INVALID: 400,
  MANIFEST_BLOB_UNKNOWN: 400,
  MANIFEST_INVALID: 400,
  MANIFEST_UNKNOWN: 404,
  NAME_INVALID: 400,
  NAME_UNKNOWN: 404,
  RANGE_INVALID: 416,
  SIZE_INVALID: 413,
  TIMEOUT: 408,
  TOOMANYREQUESTS: 429,
  UNAUTHORIZED: 401,
  UNAVAILABLE: 503,
  UNKNOWN: 500,
  UNSUPPORTED: 405,
} as const;

export class RegistryError extends Error {
  readonly code: keyof typeof CODES;

  constructor(code: keyof typeof CODES, message: string) {
    super(message);
    this.code = code;
  }

  answer(headers?: Answer["headers"]): Answer {
    return jsonAnswer({ errors: [{ code: this.code, message: this.message }] }, CODES[this.code], headers);
  }
}

/** A digest becomes part of a file's name, so none is used unchecked. */
export function checkedDigest(text: string | null): string {
  if (isDigest(text)) return text;
  throw new RegistryError("DIGEST_INVALID", `${JSON.stringify(text ?? "")} is not a sha256 or sha512 digest`);
}
