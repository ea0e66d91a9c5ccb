// Checks the certificates and keys that a Route brings.
import { createPrivateKey, X509Certificate } from "node:crypto";
import type { Secret } from "./generated/core-v1.ts";
import type { TLSConfig } from "./generated/openshift-route-v1.ts";

export interface KeyMaterial {
  readonly certificate?: string;
  readonly key?: string;
}

export function materialIn(secret: Secret | undefined): KeyMaterial {
  const text = (name: string): string => Buffer.from(secret?.data?.[name] ?? "", "base64").toString();
  return { certificate: text("tls.crt"), key: text("tls.key") };
}

/** Undefined unless the text has certificates, all well formed. */
function certificatesIn(pem: string): X509Certificate[] | undefined {
  try {
    const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g);
    return blocks?.map((block) => new X509Certificate(block));
  } catch {
    return undefined;
  }
}

/** Why the router could not present this. No message quotes the key. */
export function keyPairProblem({ certificate, key }: KeyMaterial): string | undefined {
  if (!certificate) return "there is a key and no certificate";
  const [leaf] = certificatesIn(certificate) ?? [];
  if (!leaf) return "the certificate is not well-formed PEM";
  try {
    // The key may follow the certificate in one text.
    const matches = leaf.checkPrivateKey(createPrivateKey(key || certificate));
    return matches ? undefined : "the key is not that of the first certificate";
  } catch {
    return "the key is missing, encrypted, or not well-formed PEM";
  }
}

export function tlsProblems(tls: TLSConfig | undefined): string[] {
  const pair = tls?.certificate || tls?.key ? keyPairProblem(tls) : undefined;
  const authorities = (["caCertificate", "destinationCACertificate"] as const)
    .filter((field) => tls?.[field] && !certificatesIn(tls[field]))
    .map((field) => `spec.tls.${field}: it is not well-formed PEM`);
  return [...(pair ? [`spec.tls: ${pair}`] : []), ...authorities];
}
