import { timestamp } from "../../model/clock.ts";
import { findCondition, withCondition } from "../../model/conditions.ts";
import { CertificateSigningRequest } from "../../model/generated/certificates-v1.ts";
import { isOwnSigner, requestOf, signerObjection } from "../../model/signers.ts";
import { type Credential, expiryMs, signRequest, type Validity } from "../../model/x509.ts";
import { remove, step, update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";

const HOUR_MS = 3_600_000;
const LONGEST_LIFE_MS = 365 * 24 * HOUR_MS;
/** A certificate is valid from this long before it is signed, for the sake of slow clocks. */
const BACKDATE_MS = 5 * 60_000;

/** Signs approved requests to the cluster's own signers. Signing draws random numbers, so it is a step. */
export function certificateSigner(authority: Credential): Controller<CertificateSigningRequest, Validity> {
  return {
    name: "certificate-signer",
    resource: CertificateSigningRequest,
    selects: ({ spec, status: { conditions, certificate } = {} }) =>
      isOwnSigner(spec.signerName) &&
      !certificate &&
      !!findCondition(conditions, "Approved") &&
      !findCondition(conditions, "Failed"),

    decide(csr, { nowMs }) {
      const message = signerObjection(csr);
      if (message) {
        const failed = {
          type: "Failed",
          status: "True",
          reason: "SignerValidationFailure",
          message,
          lastUpdateTime: timestamp(nowMs),
        };
        const status = { conditions: withCondition(csr.status?.conditions, failed, nowMs) };
        return { actions: [update(CertificateSigningRequest, { ...csr, status }, "status")] };
      }
      const lifeMs = Math.min((csr.spec.expirationSeconds ?? Infinity) * 1000, LONGEST_LIFE_MS);
      return {
        actions: [
          step({ notBeforeMs: nowMs - BACKDATE_MS, notAfterMs: Math.min(nowMs + lifeMs, expiryMs(authority.cert)) }),
        ],
      };
    },

    async perform(validity, { subject, client }) {
      const pem = signRequest(authority, requestOf(subject), subject.spec.usages ?? [], validity);
      const status = { ...subject.status, certificate: Buffer.from(pem).toString("base64") };
      await client.update(CertificateSigningRequest, { ...subject, status }, { subresource: "status" });
    },
  };
}

/** Scripts know an unanswered request by its empty status, so this wait is no condition. */
export const approvalReporter: Controller<CertificateSigningRequest> = {
  name: "certificate-signer",
  resource: CertificateSigningRequest,
  waitCondition: "ApprovalWaiting",
  leavesStatusAlone: true,
  selects: ({ spec, status }) => isOwnSigner(spec.signerName) && !status?.conditions?.length,
  decide({ metadata }) {
    const message = `Nobody has approved or denied it. To approve it, run: kubectl certificate approve ${metadata.name}`;
    return { wait: { reason: "ApprovalPending", message, on: [] } };
  },
};

/** Deletes a request an hour after it was answered, or a day after it was made. */
export const certificateCleaner: Controller<CertificateSigningRequest> = {
  name: "certificate-cleaner",
  resource: CertificateSigningRequest,
  waitCondition: "ExpiryWaiting",
  decide(csr, { nowMs }) {
    const { conditions, certificate } = csr.status ?? {};
    const answer =
      findCondition(conditions, "Denied") ??
      findCondition(conditions, "Failed") ??
      (certificate ? findCondition(conditions, "Approved") : undefined);
    const dueMs =
      Date.parse(answer?.lastUpdateTime ?? csr.metadata.creationTimestamp) + (answer ? HOUR_MS : 24 * HOUR_MS);
    if (nowMs < dueMs) return { revisitAtMs: dueMs };
    const message = answer ? "The request was answered over an hour ago." : "The request went unanswered for a day.";
    return csr.metadata.deletionTimestamp
      ? {}
      : { actions: [remove(CertificateSigningRequest, csr, { reason: "Expired", message })] };
  },
};
