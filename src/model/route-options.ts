// The annotations that tune a Route. The router obeys what is read here, and the API warns of the rest.
import { BlockList, isIP } from "node:net";
import type { Route } from "./generated/openshift-route-v1.ts";

const BALANCES = ["random", "roundrobin", "leastconn", "source"] as const;
export type Balance = (typeof BALANCES)[number];

export interface RouteOptions {
  readonly balance?: Balance;
  readonly timeoutMs: number;
  readonly tunnelTimeoutMs: number;
  readonly rewriteTarget?: string;
  readonly hsts?: string;
  readonly allowlist?: BlockList;
  readonly forwarded: "append" | "replace" | "never" | "if-none";
  readonly hasCookie: boolean;
  readonly cookieName?: string;
  readonly sameSite: "Lax" | "Strict" | "None";
}

const HAPROXY = "haproxy.router.openshift.io/";
const ROUTER = "router.openshift.io/";
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;
const UNIT_MS: Readonly<Record<string, number>> = { us: 0.001, ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** How to read a value, and what to say of one that cannot be read. */
type Reader<V> = readonly [parse: (text: string) => V | undefined, expected: string];

const oneOf = <V extends string>(...choices: V[]): Reader<V> => [
  (text) => choices.find((choice) => choice === text),
  `one of ${choices.join(", ")}`,
];

const matching = (pattern: RegExp, expected: string): Reader<string> => [
  (text) => (pattern.test(text) ? text : undefined),
  expected,
];

const duration: Reader<number> = [
  (text) => {
    const [, count, unit = "ms"] = /^([1-9]\d*)(us|ms|s|m|h|d)?$/.exec(text) ?? [];
    return count ? Math.min(Math.ceil(Number(count) * (UNIT_MS[unit] ?? 1)), LONGEST_TIMEOUT_MS) : undefined;
  },
  "a duration such as 90s",
];

const HSTS = matching(/^(?=.*max-age=)( *(max-age="?\d+"?|includeSubDomains|preload) *(;|$))+$/i, "like max-age=3600");

/** An entry that cannot be read admits nobody: a typing error must not open the Route to all. */
function allowlistOf(text: string, complain: (entry: string) => void): BlockList {
  const list = new BlockList();
  for (const entry of text.split(/\s+/)) {
    const [, address = "", bits] = /^([^/]*)(?:\/(\d{1,3}))?$/.exec(entry) ?? [];
    const [family, most] = isIP(address) === 6 ? (["ipv6", 128] as const) : (["ipv4", 32] as const);
    if (isIP(address) && Number(bits ?? most) <= most) list.addSubnet(address, Number(bits ?? most), family);
    else complain(entry);
  }
  return list;
}

export function optionsOf({ metadata: { annotations = {} } }: Route): { options: RouteOptions; warnings: string[] } {
  const unread = new Set(Object.keys(annotations).filter((name) => /^(haproxy\.)?router\.openshift\.io\//.test(name)));
  const warnings: string[] = [];
  const warn = (name: string, text: string): void => void warnings.push(`metadata.annotations[${name}]: ${text}`);
  const read = <V>(name: string, [parse, expected]: Reader<V>): V | undefined => {
    if (!unread.delete(name)) return undefined;
    const value = parse(annotations[name]?.trim() ?? "");
    if (value === undefined) warn(name, `has no effect, since it is not ${expected}`);
    return value;
  };
  const allowlist = (name: string): BlockList | undefined => {
    const complain = (entry: string): void =>
      warn(name, `${JSON.stringify(entry)} is no address or range, and admits nobody; separate entries with spaces`);
    return read(name, [(text) => (text ? allowlistOf(text, complain) : undefined), "a list of addresses and ranges"]);
  };
  const noCookie = read(`${HAPROXY}disable_cookies`, matching(/^(true|false)$/i, "true or false"));
  const options: RouteOptions = {
    balance: read(`${HAPROXY}balance`, oneOf(...BALANCES)),
    timeoutMs: read(`${HAPROXY}timeout`, duration) ?? 30_000,
    tunnelTimeoutMs: read(`${HAPROXY}timeout-tunnel`, duration) ?? 3_600_000,
    rewriteTarget: read(`${HAPROXY}rewrite-target`, matching(/^\/[!-~]*$/, "a path")),
    hsts: read(`${HAPROXY}hsts_header`, HSTS),
    allowlist: allowlist(`${HAPROXY}ip_allowlist`) ?? allowlist(`${HAPROXY}ip_whitelist`),
    forwarded: read(`${HAPROXY}set-forwarded-headers`, oneOf("append", "replace", "never", "if-none")) ?? "append",
    hasCookie: noCookie?.toLowerCase() !== "true",
    cookieName: read(`${ROUTER}cookie_name`, matching(/^[\w.-]+$/, "a cookie's name")),
    sameSite: read(`${ROUTER}cookie-same-site`, oneOf("Lax", "Strict", "None")) ?? "None",
  };
  for (const name of unread) warn(name, "has no effect on Underway's router");
  return { options, warnings };
}

/** One piece of a value in `spec.httpHeaders`: text, or a sample such as `%[req.hdr(host),lower]`. */
export type HeaderPiece =
  | string
  | { readonly header?: string; readonly converters: readonly string[]; readonly isQuoted: boolean };

/** Undefined if the value is not well formed. A sample without a header is the client's certificate, which is empty. */
export function parseHeaderValue(value: string, side: "req" | "res"): HeaderPiece[] | undefined {
  const sample = String.raw`%(?:\{([-+,QXE]+)\})?\[(?:${side}\.hdr\(([\w-]+)\)|ssl_c_der)((?:,(?:lower|base64))*)\]`;
  const matches = [...value.matchAll(new RegExp(`%%|[ -$&-~]+|${sample}`, "gy"))];
  if (matches.map(([text]) => text).join("") !== value) return undefined;
  return matches.map(([text, flags = "", header, converters]) =>
    converters === undefined
      ? text.replace("%%", "%")
      : { header: header?.toLowerCase(), converters: converters.split(",").slice(1), isQuoted: flags.includes("+Q") },
  );
}
