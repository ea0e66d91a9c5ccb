import { createHash } from "node:crypto";
import type { ReadonlyTable } from "../../model/table.ts";
import { header, type ApiRequest, type ApiResponse } from "../exchange.ts";
import type { Kind } from "../kind.ts";
import { documentOf, groupVersionPath } from "./document.ts";
import { encodeGnostic } from "./gnostic.ts";

const JSON_TYPE = "application/json";
const GNOSTIC_TYPE = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";

interface Rendered {
  /** What it describes. It is good for as long as these are the kinds served. */
  readonly kinds: readonly Kind[];
  readonly body: Buffer;
  readonly hash: string;
}

/** Renders each document on first use, and again after a change to the kinds that it describes. */
export function createPublisher(table: ReadonlyTable<Kind>): (request: ApiRequest) => ApiResponse | undefined {
  const cache = new Map<string, Rendered>();
  table.subscribe((_key, kind, old) => {
    if (old && !kind) cache.delete(groupVersionPath(old.resource));
  });

  function rendered(name: string, kinds: readonly Kind[], render: () => Buffer): Rendered {
    const cached = cache.get(name);
    if (cached?.kinds.length === kinds.length && cached.kinds.every((kind, i) => kind === kinds[i])) return cached;
    const body = render();
    const fresh = { kinds, body, hash: createHash("sha256").update(body).digest("hex").toUpperCase() };
    cache.set(name, fresh);
    return fresh;
  }

  const kindsAt = (path: string): Kind[] => table.all().filter(({ resource }) => groupVersionPath(resource) === path);
  const version3 = (path: string): Rendered =>
    rendered(path, kindsAt(path), () => toJson(documentOf(kindsAt(path), 3)));

  function index(): Buffer {
    const paths = [...new Set(table.all().map(({ resource }) => groupVersionPath(resource)))].sort();
    const entries = paths.map((path) => [
      path.slice(1),
      { serverRelativeURL: `/openapi/v3${path}?hash=${version3(path).hash}` },
    ]);
    return toJson({ paths: Object.fromEntries(entries) });
  }

  return (request) => {
    const kinds = table.all();
    const path = request.path.replace(/\/$/, "");
    if (path === "/openapi/v3") return answer(request, rendered("index", kinds, index), JSON_TYPE);
    if (path === "/openapi/v2") {
      const isGnostic = header(request, "accept")?.startsWith("application/com.github.proto-openapi.spec.v2");
      const [type, encode] = isGnostic ? [GNOSTIC_TYPE, encodeGnostic] : [JSON_TYPE, toJson];
      const document = rendered(type, kinds, () => encode(documentOf(kinds, 2)));
      return answer(request, document, type);
    }
    const groupVersion = /^\/openapi\/v3(\/.+)$/.exec(path)?.[1];
    if (groupVersion === undefined || kindsAt(groupVersion).length === 0) return undefined;
    return answer(request, version3(groupVersion), JSON_TYPE);
  };
}

function toJson(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value));
}

function answer(request: ApiRequest, { body, hash }: Rendered, contentType: string): ApiResponse {
  const etag = `"${hash}"`;
  const isAddressedByContent = request.query.get("hash") === hash;
  const cacheControl = isAddressedByContent ? "public, immutable, max-age=31536000" : "no-cache, private";
  const headers = { etag, vary: "Accept", "cache-control": cacheControl };
  if (header(request, "if-none-match")?.includes(etag)) return { type: "bytes", code: 304, body: "", headers };
  return { type: "bytes", code: 200, body, headers: { ...headers, "content-type": contentType } };
}
