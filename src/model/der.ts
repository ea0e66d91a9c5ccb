// The little of ASN.1 DER that certificates need. An X.509 library costs more to load than a cluster's start can spare.

export const Tag = {
  boolean: 0x01,
  integer: 0x02,
  bitString: 0x03,
  octetString: 0x04,
  oid: 0x06,
  utf8String: 0x0c,
  utcTime: 0x17,
  generalizedTime: 0x18,
  bmpString: 0x1e,
  sequence: 0x30,
  set: 0x31,
  /** Add the field's number to these two. */
  implicit: 0x80,
  explicit: 0xa0,
} as const;

export function encode(tag: number, ...parts: readonly Uint8Array[]): Buffer {
  const body = Buffer.concat(parts);
  if (body.length < 0x80) return Buffer.concat([Buffer.of(tag, body.length), body]);
  const length: number[] = [];
  for (let left = body.length; left > 0; left >>>= 8) length.unshift(left & 0xff);
  return Buffer.concat([Buffer.of(tag, 0x80 | length.length, ...length), body]);
}

export function sequence(...parts: readonly Uint8Array[]): Buffer {
  return encode(Tag.sequence, ...parts);
}

export function oid(dotted: string): Buffer {
  const [first = 0, second = 0, ...rest] = dotted.split(".").map(Number);
  const bytes = [first * 40 + second, ...rest].flatMap((arc) => {
    const digits = [arc & 0x7f];
    for (let left = arc >>> 7; left > 0; left >>>= 7) digits.unshift(0x80 | (left & 0x7f));
    return digits;
  });
  return encode(Tag.oid, Buffer.from(bytes));
}

/** RFC 5280 asks for a two-digit year until 2049, and four digits after. */
export function time(ms: number): Buffer {
  const date = new Date(ms);
  const digits = `${date.toISOString().slice(0, 19).replaceAll(/\D/g, "")}Z`;
  return date.getUTCFullYear() < 2050
    ? encode(Tag.utcTime, Buffer.from(digits.slice(2)))
    : encode(Tag.generalizedTime, Buffer.from(digits));
}

export interface Element {
  readonly tag: number;
  readonly body: Buffer;
  /** The tag, the length and the body, as they were read. */
  readonly whole: Buffer;
}

/** The elements that follow one another in `bytes`. Throws unless they fill it exactly. */
export function decode(bytes: Buffer): Element[] {
  const elements: Element[] = [];
  for (let at = 0; at < bytes.length;) {
    const first = bytes[at + 1] ?? 0x80;
    const lengthBytes = first < 0x80 ? 0 : first - 0x80;
    const start = at + 2 + lengthBytes;
    if (first === 0x80 || lengthBytes > 4 || start > bytes.length) throw new Error("asn1: malformed length");
    const end = start + (lengthBytes ? bytes.readUIntBE(at + 2, lengthBytes) : first);
    if (end > bytes.length) throw new Error("asn1: data truncated");
    elements.push({ tag: bytes.readUInt8(at), body: bytes.subarray(start, end), whole: bytes.subarray(at, end) });
    at = end;
  }
  return elements;
}

/** Throws if the element is missing or has another tag. */
export function expectTag(element: Element | undefined, tag: number): Element {
  if (element?.tag !== tag) throw new Error("asn1: unexpected structure");
  return element;
}

export function childrenOf(element: Element | undefined, tag: number = Tag.sequence): Element[] {
  return decode(expectTag(element, tag).body);
}

export function isOid(element: Element | undefined, dotted: string): boolean {
  return element?.whole.equals(oid(dotted)) ?? false;
}

export function toPem(label: string, bytes: Buffer): string {
  return `-----BEGIN ${label}-----\n${bytes.toString("base64").replaceAll(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}

/** The first PEM block of a text, if it has one. */
export function fromPem(text: string): { label: string; bytes: Buffer } | undefined {
  const [, label, base64] = /^-----BEGIN ([A-Z0-9 ]+)-----\r?\n([A-Za-z0-9+/=\s]*)-----END \1-----/m.exec(text) ?? [];
  return label === undefined ? undefined : { label, bytes: Buffer.from(base64 ?? "", "base64") };
}
