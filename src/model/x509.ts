// Issues X.509 certificates and reads certificate requests. Keys and certificates are PEM. Our own keys are P-256.
import {
  constants,
  createHash,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  sign,
  verify,
  X509Certificate,
} from "node:crypto";
import {
  childrenOf,
  decode,
  type Element,
  encode,
  expectTag,
  fromPem,
  isOid,
  oid,
  sequence,
  Tag,
  time,
  toPem,
} from "./der.ts";
import { parseIPv4, shortestIPv6 } from "./ip.ts";

export interface Credential {
  readonly cert: string;
  readonly key: string;
}

export interface Validity {
  readonly notBeforeMs: number;
  readonly notAfterMs: number;
}

export interface Identity {
  /** Kubernetes reads the user from the common name, and the groups from the organizations. */
  readonly commonName: string;
  readonly organizations?: readonly string[];
  readonly dnsNames?: readonly string[];
  readonly ipAddresses?: readonly string[];
}

/** A request whose signature was verified. */
export interface CertificateRequest extends Required<Identity> {
  readonly emailAddresses: readonly string[];
  readonly uris: readonly string[];
  /** The parts that pass into the certificate as they came. */
  readonly encoded: Holder;
}

interface Holder {
  readonly subject: Buffer;
  readonly publicKey: Buffer;
  readonly altNames: readonly Buffer[];
}

const OID = {
  commonName: "2.5.4.3",
  organization: "2.5.4.10",
  subjectKeyId: "2.5.29.14",
  keyUsage: "2.5.29.15",
  altNames: "2.5.29.17",
  basicConstraints: "2.5.29.19",
  authorityKeyId: "2.5.29.35",
  extendedKeyUsage: "2.5.29.37",
  requestedExtensions: "1.2.840.113549.1.9.14",
  ecdsaWithSha256: "1.2.840.10045.4.3.2",
  rsaPss: "1.2.840.113549.1.1.10",
};

const ALT_NAME = { email: 0x81, dns: 0x82, uri: 0x86, ip: 0x87 };

// Usages have the names that a CertificateSigningRequest gives them.
const KEY_USAGE_BITS = {
  signing: 0,
  "digital signature": 0,
  "content commitment": 1,
  "key encipherment": 2,
  "data encipherment": 3,
  "key agreement": 4,
  "cert sign": 5,
  "crl sign": 6,
  "encipher only": 7,
  "decipher only": 8,
};

const PURPOSES = {
  any: "2.5.29.37.0",
  "server auth": "1.3.6.1.5.5.7.3.1",
  "client auth": "1.3.6.1.5.5.7.3.2",
  "code signing": "1.3.6.1.5.5.7.3.3",
  "email protection": "1.3.6.1.5.5.7.3.4",
  "s/mime": "1.3.6.1.5.5.7.3.4",
  "ipsec end system": "1.3.6.1.5.5.7.3.5",
  "ipsec tunnel": "1.3.6.1.5.5.7.3.6",
  "ipsec user": "1.3.6.1.5.5.7.3.7",
  timestamping: "1.3.6.1.5.5.7.3.8",
  "ocsp signing": "1.3.6.1.5.5.7.3.9",
  "microsoft sgc": "1.3.6.1.4.1.311.10.3.3",
  "netscape sgc": "2.16.840.1.113730.4.1",
};

export type Usage = keyof typeof KEY_USAGE_BITS | keyof typeof PURPOSES;

export const USAGES: readonly string[] = Object.keys({ ...KEY_USAGE_BITS, ...PURPOSES }).toSorted();

export function generateKey(): string {
  return generateKeyPairSync("ec", {
    namedCurve: "P-256",
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  }).privateKey;
}

export function createAuthority(commonName: string, validity: Validity): Credential {
  const key = generateKey();
  const holder = holderOf({ commonName }, key);
  const issuer = { ...holder, key };
  return { key, cert: certify(issuer, holder, ["digital signature", "cert sign"], validity, true) };
}

/** Makes a key and its certificate. */
export function issueCertificate(
  authority: Credential,
  identity: Identity,
  usages: readonly Usage[],
  validity: Validity,
): Credential {
  const key = generateKey();
  return { key, cert: certify(issuerOf(authority), holderOf(identity, key), ["signing", ...usages], validity, false) };
}

/** The certificate has the request's subject, key and alternative names, and is never a CA, whatever was asked. */
export function signRequest(
  authority: Credential,
  request: CertificateRequest,
  usages: readonly Usage[],
  validity: Validity,
): string {
  return certify(issuerOf(authority), request.encoded, usages, validity, false);
}

