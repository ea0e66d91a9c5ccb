// The certificate signers that the cluster's own CA stands behind, and what each of them will sign.
import type { CertificateSigningRequest } from "./generated/certificates-v1.ts";
import { type CertificateRequest, parseCertificateRequest } from "./x509.ts";

export const CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client";
export const NODE_CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client-kubelet";
export const NODE_SERVING_SIGNER = "kubernetes.io/kubelet-serving";

/** Throws, naming the fault, if the object holds no valid request. */
export function requestOf({ spec }: CertificateSigningRequest): CertificateRequest {
  return parseCertificateRequest(Buffer.from(spec.request ?? "", "base64").toString());
}

export function isOwnSigner(signerName: string): boolean {
  return [CLIENT_SIGNER, NODE_CLIENT_SIGNER, NODE_SERVING_SIGNER].includes(signerName);
}

/** Why one of the cluster's signers will not sign a request, even an approved one. */
export function signerObjection(csr: CertificateSigningRequest): string | undefined {
  const { signerName, usages = [] } = csr.spec;
  const purpose = signerName === NODE_SERVING_SIGNER ? "server auth" : "client auth";
  const stray = usages.find((usage) => ![purpose, "digital signature", "key encipherment"].includes(usage));
  if (stray) return `invalid usage for this signer: ${stray}`;
  if (!usages.includes(purpose)) return `missing required usage: ${purpose}`;
  if (signerName === CLIENT_SIGNER) return undefined;

  const { commonName, organizations, dnsNames, ipAddresses, emailAddresses, uris } = requestOf(csr);
  if (!usages.includes("digital signature")) return "missing required usage: digital signature";
  if (organizations.length !== 1 || organizations[0] !== "system:nodes")
    return "subject organization is not system:nodes";
  if (!commonName.startsWith("system:node:")) return "subject common name does not begin with system:node:";
  if (emailAddresses.length + uris.length > 0) return "email and URI subjectAltNames are not allowed";
  const hasHosts = dnsNames.length + ipAddresses.length > 0;
  if (signerName === NODE_SERVING_SIGNER) return hasHosts ? undefined : "DNS or IP subjectAltName is required";
  return hasHosts ? "DNS and IP subjectAltNames are not allowed" : undefined;
}
