import { shortDuration } from "../../../model/duration.ts";
import { X509Certificate } from "node:crypto";
import { timestamp } from "../../../model/clock.ts";
import { findCondition } from "../../../model/conditions.ts";
import type { Field } from "../../../model/field.ts";
import {
  CertificateSigningRequest,
  type CertificateSigningRequestCondition as Condition,
  type CertificateSigningRequestStatus as Status,
} from "../../../model/generated/certificates-v1.ts";
import { clone, equal } from "../../../model/json.ts";
import { messageOf } from "../../../model/log.ts";
import { dnsSubdomain, pathSegment } from "../../../model/names.ts";
import { requestOf } from "../../../model/signers.ts";
import { USAGES } from "../../../model/x509.ts";
import type { Kind, PartSubresource } from "../../kind.ts";
import { userInfoOf } from "../../user.ts";
import { NONE } from "../cells.ts";
import { ageColumn } from "../columns.ts";

const VERDICTS = ["Approved", "Denied"];
/** The conditions that can only be true, and stay once they are there. */
const FINAL = [...VERDICTS, "Failed"];

export const certificateSigningRequestKind: Kind<CertificateSigningRequest> = {
  resource: CertificateSigningRequest,
  shortNames: ["csr"],
  nameRule: pathSegment,
  unownedFields: ["spec"],
  prepare(csr, old, { request }) {
    const requester = {
      username: undefined,
      uid: undefined,
      groups: undefined,
      extra: undefined,
      ...userInfoOf(request.user),
    };
    csr.spec = clone(old?.spec ?? { ...csr.spec, ...requester });
  },
  validate(csr, at, old) {
    if (!old) validateSpec(csr, at.child("spec"));
  },
  fields: { "spec.signerName": ({ spec }) => spec.signerName },
  columns: [
    ageColumn,
    { name: "SignerName", cell: ({ spec }) => spec.signerName },
    { name: "Requestor", cell: ({ spec }) => spec.username },
    {
      name: "RequestedDuration",
      cell: ({ spec }) => (spec.expirationSeconds ? shortDuration(spec.expirationSeconds * 1000) : NONE),
    },
    { name: "Condition", cell: ({ status }) => summary(status) },
  ],
  subresources: {
    approval: part("approver"),
    status: part("signer"),
  },
};

/** An approver writes only conditions, and a signer everything but the verdict. */
function part(writer: "approver" | "signer"): PartSubresource<CertificateSigningRequest> {
  return {
    type: "part",
    merge({ metadata, status = {} }, old, { context }) {
      const now = timestamp(context.clock.nowMs());
      const { conditions = [] } = status;
      const certificate = writer === "signer" ? status.certificate : old.status?.certificate;
      const stamped = conditions.map((condition): Condition => {
        const before = findCondition(old.status?.conditions, condition.type);
        const since = before?.status === condition.status ? before.lastTransitionTime : undefined;
        return {
          ...condition,
          lastUpdateTime: condition.lastUpdateTime ?? now,
          lastTransitionTime: condition.lastTransitionTime ?? since ?? now,
        };
      });
      return {
        ...old,
        metadata,
        status: { conditions: stamped.length > 0 ? stamped : undefined, certificate },
      };
    },
    validate({ status = {} }, at, { status: old = {} }) {
      validateStatus(status, old, at.child("status"));
      for (const type of writer === "signer" ? VERDICTS : []) {
        const [sent, stored] = [status, old].map(({ conditions }) => findCondition(conditions, type));
        if (sent && !equal(sent, stored))
          at.child("status", "conditions").forbidden(
            `updates may not ${stored ? "modify" : "add"} a condition of type "${type}"`,
          );
      }
    },
  };
}

function validateSpec(csr: CertificateSigningRequest, at: Field): void {
  const { request, usages, signerName, expirationSeconds } = csr.spec;
  try {
    requestOf(csr);
  } catch (error) {
    at.child("request").invalid(request, messageOf(error));
  }
  if (!usages) at.child("usages").required();
  at.child("usages").each(usages, (usage, field, index) => {
    field.oneOf(usage, USAGES);
    if (usages?.indexOf(usage) !== index) field.duplicate(usage);
  });
  if (!signerName) at.child("signerName").required();
  else at.child("signerName").check(signerName, signerNameProblems);
  if (expirationSeconds !== undefined && expirationSeconds < 600)
    at.child("expirationSeconds").invalid(
      expirationSeconds,
      "may not specify a duration less than 600 seconds (10 minutes)",
    );
}

function signerNameProblems(name: string): string[] {
  if (name === "kubernetes.io/legacy-unknown") return ["the legacy signerName is not allowed via this API version"];
  const [domain = "", path, ...rest] = name.split("/");
  if (path === undefined || rest.length > 0 || !domain.includes("."))
    return ["must be a fully qualified domain and path of the form 'example.com/signer-name'"];
  if (name.length > 571) return ["must be no more than 571 characters"];
  return [domain, ...path.split(".")].flatMap(dnsSubdomain);
}

function validateStatus({ conditions = [], certificate }: Status, old: Status, at: Field): void {
  at.child("conditions").each(conditions, ({ type, status }, field, index) => {
    const earlier = conditions.slice(0, index).map((condition) => condition.type);
    if (!type) field.child("type").required();
    if (!status) field.child("status").required();
    else field.child("status").oneOf(status, FINAL.includes(type) ? ["True"] : ["False", "True", "Unknown"]);
    if (earlier.includes(type)) field.child("type").duplicate(type);
    else if (VERDICTS.includes(type) && VERDICTS.some((verdict) => earlier.includes(verdict)))
      field.child("type").invalid(type, "Approved and Denied conditions are mutually exclusive");
  });
  for (const type of FINAL) {
    if (findCondition(old.conditions, type) && !findCondition(conditions, type))
      at.child("conditions").forbidden(`updates may not remove a condition of type "${type}"`);
  }
  if (certificate === old.certificate) return;
  if (old.certificate) at.child("certificate").forbidden("updates may not modify existing certificate content");
  else if (certificate) at.child("certificate").check("<certificate data>", () => chainProblems(certificate));
}

function chainProblems(base64: string): string[] {
  const blocks =
    Buffer.from(base64, "base64")
      .toString()
      .match(/-----BEGIN [^-]+-----[^-]*-----END [^-]+-----/g) ?? [];
  try {
    for (const block of blocks) void new X509Certificate(block);
    return blocks.length > 0 ? [] : ["must contain at least one CERTIFICATE PEM block"];
  } catch {
    return ["only valid CERTIFICATE PEM blocks are allowed"];
  }
}

function summary({ conditions, certificate }: Status = {}): string {
  const verdict = VERDICTS.find((type) => findCondition(conditions, type)) ?? "Pending";
  return [verdict, findCondition(conditions, "Failed") && "Failed", certificate && "Issued"].filter(Boolean).join(",");
}
