// One admission webhook: whether it is asked about a request, and what its answer means. The wording is upstream's.
import { randomUUID } from "node:crypto";
import type { MutatingWebhook } from "../../../model/generated/admissionregistration-v1.ts";
import type { Status } from "../../../model/generated/meta-v1.ts";
import { asText, isJsonObject, type JsonObject } from "../../../model/json.ts";
import { messageOf } from "../../../model/log.ts";
import type { Resource } from "../../../model/object.ts";
import { internalError, StatusError } from "../../../model/status.ts";
import type { ApiContext } from "../../context.ts";
import { REVIEW_VERSIONS } from "../../resources/admissionregistration/webhooks.ts";
import { postReview } from "../../webhook-call.ts";
import type { AdmissionRequest } from "../admission.ts";
import { reviewedRequest } from "../review.ts";

/** A webhook whose rules and selectors match a request, by the resource `as`. */
export interface Invocation {
  readonly webhook: MutatingWebhook;
  readonly as: Resource;
  readonly mutates: boolean;
}

/** What a webhook was shown, and the JSON Patch with which it allowed it. */
export interface Consent {
  readonly shown: unknown;
  readonly patch: readonly unknown[];
}

/** Throws the refusal, if the webhook denies the request or fails closed. Resolves to undefined if it fails open. */
export async function ask(
  invocation: Invocation,
  request: AdmissionRequest,
  context: ApiContext,
): Promise<Consent | undefined> {
  const { name, failurePolicy } = invocation.webhook;
  const reviewed = await reviewedRequest(request, invocation.as, context);
  let answer: { response: JsonObject; patch: readonly unknown[] };
  try {
    answer = await exchange(invocation, reviewed, request.signal, context);
  } catch (error) {
    // A client that has gone is no failure of the webhook, and must not get its write past it.
    if (failurePolicy !== "Ignore" || request.signal.aborted)
      throw internalError(`failed calling webhook "${name}": ${messageOf(error)}`);
    context.log.warn("a webhook failed, and its failure policy is Ignore", { webhook: name, error: messageOf(error) });
    request.annotate(`failed-open.webhook.admission.k8s.io/${name}`, messageOf(error));
    return undefined;
  }
  const { allowed, status, warnings, auditAnnotations } = answer.response;
  for (const [key, value] of Object.entries(isJsonObject(auditAnnotations) ? auditAnnotations : {}))
    request.annotate(`${name}/${key}`, asText(value));
  for (const warning of Array.isArray(warnings) ? warnings : []) if (warning) request.warn(asText(warning));
  if (allowed !== true) throw denial(name, isJsonObject(status) ? status : {});
  return { shown: reviewed.object, patch: answer.patch };
}

async function exchange(
  { webhook, mutates }: Invocation,
  reviewed: JsonObject,
  signal: AbortSignal,
  context: ApiContext,
): Promise<{ response: JsonObject; patch: readonly unknown[] }> {
  const version = webhook.admissionReviewVersions.find((offered) => REVIEW_VERSIONS.includes(offered));
  const review = {
    kind: "AdmissionReview",
    apiVersion: `admission.k8s.io/${version}`,
    request: { uid: randomUUID(), ...reviewed },
  };
  const timeoutMs = (webhook.timeoutSeconds ?? 10) * 1000;
  const answer = await postReview(webhook.clientConfig, review, { timeoutMs, signal }, context).catch(
    (error: unknown) => {
      throw new Error(`failed to call webhook: ${messageOf(error)}`, { cause: error });
    },
  );
  const unfit = (problem: string): Error => new Error(`received invalid webhook response: ${problem}`);
  if (!isJsonObject(answer) || !isJsonObject(answer["response"])) throw unfit("webhook response was absent");
  const { response } = answer;
  const problem = version === "v1" && problemOfV1(answer, response, review.request.uid, mutates);
  if (problem) throw unfit(problem);
  return { response, patch: mutates && response["allowed"] === true ? patchOf(response) : [] };
}

function problemOfV1(
  { apiVersion = "", kind = "" }: JsonObject,
  { uid = "", patch, patchType }: JsonObject,
  sentUid: string,
  mutates: boolean,
): string | undefined {
  if (apiVersion !== "admission.k8s.io/v1" || kind !== "AdmissionReview")
    return `expected webhook response of admission.k8s.io/v1, Kind=AdmissionReview, got ${apiVersion}, Kind=${kind}`;
  if (uid !== sentUid) return `expected response.uid="${sentUid}", got ${JSON.stringify(uid)}`;
  if (!mutates)
    return patch || patchType
      ? `validating webhook may not return response.${patch ? "patch" : "patchType"}`
      : undefined;
  if (patch && !patchType) return "webhook returned response.patch but not response.patchType";
  if (patchType && !patch) return "webhook returned response.patchType but not response.patch";
  return patchType && patchType !== "JSONPatch" ? `unsupported patch type ${JSON.stringify(patchType)}` : undefined;
}

function patchOf({ patch }: JsonObject): readonly unknown[] {
  try {
    const operations: unknown = patch ? (JSON.parse(Buffer.from(String(patch), "base64").toString()) ?? []) : [];
    if (Array.isArray(operations)) return operations;
    throw new Error("it is no list of operations");
  } catch (error) {
    throw new Error(`received undecodable patch in webhook response: ${messageOf(error)}`, { cause: error });
  }
}

function denial(name: string, { code = 0, message, reason, details }: Status): StatusError {
  const explanation = message || reason;
  return new StatusError({
    message: `admission webhook "${name}" denied the request${explanation ? `: ${explanation}` : " without explanation"}`,
    reason,
    // The delay becomes a header.
    details: Number.isSafeInteger(details?.retryAfterSeconds ?? 0) ? details : undefined,
    code: Number.isInteger(code) && code >= 400 && code < 600 ? code : 400,
  });
}
