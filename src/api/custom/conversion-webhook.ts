import { randomUUID } from "node:crypto";
import { Field } from "../../model/field.ts";
import type { WebhookConversion } from "../../model/generated/apiextensions-v1.ts";
import { isJsonObject, valueAt } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { normalize } from "../../model/normalize.ts";
import type { KubeObject, Metadata } from "../../model/object.ts";
import { OBJECT_META } from "../../model/schema.ts";
import { statusError } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import { validateAnnotations, validateLabels } from "../resources/metadata.ts";
import { postReview } from "../webhook-call.ts";

const TIMEOUT_MS = 30_000;

/** Has a webhook convert objects to another version, in one call. Any failure is a 500 that names the webhook and the cause. */
export async function convertByWebhook(
  { clientConfig = {}, conversionReviewVersions }: WebhookConversion,
  objects: readonly KubeObject[],
  desiredAPIVersion: string,
  context: ApiContext,
): Promise<KubeObject[]> {
  const version = conversionReviewVersions.find((it) => it === "v1" || it === "v1beta1");
  const request = { uid: randomUUID(), desiredAPIVersion, objects };
  const review = { kind: "ConversionReview", apiVersion: `apiextensions.k8s.io/${version}`, request };
  try {
    const answer = await postReview(clientConfig, review, { timeoutMs: TIMEOUT_MS, signal: context.signal }, context);
    if (version === "v1") {
      expectField(answer, "apiVersion", review.apiVersion, "the answer");
      expectField(answer, "kind", review.kind, "the answer");
      expectField(answer, "response.uid", request.uid, "the answer");
    }
    const converted = convertedObjectsOf(valueAt(answer, ["response"]));
    if (converted.length !== objects.length)
      throw new Error(`returned ${converted.length} objects, expected ${objects.length}`);
    return objects.map((original, index) => accept(converted[index], original, desiredAPIVersion));
  } catch (error) {
    const subject = `${objects[0]?.apiVersion}, Kind=${objects[0]?.kind}`;
    throw statusError("InternalError", `conversion webhook for ${subject} failed: ${messageOf(error)}`);
  }
}

function convertedObjectsOf(response: unknown): unknown[] {
  if (!isJsonObject(response)) throw new Error("no response provided");
  const { result, convertedObjects } = response;
  const message = valueAt(result, ["message"]);
  if (message && valueAt(result, ["status"]) !== "Success") throw new Error(String(message));
  expectField(response, "result.status", "Success", "the response");
  return Array.isArray(convertedObjects) ? convertedObjects : [];
}

function expectField(holder: unknown, path: string, wanted: string | undefined, subject: string): void {
  const found = valueAt(holder, path.split(".")) || undefined;
  if (found !== wanted)
    throw new Error(`${subject} has ${path} ${JSON.stringify(found)}, not ${JSON.stringify(wanted)}`);
}

/** Of an object's metadata, a webhook can change only the labels and annotations. */
function accept(converted: unknown, original: KubeObject, apiVersion: string): KubeObject {
  const subject = `the converted ${original.metadata.name}`;
  expectField(converted, "apiVersion", apiVersion, subject);
  expectField(converted, "kind", original.kind, subject);
  for (const field of ["name", "namespace", "uid"] as const)
    expectField(converted, `metadata.${field}`, original.metadata[field], subject);

  const { labels, annotations } = normalize(valueAt(converted, ["metadata"]), OBJECT_META).value as Metadata;
  const at = new Field("metadata");
  validateLabels(labels, at.child("labels"));
  validateAnnotations(annotations, at.child("annotations"));
  const [problem] = at.errors;
  if (problem) throw new Error(`${subject} is invalid: ${problem.field}: ${problem.message}`);
  return { ...(converted as KubeObject), metadata: { ...original.metadata, labels, annotations } };
}