/** A PKCS #10 request, signed by the key. */
export function createRequest(identity: Identity, key: string): string {
  const { subject, publicKey, altNames } = holderOf(identity, key);
  const names = sequence(sequence(oid(OID.altNames), encode(Tag.octetString, sequence(...altNames))));
  const attributes = altNames.length > 0 ? [sequence(oid(OID.requestedExtensions), encode(Tag.set, names))] : [];
  const signed = sequence(encode(Tag.integer, Buffer.of(0)), subject, publicKey, encode(Tag.explicit, ...attributes));
  const signature = encode(Tag.bitString, Buffer.of(0), sign("sha256", signed, key));
  return toPem("CERTIFICATE REQUEST", sequence(signed, sequence(oid(OID.ecdsaWithSha256)), signature));
}

export function startMs(cert: string): number {
  return Date.parse(new X509Certificate(cert).validFrom);
}

export function expiryMs(cert: string): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

/** Throws, naming the fault, unless the text is a PKCS #10 request that was signed by its own key. */
export function parseCertificateRequest(pem: string): CertificateRequest {
  const block = fromPem(pem);
  if (block?.label !== "CERTIFICATE REQUEST") throw new Error("PEM block type must be CERTIFICATE REQUEST");
  const [info, algorithm, signature] = childrenOf(decode(block.bytes)[0]);
  const [, subject, keyInfo, attributes] = childrenOf(info);
  const publicKey = expectTag(keyInfo, Tag.sequence).whole;
  verifySignature(
    expectTag(info, Tag.sequence).whole,
    algorithm,
    expectTag(signature, Tag.bitString).body.subarray(1),
    createPublicKey({ key: publicKey, format: "der", type: "spki" }),
  );
  const altNames = requestedAltNames(attributes);
  const named = (tag: number): Buffer[] => altNames.filter((name) => name.tag === tag).map((name) => name.body);
  return {
    commonName: subjectValues(subject, OID.commonName).at(-1) ?? "",
    organizations: subjectValues(subject, OID.organization),
    dnsNames: named(ALT_NAME.dns).map(String),
    emailAddresses: named(ALT_NAME.email).map(String),
    uris: named(ALT_NAME.uri).map(String),
    ipAddresses: named(ALT_NAME.ip).map(formatAddress),
    encoded: { subject: expectTag(subject, Tag.sequence).whole, publicKey, altNames: altNames.map((n) => n.whole) },
  };
}

const SIGNATURE_HASHES: readonly (readonly [oid: string, hash: string | null])[] = [
  [OID.ecdsaWithSha256, "sha256"],
  ["1.2.840.10045.4.3.3", "sha384"],
  ["1.2.840.10045.4.3.4", "sha512"],
  ["1.2.840.113549.1.1.5", "sha1"],
  ["1.2.840.113549.1.1.11", "sha256"],
  ["1.2.840.113549.1.1.12", "sha384"],
  ["1.2.840.113549.1.1.13", "sha512"],
  ["1.3.101.112", null], // Ed25519 does its own hashing.
];

function verifySignature(signed: Buffer, algorithm: Element | undefined, signature: Buffer, key: KeyObject): void {
  const [id] = childrenOf(algorithm);
  const known = SIGNATURE_HASHES.find(([dotted]) => isOid(id, dotted));
  if (!known && !isOid(id, OID.rsaPss)) throw new Error("the request's signature algorithm is not supported");
  const valid = known
    ? verify(known[1], signed, key, signature)
    : ["sha256", "sha384", "sha512"].some((hash) =>
        verify(hash, signed, { key, padding: constants.RSA_PKCS1_PSS_PADDING }, signature),
      );
  if (!valid) throw new Error("the request's signature does not match its key");
}

function subjectValues(subject: Element | undefined, type: string): string[] {
  return childrenOf(subject)
    .flatMap((set) => childrenOf(set, Tag.set))
    .map((pair) => childrenOf(pair))
    .flatMap(([id, value]) => (value && isOid(id, type) ? [textOf(value)] : []));
}

/** Throws on bytes that another reader of the certificate could take for a different name. */
function textOf({ tag, body }: Element): string {
  if (tag === Tag.bmpString) return Buffer.from(body).swap16().toString("utf16le");
  if (tag === Tag.utf8String) return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(body);
  // Numeric, printable, T.61 and IA5 strings have one byte a character.
  if ([0x12, 0x13, 0x14, 0x16].includes(tag)) return body.toString("latin1");
  throw new Error("the request's subject has a string type that is not supported");
}

function requestedAltNames(attributes: Element | undefined): Element[] {
  const valuesOf = (pairs: Element[], type: string): (Element | undefined)[] =>
    pairs.map((pair) => childrenOf(pair)).flatMap((fields) => (isOid(fields[0], type) ? [fields.at(-1)] : []));
  const extensions = valuesOf(attributes ? childrenOf(attributes, Tag.explicit) : [], OID.requestedExtensions)
    .flatMap((set) => childrenOf(set, Tag.set))
    .flatMap((list) => childrenOf(list));
  return valuesOf(extensions, OID.altNames)
    .flatMap((value) => childrenOf(childrenOf(value, Tag.octetString)[0]))
    .filter((name) => Object.values(ALT_NAME).includes(name.tag));
}

