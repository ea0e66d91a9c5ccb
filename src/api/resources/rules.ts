// The small rules that the kinds' validation is made of.
import { isIPv6 } from "node:net";
import type { Field } from "../../model/field.ts";
import { shortestIPv6 } from "../../model/ip.ts";
import { dnsSubdomain, qualifiedKey } from "../../model/names.ts";

/** Returns what is wrong with a value: nothing, if it is valid. */
export type Rule<V> = (value: V) => readonly string[];

export const INT32_MAX = 2 ** 31 - 1;
export const PROTOCOLS = ["SCTP", "TCP", "UDP"];

export function must<V>(holds: (value: V) => boolean, problem: string): Rule<V> {
  return (value) => (holds(value) ? [] : [problem]);
}

/** The value may not be absent, empty or zero. */
export function required<V>(at: Field, value: V | undefined, rule?: Rule<V>): void {
  if (!value || (Array.isArray(value) && value.length === 0)) at.required();
  else if (rule) at.check(value, rule);
}

/** Like `required`, for the fields where upstream reports an empty value as invalid too. */
export function requiredAndValid(at: Field, value: string, rule: Rule<string>): void {
  required(at, value);
  at.check(value, rule);
}

/** Checks the value unless it is absent. */
export function optional<V>(at: Field, value: V | undefined, rule: Rule<V>): void {
  if (value !== undefined) at.check(value, rule);
}

export function requiredFields<T>(at: Field, object: T, ...names: (keyof T & string)[]): void {
  for (const name of names) required(at.child(name), object[name]);
}

export function requiredChoice(at: Field, value: string | undefined, supported: readonly string[]): void {
  if (value) at.oneOf(value, supported);
  else at.required();
}

export function nonNegativeFields<K extends string>(
  at: Field,
  object: Partial<Record<NoInfer<K>, number>> | undefined,
  ...names: K[]
): void {
  for (const name of names) at.child(name).nonNegative(object?.[name]);
}

/** Visits the items of a list, unless there are too many. */
export function eachUpTo<T>(
  most: number,
  items: readonly T[] | undefined,
  at: Field,
  visit: (item: T, at: Field) => void,
): void {
  if (items && items.length > most) at.tooMany(items.length, most);
  else at.each(items, (item, field) => visit(item, field));
}

/** Which of the named fields are set, in the order of the names. */
export function setFields<T, K extends keyof T>(object: T | undefined, names: readonly K[]): K[] {
  return names.filter((name) => object?.[name] !== undefined);
}

/** Checks a union, of which one member must be set. Returns the first that is. */
export function oneMemberOf<T, K extends keyof T & string>(
  at: Field,
  union: T,
  members: readonly K[],
  noun: string,
): K | undefined {
  const [first, ...extra] = setFields(union, members);
  if (!first) at.required(`must specify a ${noun}`);
  for (const member of extra) at.child(member).forbidden(`may not specify more than 1 ${noun}`);
  return first;
}

/** Returns a check that reports a value the second time that it is given. */
export function uniqueness(taken: Iterable<string> = []): (at: Field, value: string | number | object) => void {
  const seen = new Set([...taken].map((value) => JSON.stringify(value)));
  return (at, value) => {
    const key = JSON.stringify(value);
    if (seen.has(key)) at.duplicate(value);
    seen.add(key);
  };
}

/** Whether the checks found nothing wrong. */
export function passes(at: Field, checks: () => void): boolean {
  const before = at.errors.length;
  checks();
  return at.errors.length === before;
}

export function between(min: number, max: number): Rule<number> {
  return must((value) => value >= min && value <= max, `must be between ${min} and ${max}, inclusive`);
}

export const positive = must<number>((value) => value > 0, "must be greater than 0");

export const trimmed = must<string>((text) => text === text.trim(), "must not have leading or trailing whitespace");

export const withoutBacksteps = must<string>((path) => !path.split("/").includes(".."), "must not contain '..'");

export const relativePath: Rule<string> = (path) => [
  ...(path.startsWith("/") ? ["must be a relative path"] : []),
  ...withoutBacksteps(path),
];

/** A domain name, which may end with a dot. */
export const domainName: Rule<string> = (name) => dnsSubdomain(name.replace(/\.$/, ""));

/** A name such as `example.com/thing`, whose domain is not optional. */
export const domainPrefixed: Rule<string> = (name) =>
  name.includes("/") ? qualifiedKey(name) : ['must be a domain-prefixed path (such as "acme.io/foo")'];

/** Like upstream, this takes IPv4 octets with leading zeros, and reads them as decimal. */
export function ipFamilyOf(address: string): "IPv4" | "IPv6" | undefined {
  if (/^\d+(\.\d+){3}$/.test(address)) return address.split(".").every((octet) => +octet < 256) ? "IPv4" : undefined;
  return isIPv6(address) && !address.includes("%") ? "IPv6" : undefined;
}

export const ipAddress = must<string>(
  (address) => ipFamilyOf(address) !== undefined,
  "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)",
);

export const cidr = must<string>((range) => {
  const [, address = "", bits] = /^(.+)\/(\d+)$/.exec(range) ?? [];
  const family = ipFamilyOf(address);
  return family !== undefined && Number(bits) <= (family === "IPv4" ? 32 : 128);
}, "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)");

const SPECIAL_ADDRESSES: readonly (readonly [RegExp, string])[] = [
  [/^(0\.0\.0\.0|[0:]+)$/, "may not be unspecified"],
  [/^(127\.|[0:]+:0*1$)/, "may not be in the loopback range (127.0.0.0/8, ::1/128)"],
  [/^(169\.254\.|fe[89ab][\da-f]:)/, "may not be in the link-local range (169.254.0.0/16, fe80::/10)"],
  [/^(224\.0\.0\.|ff[\da-f]2:)/, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)"],
];

/** An address to which a Service may send traffic: none that would reach the node itself or its link. */
export const routableAddress: Rule<string> = (address) => {
  const family = ipFamilyOf(address);
  if (!family) return ipAddress(address);
  const plain = family === "IPv4" ? address.split(".").map(Number).join(".") : plainIPv6(address);
  return SPECIAL_ADDRESSES.filter(([pattern]) => pattern.test(plain)).map(([, problem]) => problem);
};

/** The shortest form of an IPv6 address, or the IPv4 address that it maps. */
function plainIPv6(address: string): string {
  const shortest = shortestIPv6(address);
  const mapped = /^::ffff:([\da-f]+):([\da-f]+)$/.exec(shortest)?.slice(1);
  if (!mapped) return shortest;
  return mapped.flatMap((half) => [parseInt(half, 16) >> 8, parseInt(half, 16) & 255]).join(".");
}

export const countOrPercent: Rule<number | string> = (value) => {
  if (typeof value === "number") return value < 0 ? ["must be greater than or equal to 0"] : [];
  return /^\d+%$/.test(value) ? [] : ["a valid percent string must be a number followed by '%'"];
};

export const countOrShare: Rule<number | string> = (value) =>
  /^\d+%$/.test(String(value)) && amountOf(value) > 100 ? ["must not be greater than 100%"] : countOrPercent(value);

/** The number in a count or a percentage. */
export function amountOf(value: number | string | undefined): number {
  return Number(String(value ?? 0).replace(/%$/, "")) || 0;
}
