import { isIPv6 } from "node:net";
import { formatIPv4, parseIPv4, shortestIPv6 } from "../../ip.ts";
import { fail } from "../errors.ts";
import { BOOL, INT, STRING, type Type } from "../types.ts";
import { Box } from "../values.ts";
import { func, method, scan, SCANS, succeeds, type Overload, type Traits } from "./overload.ts";

/** A single address is the range whose prefix is the whole of it. */
interface Range {
  readonly address: bigint;
  readonly bits: 32 | 128;
  readonly prefixLength: number;
}

const IP: Type<Box<Range>> = { name: "net.IP", maxSize: 1 };
const CIDR: Type<Box<Range>> = { name: "net.CIDR", maxSize: 1 };

function parseAddress(text: string): Range {
  const ipv4 = parseIPv4(text);
  if (ipv4 !== undefined) return { address: BigInt(ipv4), bits: 32, prefixLength: 32 };
  if (!isIPv6(text)) fail(`IP Address "${text}" parse error during conversion from string`);
  if (text.includes("%")) fail(`IP address "${text}" with zone value is not allowed`);
  const [head = [], tail = []] = shortestIPv6(text)
    .split("::")
    .map((half) => (half ? half.split(":") : []));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill("0"), ...tail];
  const address = BigInt(`0x${groups.map((group) => group.padStart(4, "0")).join("")}`);
  if (address >> 32n === 0xffffn) fail(`IPv4-mapped IPv6 address "${text}" is not allowed`);
  return { address, bits: 128, prefixLength: 128 };
}

function parseRange(text: string): Range {
  const [, address, length] = /^([^/]*)\/(0|[1-9]\d*)$/.exec(text) ?? [];
  const range = address && parseAddress(address);
  if (range && Number(length) <= range.bits) return { ...range, prefixLength: Number(length) };
  return fail(`network address parse error during conversion from string: "${text}"`);
}

function formatAddress({ address, bits }: Range): string {
  if (bits === 32) return formatIPv4(Number(address));
  return shortestIPv6(
    address
      .toString(16)
      .padStart(32, "0")
      .replace(/.{4}(?!$)/g, "$&:"),
  );
}

function masked(range: Range): Range {
  const hostBits = BigInt(range.bits - range.prefixLength);
  return { ...range, address: (range.address >> hostBits) << hostBits };
}

function contains(outer: Range, inner: Range): boolean {
  if (outer.bits !== inner.bits || outer.prefixLength > inner.prefixLength) return false;
  return (outer.address ^ inner.address) >> BigInt(outer.bits - outer.prefixLength) === 0n;
}

function within(ip: Range, ...ranges: string[]): boolean {
  return ranges.some((range) => contains(parseRange(range), ip));
}

const CLASSES: Readonly<Record<string, (ip: Range) => boolean>> = {
  isUnspecified: ({ address }) => address === 0n,
  isLoopback: (ip) => within(ip, "127.0.0.0/8", "::1/128"),
  isLinkLocalUnicast: (ip) => within(ip, "169.254.0.0/16", "fe80::/10"),
  isLinkLocalMulticast: (ip) => within(ip, "224.0.0.0/24") || ((ip.address >> 112n) & 0xff0fn) === 0xff02n,
  isGlobalUnicast: (ip) =>
    ip.address !== 0n &&
    !within(ip, "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255/32") &&
    !within(ip, "::1/128", "fe80::/10", "ff00::/8"),
};

const CONTAINS: Traits = { cost: (_, other) => 4 + scan(other) };
const WRITES: Traits = { size: () => 43 };

export const networkFunctions: readonly Overload[] = [
  func("ip", [STRING], IP, (text) => new Box(IP, parseAddress(text)), SCANS),
  func("isIP", [STRING], BOOL, succeeds(parseAddress), SCANS),
  func("ip.isCanonical", [STRING], BOOL, (text) => formatAddress(parseAddress(text)) === text, {
    cost: (text) => scan(text * 2),
  }),
  func("string", [IP], STRING, ({ data }) => formatAddress(data), WRITES),
  method("family", [IP], INT, ({ data }) => (data.bits === 32 ? 4n : 6n)),
  ...Object.entries(CLASSES).map(([name, test]) => method(name, [IP], BOOL, ({ data }) => test(data))),

  func("cidr", [STRING], CIDR, (text) => new Box(CIDR, parseRange(text)), SCANS),
  func("isCIDR", [STRING], BOOL, succeeds(parseRange), SCANS),
  func("string", [CIDR], STRING, ({ data }) => `${formatAddress(data)}/${data.prefixLength}`, WRITES),
  method("ip", [CIDR], IP, ({ data }) => new Box(IP, { ...data, prefixLength: data.bits })),
  method("masked", [CIDR], CIDR, ({ data }) => new Box(CIDR, masked(data))),
  method("prefixLength", [CIDR], INT, ({ data }) => BigInt(data.prefixLength)),
  method("containsIP", [CIDR, IP], BOOL, (range, ip) => contains(range.data, ip.data), CONTAINS),
  method("containsIP", [CIDR, STRING], BOOL, ({ data }, text) => contains(data, parseAddress(text)), CONTAINS),
  method("containsCIDR", [CIDR, CIDR], BOOL, (outer, inner) => contains(outer.data, inner.data), CONTAINS),
  method("containsCIDR", [CIDR, STRING], BOOL, ({ data }, text) => contains(data, parseRange(text)), CONTAINS),
];
