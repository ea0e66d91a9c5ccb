import { fail } from "../errors.ts";
import { BOOL, maxSizeOf, STRING, type Type } from "../types.ts";
import { Box, BuiltMap, listOf, mapOf, type Mapping } from "../values.ts";
import { func, method, scan, succeeds, type Overload } from "./overload.ts";

interface Url {
  readonly scheme: string;
  /** With the port. */
  readonly host: string;
  readonly path: string;
  readonly query: string;
  readonly fragment: string;
}

const URL_TYPE: Type<Box<Url>> = { name: "kubernetes.URL" };
const PARTS = /^(?:([a-zA-Z][-+.a-zA-Z\d]*):(?:\/\/([^/?#]*))?)?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$/s;
const HOST = /^(\[[^\]]*\]|[^\s[\]\\^`{|}]*?)(?::(\d*))?$/;

/** An absolute URL, or an absolute path. The `URL` class would not do: it rewrites what it reads, and drops usual ports. */
export function parseUrl(text: string): Box<Url> {
  const [, scheme = "", authority = "", path = "", query = "", fragment = ""] = PARTS.exec(text) ?? [];
  const host = authority.slice(authority.lastIndexOf("@") + 1);
  const invalid = (why: string): never =>
    fail(`URL parse error during conversion from string: parse "${text}": ${why}`);
  if (!scheme && !path.startsWith("/")) invalid("invalid URI for request");
  if (/\p{Cc}/u.test(text)) invalid("invalid control character in URL");
  if (/%(?![\da-fA-F]{2})/.test(authority + path)) invalid("invalid URL escape");
  if (!/^(\[[^\]]*\]|[^\s[\]\\^`{|}:]*)(:\d*)*$/.test(host)) invalid("invalid host or port");
  return new Box(URL_TYPE, {
    scheme: scheme.toLowerCase(),
    host,
    path: path.startsWith("/") ? path : "",
    query,
    fragment,
  });
}

function queryOf({ query }: Url): Mapping {
  const values = new Map<string, string[]>();
  for (const [key, value] of new URLSearchParams(query)) {
    if (!values.get(key)?.push(value)) values.set(key, [value]);
  }
  return new BuiltMap(values);
}

const GETTERS: Readonly<Record<string, (url: Url) => string>> = {
  getScheme: ({ scheme }) => scheme,
  getHost: ({ host }) => host,
  getHostname: ({ host }) => HOST.exec(host)?.[1]?.replace(/^\[|\]$/g, "") ?? "",
  getPort: ({ host }) => HOST.exec(host)?.[2] ?? "",
  getEscapedPath: ({ path }) =>
    path.replace(/[^-\w.~!$&'()*+,;=:@/%[\]]+/g, (run) =>
      Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&"),
    ),
};

export const urlFunctions: readonly Overload[] = [
  func("url", [STRING], URL_TYPE, parseUrl, { cost: scan, size: maxSizeOf }),
  func("isURL", [STRING], BOOL, succeeds(parseUrl), { cost: scan, estimate: () => 1 }),
  ...Object.entries(GETTERS).map(([name, read]) =>
    method(name, [URL_TYPE], STRING, ({ data }) => read(data), { size: maxSizeOf }),
  ),
  method("getQuery", [URL_TYPE], mapOf(STRING, listOf(STRING)), ({ data }) => queryOf(data), { size: maxSizeOf }),
];
