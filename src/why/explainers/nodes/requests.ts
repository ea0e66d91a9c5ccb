// Nodes' requests for certificates that nobody approves.
import { CertificateSigningRequest } from "../../../model/generated/certificates-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { NODE_CLIENT_SIGNER, NODE_SERVING_SIGNER } from "../../../model/signers.ts";
import type { Index } from "../../../model/table.ts";
import { parseCertificateRequest } from "../../../model/x509.ts";
import { citeField } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Explainer } from "../../trouble.ts";
import { ageMs, count, msOf, someOf, WILL_NOT_HELP } from "../../wording.ts";

const APPROVING_MS = 30_000;

/** A node whose certificate has expired asks under a bootstrap identity, so only the request itself names it. */
function nodeOf({ spec }: CertificateSigningRequest): string | undefined {
  const named = (user: string | undefined): string | undefined => /^system:node:(.+)/.exec(user ?? "")?.[1];
  try {
    return named(spec.username) ?? named(parseCertificateRequest(atob(spec.request)).commonName);
  } catch {
    return undefined;
  }
}

const bySignerAndNode: Index<CertificateSigningRequest> = (csr) => [`${csr.spec.signerName} ${nodeOf(csr)}`];

/** Only a node's newest request counts: it has given up the others. */
function pendingOf(signer: string, node: string, snapshot: Snapshot): CertificateSigningRequest[] {
  return snapshot
    .lookup(CertificateSigningRequest, bySignerAndNode, `${signer} ${node}`)
    .toSorted((a, b) => (msOf(b.metadata.creationTimestamp) ?? 0) - (msOf(a.metadata.creationTimestamp) ?? 0))
    .slice(0, 1)
    .filter(({ status }) => !status?.conditions?.length && !status?.certificate)
    .filter(({ metadata }) => ageMs(metadata.creationTimestamp, snapshot) > APPROVING_MS);
}

export function explainPendingRequests(
  nodes: readonly string[],
  snapshot: Snapshot,
  signer: string = NODE_CLIENT_SIGNER,
): Cause | undefined {
  const pending = nodes.flatMap((node) => pendingOf(signer, node, snapshot));
  const [first] = pending;
  if (!first) return undefined;
  const names = pending.map(({ metadata }) => metadata.name);
  const need = signer === NODE_CLIENT_SIGNER ? "talk to the API server" : "serve logs, exec and metrics";
  const others = pending.length > 1 ? `, as do the requests of ${count(pending.length - 1, "other node")}` : "";
  return {
    about: referenceTo(first),
    reason: "NodeRequestPending",
    says: `awaits approval${others}: ${someOf(pending.map((csr) => nodeOf(csr) ?? ""))} must have a new certificate to ${need}`,
    evidence: [
      citeField(first, "spec.username", first.spec.username),
      citeField(first, "status.conditions", undefined),
    ],
    sinceMs: msOf(first.metadata.creationTimestamp),
    waiting: WILL_NOT_HELP,
    fixes: [
      {
        summary: "Check that your own machines asked, and approve",
        command: shell`kubectl certificate approve ${names}`,
        risk: "low",
        caution: "whoever asked can then act as that node",
      },
    ],
    shared: signer,
  };
}

export const nodeRequestExplainer: Explainer<CertificateSigningRequest> = {
  kind: CertificateSigningRequest,
  explain(csr, { snapshot }) {
    const { signerName } = csr.spec;
    const node = [NODE_CLIENT_SIGNER, NODE_SERVING_SIGNER].includes(signerName) ? nodeOf(csr) : undefined;
    if (!node || !pendingOf(signerName, node, snapshot).includes(csr)) return undefined;
    return explainPendingRequests([node], snapshot, signerName);
  },
};
