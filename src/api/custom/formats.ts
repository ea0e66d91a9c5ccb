// The string formats that Kubernetes checks. It takes any other format as a mere annotation.
import { cidr, ipFamilyOf } from "../resources/rules.ts";

type Check = (text: string) => boolean;

function matching(pattern: RegExp): Check {
  return (text) => pattern.test(text);
}

function uuid(version: string, variant: string): Check {
  const pattern = `^[\\da-f]{8}-?[\\da-f]{4}-?${version}[\\da-f]{3}-?${variant}[\\da-f]{3}-?[\\da-f]{12}$`;
  return (text) => new RegExp(pattern, "i").test(text);
}

function isDate(text: string): boolean {
  return /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).getUTCDate() === Number(text.slice(-2));
}

function isDateTime(text: string): boolean {
  const [date = "", time = ""] = text.toLowerCase().split("t");
  return isDate(date) && /^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)$/.test(time);
}

/** Go's `1h30m`, or any text with a whole number and a unit in it, such as `3 days`. */
function isDuration(text: string): boolean {
  const unit = /^(([nuµm]?s|[mhdw]|hr|wk)$|nano|micro|milli|sec|min|hour|day|week)/i;
  return /^[+-]?0$/.test(text) || [...text.matchAll(/\d\.?\s*([a-zµ]+)/gi)].some(([, word = ""]) => unit.test(word));
}

function isHostname(text: string): boolean {
  // Upstream allows a name without dots one hyphen, and only as its second character.
  if (!text.includes(".")) return /^[\p{L}\p{S}\d]-?[\p{L}\p{S}\d]{0,62}$/u.test(text);
  const isLabel = matching(/^[\p{L}\p{S}\d]([\p{L}\p{S}\d-]{0,61}[\p{L}\p{S}\d])?$/u);
  return text.length <= 255 && text.split(".").every(isLabel) && /\.\p{L}{2,}$/u.test(text);
}

function isEmail(text: string): boolean {
  const address = text.endsWith(">") ? text.slice(text.lastIndexOf("<") + 1, -1) : text.trim();
  const isAtom = matching(/^[^\s()<>[\]:;@\\,".]+$/);
  const [local = "", domain = "", ...rest] = address.replace(/^"[^"]+"@/, "quoted@").split("@");
  return rest.length === 0 && [...local.split("."), ...domain.split(".")].every(isAtom);
}

function isUri(text: string): boolean {
  if (/\p{Cc}|^[^?]*%(?![\da-f]{2})/iu.test(text)) return false;
  return text.startsWith("/") || text === "*" || /^[a-z][a-z\d+.-]*:(?!\/\/[^/?]* )/i.test(text);
}

/** Whether the digits, each multiplied by its weight, add up to a multiple of `modulus`. */
function checksum(pattern: RegExp, modulus: number, weigh: (digit: number, fromEnd: number) => number): Check {
  return (text) => {
    const digits = text.replace(/[\s-]/g, "");
    if (!pattern.test(digits)) return false;
    const terms = [...digits].toReversed().map((digit, index) => weigh(digit === "X" ? 10 : Number(digit), index));
    return terms.reduce((sum, term) => sum + term) % modulus === 0;
  };
}

const isIsbn10 = checksum(/^\d{9}[\dX]$/, 11, (digit, fromEnd) => digit * (fromEnd + 1));
const isIsbn13 = checksum(/^\d{13}$/, 10, (digit, fromEnd) => digit * (fromEnd % 2 ? 3 : 1));
const isCardNumber = checksum(/^[1-6]\d{12,15}$/, 10, (digit, fromEnd) =>
  fromEnd % 2 ? digit * 2 - (digit > 4 ? 9 : 0) : digit,
);

/** By name, without hyphens: `date-time` and `datetime` are one format. */
const FORMATS: ReadonlyMap<string, Check> = new Map<string, Check>([
  ["bsonobjectid", matching(/^[\da-f]{24}$/i)],
  ["byte", (text) => text.length % 4 === 0 && /^[A-Za-z\d+/]+={0,2}$/.test(text)],
  ["cidr", (text) => cidr(text).length === 0],
  ["creditcard", isCardNumber],
  ["date", isDate],
  ["datetime", isDateTime],
  ["duration", isDuration],
  ["email", isEmail],
  ["hexcolor", matching(/^#?([\da-f]{3}){1,2}$/i)],
  ["hostname", isHostname],
  ["ipv4", (text) => ipFamilyOf(text) !== undefined && text.includes(".")],
  ["ipv6", (text) => ipFamilyOf(text) === "IPv6"],
  ["isbn", (text) => isIsbn10(text) || isIsbn13(text)],
  ["isbn10", isIsbn10],
  ["isbn13", isIsbn13],
  [
    "mac",
    matching(
      /^([\da-f]{2}([:-])([\da-f]{2}\2){4}(([\da-f]{2}\2){2}(([\da-f]{2}\2){12})?)?[\da-f]{2}|[\da-f]{4}(\.[\da-f]{4}){2}(\.[\da-f]{4}((\.[\da-f]{4}){6})?)?)$/i,
    ),
  ],
  ["password", () => true],
  ["rgbcolor", matching(/^rgb\((\s*(1?\d?\d|2[0-4]\d|25[0-5])\s*(,(?!\))|(?=\)))){3}\)$/)],
  ["ssn", matching(/^\d{3}[- ]\d\d[- ]\d{4}$/)],
  ["uri", isUri],
  ["uuid", uuid("[\\da-f]", "[\\da-f]")],
  ["uuid3", uuid("3", "[\\da-f]")],
  ["uuid4", uuid("4", "[89ab]")],
  ["uuid5", uuid("5", "[89ab]")],
]);

/** The check of a string format, if Kubernetes knows it. */
export function stringFormat(format: string | undefined): Check | undefined {
  return format ? FORMATS.get(format.replaceAll("-", "")) : undefined;
}
