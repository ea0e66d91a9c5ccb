import { CertificateSigningRequest } from "../../model/generated/certificates-v1.ts";
import { equal } from "../../model/json.ts";
import { CLIENT_SIGNER, isOwnSigner, requestOf } from "../../model/signers.ts";
import { MASTERS, nodeNameOf } from "../auth/identities.ts";
import type { ApiContext } from "../context.ts";
import type { AdmissionPlugin, AdmissionRequest } from "./admission.ts";
import { creates, refusal, writes } from "./requests.ts";

/** Approving and signing each take a right to the request's signer, and some identities cannot be asked for. */
export const certificateSigners: AdmissionPlugin = {
  name: "CertificateSigners",
  validate(request, context) {
    if (creates(request, CertificateSigningRequest)) return checkSubject(request.object, request);
    if (!writes(request, CertificateSigningRequest, "approval", "status") || !request.subresource) return;
    const { object, oldObject: old } = request;
    if (request.subresource === "approval") requireSigner("approve", object.spec.signerName, request, context);
    else if (!equal(object.status, old?.status)) requireSigner("sign", object.spec.signerName, request, context);
  },
};

function checkSubject(csr: CertificateSigningRequest, request: AdmissionRequest): void {
  const { signerName } = csr.spec;
  if (!isOwnSigner(signerName)) return;
  const { commonName, organizations } = requestOf(csr);
  // That group passes every check, and a certificate cannot be revoked.
  if (signerName === CLIENT_SIGNER && organizations.includes(MASTERS))
    throw refusal(request, `use of ${CLIENT_SIGNER} signer with ${MASTERS} group is not allowed`);
  if (signerName !== CLIENT_SIGNER && nodeNameOf(request.user) !== undefined && commonName !== request.user.name)
    throw refusal(request, `can only create a node CSR with CN=${request.user.name}`);
}

function requireSigner(verb: string, signerName: string, request: AdmissionRequest, { auth }: ApiContext): void {
  const signers = { verb, group: CertificateSigningRequest.group, version: "*", resource: "signers" };
  const names = [signerName, signerName.replace(/\/.*/, "/*")];
  if (!names.some((name) => auth.authorize(request.user, { ...signers, name }).allowed))
    throw refusal(request, `user not permitted to ${verb} requests with signerName "${signerName}"`);
}
