import { X509Certificate } from "node:crypto";
import { DAY_MS, timestamp } from "../model/clock.ts";
import { addressIn, parseCidr } from "../model/ip.ts";
import { REGISTRY_NAME } from "../model/registry.ts";
import {
  type Credential,
  createAuthority,
  expiryMs,
  generateKey,
  type Identity,
  issueCertificate,
  startMs,
  type Usage,
  type Validity,
} from "../model/x509.ts";
import { generateStoreKey } from "../store/keyring.ts";
import type { ClusterDir } from "./directory.ts";
import { readRecord } from "./files.ts";
import { type ClusterSettings, serverAddress } from "./settings.ts";

const AUTHORITY_DAYS = 100 * 365;
const CERTIFICATE_DAYS = 2 * 365;
/** So a cluster can run for at least this long after any start. */
const RENEW_WITHIN_DAYS = 365;

/** Each is stored under its role's name. A node's role is the node's name. */
export interface Credentials {
  readonly ca: Credential;
  readonly frontProxyCa: Credential;
  readonly serviceAccountKey: string;
  /** Those that encrypt Secrets in SQLite, newest first. An older cluster gets one at its next `up`. */
  readonly storeKeys?: readonly string[];
  readonly issued: Readonly<Record<string, Credential>>;
}

/** Keeps the authorities, the keys and every certificate that has long to live, and issues the rest. */
export function renewed(old: Credentials | undefined, settings: ClusterSettings, nowMs: number): Credentials {
  const validity = (days: number): Validity => ({ notBeforeMs: nowMs - DAY_MS, notAfterMs: nowMs + days * DAY_MS });
  const ca = old?.ca ?? createAuthority("underway-ca", validity(AUTHORITY_DAYS));
  if (startMs(ca.cert) > nowMs) {
    throw new Error(
      `This machine's clock says ${timestamp(nowMs)}, and the cluster's certificates begin at ` +
        `${timestamp(startMs(ca.cert))}; set the clock, and try again.`,
    );
  }
  const frontProxyCa = old?.frontProxyCa ?? createAuthority("underway-front-proxy-ca", validity(AUTHORITY_DAYS));
  const issued = { ...old?.issued };
  const ensure = (role: string, identity: Identity, usages: Usage[], authority = ca): void => {
    const current = issued[role];
    // One that begins in the future was issued while the clock was ahead.
    const lasts =
      current && startMs(current.cert) <= nowMs && expiryMs(current.cert) - nowMs > RENEW_WITHIN_DAYS * DAY_MS;
    if (lasts && names(new X509Certificate(current.cert), identity)) return;
    issued[role] = issueCertificate(authority, identity, usages, validity(CERTIFICATE_DAYS));
  };
  ensure("server", serverIdentity(settings), ["server auth"]);
  ensure("admin", { commonName: "system:admin", organizations: ["system:masters"] }, ["client auth"]);
  ensure("agent-client", { commonName: "system:apiserver", organizations: ["system:masters"] }, ["client auth"]);
  ensure("front-proxy", { commonName: "front-proxy-client" }, ["client auth"], frontProxyCa);
  for (const { name, address } of settings.nodes) {
    const user = { commonName: `system:node:${name}`, organizations: ["system:nodes"] };
    ensure(name, { ...user, dnsNames: [name], ipAddresses: [address] }, ["client auth", "server auth"]);
  }
  const { serviceAccountKey = generateKey(), storeKeys = [generateStoreKey()] } = old ?? {};
  return { ca, frontProxyCa, serviceAccountKey, storeKeys, issued };
}

function names(certificate: X509Certificate, { ipAddresses = [], dnsNames = [] }: Identity): boolean {
  return ipAddresses.every((ip) => certificate.checkIP(ip)) && dnsNames.every((name) => certificate.checkHost(name));
}

/** When `renewed` will next replace a certificate. */
export function nextRenewalMs({ issued }: Credentials): number {
  return Math.min(...Object.values(issued).map(({ cert }) => expiryMs(cert))) - RENEW_WITHIN_DAYS * DAY_MS;
}

function serverIdentity(settings: ClusterSettings): Identity {
  const services = ["kubernetes.default.svc", REGISTRY_NAME].flatMap((name) => [
    name,
    `${name}.${settings.clusterDomain}`,
  ]);
  return {
    commonName: "underway-server",
    dnsNames: ["localhost", "kubernetes", "kubernetes.default", ...services, ...(settings.apiNames ?? [])],
    ipAddresses: ["127.0.0.1", serverAddress(settings), addressIn(parseCidr(settings.serviceCidr), 1)],
  };
}

export function readCredentials(dir: ClusterDir): Credentials {
  const credentials = readRecord<Credentials>(dir.credentials);
  if (!credentials) throw new Error(`${dir.credentials} is missing; restore it from a copy.`);
  return credentials;
}

export function credentialOf({ issued }: Credentials, role: string): Credential {
  const credential = issued[role];
  if (!credential) throw new Error(`No certificate was issued for ${role}; run "underway down", then "underway up".`);
  return credential;
}
