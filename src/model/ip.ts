// IPv4 arithmetic. Addresses are dotted text at the edges and unsigned integers in between.

export const DEFAULT_ROUTE = "0.0.0.0/0";

export interface Cidr {
  /** The first address of the range. */
  readonly network: number;
  readonly prefixLength: number;
  readonly size: number;
}

export function parseIPv4(text: string): number | undefined {
  const octets = text.split(".");
  if (octets.length !== 4 || !octets.every((octet) => /^(0|[1-9]\d{0,2})$/.test(octet) && Number(octet) < 256))
    return undefined;
  return octets.reduce((address, octet) => address * 256 + Number(octet), 0);
}

export function formatIPv4(address: number): string {
  return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
}

/** Throws if the text is not an IPv4 range such as `10.128.0.0/14`. */
export function parseCidr(text: string): Cidr {
  const range = tryParseCidr(text);
  if (!range) throw new Error(`${JSON.stringify(text)} is not an IPv4 range such as 10.128.0.0/14`);
  return range;
}

export function tryParseCidr(text: string): Cidr | undefined {
  const [, host = "", bits] = /^(.+)\/(\d|[12]\d|3[0-2])$/.exec(text) ?? [];
  const address = parseIPv4(host);
  if (address === undefined) return undefined;
  const size = 2 ** (32 - Number(bits));
  return { network: address - (address % size), prefixLength: Number(bits), size };
}

/** The address that lies `offset` places into a range. */
export function addressIn(range: Cidr, offset: number): string {
  return formatIPv4(range.network + offset);
}

export function cidrContains({ network, size }: Cidr, text: string): boolean {
  const address = parseIPv4(text);
  return address !== undefined && address >= network && address < network + size;
}

/** An IPv6 address as `URL` writes it: in its shortest form, and all in hexadecimal. Throws if it is none. */
export function shortestIPv6(address: string): string {
  return new URL(`http://[${address}]`).hostname.slice(1, -1);
}

/** A URL's host name as sockets and certificates have it: an IPv6 address without its brackets. */
export function unbracketed(host: string): string {
  return host.replace(/^\[(.*)]$/, "$1");
}
