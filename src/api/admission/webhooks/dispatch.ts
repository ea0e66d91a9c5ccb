// The order in which webhooks are called, and what becomes of their patches.
import type {
  MutatingWebhook,
  MutatingWebhookConfiguration,
} from "../../../model/generated/admissionregistration-v1.ts";
import { clone, equal } from "../../../model/json.ts";
import { messageOf } from "../../../model/log.ts";
import { memoized } from "../../../model/memo.ts";
import { parseApiVersion, type KubeObject } from "../../../model/object.ts";
import { applyJsonPatch } from "../../../model/patch/json.ts";
import { internalError } from "../../../model/status.ts";
import type { ApiContext } from "../../context.ts";
import { kindKey } from "../../kind.ts";
import { tidy, type BodyKind } from "../../pipeline/body.ts";
import type { AdmissionRequest } from "../admission.ts";
import { convertObject, matchRequest } from "../matching.ts";
import { ask, type Consent, type Invocation } from "./call.ts";

export type Configurations = readonly MutatingWebhookConfiguration[];

/** By the names of their configurations, and then as listed. */
const webhooksOf = memoized((configurations: Configurations): readonly MutatingWebhook[] =>
  configurations.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1)).flatMap((it) => it.webhooks ?? []),
);

async function invocationOf(
  webhook: MutatingWebhook,
  mutates: boolean,
  request: AdmissionRequest,
  context: ApiContext,
): Promise<Invocation | undefined> {
  const { rules = [], matchPolicy, namespaceSelector, objectSelector } = webhook;
  const as = matchRequest({ resourceRules: rules, matchPolicy, namespaceSelector, objectSelector }, request, context);
  if (as && webhook.matchConditions) {
    const { meetsConditions } = await import("../match-conditions.ts");
    if (!(await meetsConditions(webhook, as, request, context))) return undefined;
  }
  return as && { webhook, as, mutates };
}

/** All are asked at once. Of several refusals, the client gets that of the first in order. */
export async function callValidating(
  configurations: Configurations,
  request: AdmissionRequest,
  context: ApiContext,
): Promise<void> {
  const matches = webhooksOf(configurations).map((webhook) => invocationOf(webhook, false, request, context));
  const invocations = (await Promise.all(matches)).filter((invocation) => invocation !== undefined);
  const outcomes = await Promise.allSettled(invocations.map((invocation) => ask(invocation, request, context)));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}

/** For a request in its second round: the webhooks that may be asked again, each with the object as it left it. */
const secondRounds = new WeakMap<AdmissionRequest, Map<MutatingWebhook, unknown>>();

/**
 * Each sees what those before it made. If any changes the object, all mutating admission runs once more, and a webhook
 * with `reinvocationPolicy: IfNeeded` is then asked again unless the object is as it left it.
 */
export async function callMutating(
  configurations: Configurations,
  request: AdmissionRequest,
  context: ApiContext,
): Promise<void> {
  const earlier = secondRounds.get(request);
  const left = new Map<MutatingWebhook, unknown>();
  for (const webhook of earlier?.keys() ?? webhooksOf(configurations)) {
    if (earlier && equal(earlier.get(webhook), request.object)) continue;
    const invocation = await invocationOf(webhook, true, request, context);
    if (!invocation) continue;
    const consent = await ask(invocation, request, context);
    const object = consent?.patch.length ? await patched(invocation, consent, request, context) : request.object;
    if (!equal(object, request.object)) {
      request.object = object;
      request.needsSecondRound = true;
    }
    if (webhook.reinvocationPolicy === "IfNeeded") left.set(webhook, clone(object));
  }
  secondRounds.set(request, left);
}

/** The object in the request's own version, with defaults for whatever the patch added. */
async function patched(
  { webhook, as }: Invocation,
  { shown, patch }: Consent,
  request: AdmissionRequest,
  context: ApiContext,
): Promise<KubeObject | undefined> {
  const subject = `admission webhook "${webhook.name}"`;
  if (!request.object)
    throw internalError(`${subject} attempted to modify the object, which is not supported for this operation`);
  if (request.operation === "CONNECT") {
    request.warn(`${subject} patched the options of a connection, which has no effect`);
    return request.object;
  }
  const { apiVersion, kind } = shown as KubeObject;
  const served = kind === as.kind ? context.kinds.get(kindKey(as)) : undefined;
  const bodyKind: BodyKind = served ?? { resource: { ...parseApiVersion(apiVersion), kind } };
  let object: KubeObject;
  try {
    object = tidy(bodyKind, { ...(applyJsonPatch(shown, patch) as object), apiVersion, kind }).value;
  } catch (error) {
    throw internalError(`the patch from ${subject} cannot be applied: ${messageOf(error)}`);
  }
  bodyKind.defaults?.(object);
  return convertObject(object, as, request.resource, context);
}