function formatAddress(bytes: Buffer): string {
  if (bytes.length === 4) return bytes.join(".");
  if (bytes.length !== 16) throw new Error(`the request has an IP address of ${bytes.length} bytes`);
  const groups = bytes.toString("hex").replaceAll(/.{4}(?!$)/g, "$&:");
  return shortestIPv6(groups);
}

function holderOf({ commonName, organizations = [], dnsNames = [], ipAddresses = [] }: Identity, key: string): Holder {
  const part = (type: string, value: string): Buffer =>
    encode(Tag.set, sequence(oid(type), encode(Tag.utf8String, Buffer.from(value))));
  const address = (text: string): Buffer => {
    if (parseIPv4(text) === undefined) throw new Error(`${JSON.stringify(text)} is not an IPv4 address`);
    return encode(ALT_NAME.ip, Buffer.from(text.split(".").map(Number)));
  };
  return {
    subject: sequence(...organizations.map((name) => part(OID.organization, name)), part(OID.commonName, commonName)),
    publicKey: createPublicKey(key).export({ type: "spki", format: "der" }),
    altNames: [...dnsNames.map((name) => encode(ALT_NAME.dns, Buffer.from(name))), ...ipAddresses.map(address)],
  };
}

type Issuer = Pick<Holder, "subject" | "publicKey"> & { readonly key: string };

function issuerOf({ cert, key }: Credential): Issuer {
  const [signed] = childrenOf(decode(new X509Certificate(cert).raw)[0]);
  const [subject, publicKey] = childrenOf(signed).slice(5);
  return { key, subject: expectTag(subject, Tag.sequence).whole, publicKey: expectTag(publicKey, Tag.sequence).whole };
}

function certify(issuer: Issuer, holder: Holder, usages: readonly Usage[], validity: Validity, isCa: boolean): string {
  const algorithm = sequence(oid(OID.ecdsaWithSha256));
  const signed = sequence(
    encode(Tag.explicit, encode(Tag.integer, Buffer.of(2))),
    // The first byte keeps the serial number positive and of full length.
    encode(Tag.integer, Buffer.of(1), randomBytes(16)),
    algorithm,
    issuer.subject,
    sequence(time(validity.notBeforeMs), time(validity.notAfterMs)),
    holder.subject,
    holder.publicKey,
    encode(Tag.explicit + 3, sequence(...extensionsOf(issuer, holder, usages, isCa))),
  );
  const signature = encode(Tag.bitString, Buffer.of(0), sign("sha256", signed, issuer.key));
  return toPem("CERTIFICATE", sequence(signed, algorithm, signature));
}

function extensionsOf(issuer: Issuer, holder: Holder, usages: readonly Usage[], isCa: boolean): Buffer[] {
  const yes = encode(Tag.boolean, Buffer.of(0xff));
  const extension = (type: string, critical: boolean, value: Buffer): Buffer =>
    sequence(oid(type), ...(critical ? [yes] : []), encode(Tag.octetString, value));
  const keyId = (publicKey: Buffer): Buffer => createHash("sha256").update(publicKey).digest().subarray(0, 20);
  const chosen = <V>(table: Record<string, V>): V[] => [...new Set(usages.flatMap((usage) => table[usage] ?? []))];
  const bits = chosen(KEY_USAGE_BITS);
  const purposes = chosen(PURPOSES).map(oid);
  const hasNoSubject = holder.subject.equals(sequence());
  return [
    extension(OID.basicConstraints, true, isCa ? sequence(yes) : sequence()),
    extension(OID.subjectKeyId, false, encode(Tag.octetString, keyId(holder.publicKey))),
    extension(OID.authorityKeyId, false, sequence(encode(Tag.implicit, keyId(issuer.publicKey)))),
    ...(bits.length > 0 ? [extension(OID.keyUsage, true, bitString(bits))] : []),
    ...(purposes.length > 0 ? [extension(OID.extendedKeyUsage, false, sequence(...purposes))] : []),
    ...(holder.altNames.length > 0 ? [extension(OID.altNames, hasNoSubject, sequence(...holder.altNames))] : []),
  ];
}

function bitString(bits: readonly number[]): Buffer {
  const last = Math.max(...bits);
  const value = bits.reduce((sum, bit) => sum | (0x8000 >> bit), 0);
  return encode(Tag.bitString, Buffer.of(7 - (last % 8)), Buffer.of(value >> 8, value).subarray(0, last < 8 ? 1 : 2));
}
