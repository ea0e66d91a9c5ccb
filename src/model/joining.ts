// What a machine that joins and the server that admits it agree on.
import { createHash, createPublicKey, X509Certificate } from "node:crypto";

/** On a Node: the `keyId` of the one machine that may be it. */
export const NODE_IDENTITY = "underway.dev/identity";
/** On a Node and on a signing request: which machine that is, for people. */
export const MACHINE = "underway.dev/machine";

export const BOOTSTRAPPERS = "system:bootstrappers";
/** Nodes whose certificates have expired, and that still have their keys. They may only ask for new ones. */
export const RETURNING_NODES = "underway:returning-nodes";
export const BOOTSTRAP_TOKEN_TYPE = "bootstrap.kubernetes.io/token";
export const BOOTSTRAP_TOKEN = /^([a-z0-9]{6})\.([a-z0-9]{16})$/;

/** The ConfigMap from which nodes learn the `ClusterFacts`. */
export const CLUSTER_FACTS = { namespace: "kube-public", name: "underway-cluster" };

export function bootstrapSecretKey(id: string): { namespace: string; name: string } {
  return { namespace: "kube-system", name: `bootstrap-token-${id}` };
}

/** The only host that a node's serving certificate names. With any real name or address it could pose as a server. */
export function servingName(node: string): string {
  return `${node}.node.underway.invalid`;
}

/** The SHA-256 of a public key in DER. */
export function keyId(publicKey: Buffer): string {
  return createHash("sha256").update(publicKey).digest("hex");
}

export function keyIdOfKey(privateKey: string): string {
  return keyId(createPublicKey(privateKey).export({ type: "spki", format: "der" }));
}

export function keyIdOfCertificate(cert: string | Buffer): string {
  return keyId(new X509Certificate(cert).publicKey.export({ type: "spki", format: "der" }));
}
