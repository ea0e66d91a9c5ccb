// Keeping a certificate in a Secret. A new key is random, as a generated name is; whether one is due is a pure decision.
import { X509Certificate } from "node:crypto";
import { DAY_MS } from "../../model/clock.ts";
import { Secret } from "../../model/generated/core-v1.ts";
import type { ObjectMeta } from "../../model/generated/meta-v1.ts";
import type { KubeObject } from "../../model/object.ts";
import { keyPairProblem, materialIn } from "../../model/route-tls.ts";
import { type Credential, expiryMs, issueCertificate, type Validity } from "../../model/x509.ts";
import { create, update } from "../../reconcile/actions.ts";
import type { Action, Decision } from "../../reconcile/controller.ts";

export { DAY_MS };

const CERTIFICATE_DAYS = 2 * 365;
const RENEW_WITHIN_DAYS = 365;

export function validFor(days: number, nowMs: number): Validity {
  return { notBeforeMs: nowMs - DAY_MS, notAfterMs: nowMs + days * DAY_MS };
}

/** Undefined unless the Secret holds a certificate and its key. */
export function credentialIn(secret: Secret | undefined): Credential | undefined {
  const { certificate = "", key = "" } = materialIn(secret);
  return keyPairProblem({ certificate, key }) ? undefined : { cert: certificate, key };
}

export function storeCredential(metadata: ObjectMeta, { cert, key }: Credential, old: Secret | undefined): Action {
  const data = { "tls.crt": Buffer.from(cert).toString("base64"), "tls.key": Buffer.from(key).toString("base64") };
  if (!old) return create(Secret, { metadata, type: "kubernetes.io/tls", data });
  const annotations = { ...old.metadata.annotations, ...metadata.annotations };
  return update(Secret, { ...old, metadata: { ...old.metadata, ...metadata, annotations }, data });
}

export interface Order {
  readonly authority: Credential;
  readonly dnsNames: readonly string[];
  readonly metadata: ObjectMeta;
  /** What the Secret holds is to be replaced, however good it is. */
  readonly isStale?: boolean;
}

/** Issues a certificate, unless the Secret has one that the authority signed for these names and that has long to live. */
export function keepIssued(
  { authority, dnsNames, metadata, isStale }: Order,
  secret: Secret | undefined,
  nowMs: number,
): Pick<Decision<KubeObject>, "actions" | "revisitAtMs"> {
  const current = credentialIn(secret);
  if (current && !isStale) {
    const leaf = new X509Certificate(current.cert);
    const revisitAtMs = expiryMs(current.cert) - RENEW_WITHIN_DAYS * DAY_MS;
    const hasNames = leaf.subjectAltName === dnsNames.map((name) => `DNS:${name}`).join(", ");
    if (hasNames && revisitAtMs > nowMs && leaf.verify(new X509Certificate(authority.cert).publicKey))
      return { revisitAtMs };
  }
  const identity = { commonName: (dnsNames[0] ?? "").slice(0, 64), dnsNames };
  const { cert, key } = issueCertificate(authority, identity, ["server auth"], validFor(CERTIFICATE_DAYS, nowMs));
  return { actions: [storeCredential(metadata, { cert: cert + authority.cert, key }, secret)] };
}
