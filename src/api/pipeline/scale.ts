import { Field, invalid } from "../../model/field.ts";
import type { Scale } from "../../model/generated/autoscaling-v1.ts";
import { getOwn, isJsonObject } from "../../model/json.ts";
import { recordScale } from "../../model/managed/index.ts";
import type { KubeObject } from "../../model/object.ts";
import { applyMergePatch } from "../../model/patch/merge.ts";
import { json, type ApiResponse } from "../exchange.ts";
import type { ScaleSubresource } from "../kind.ts";
import { Admission } from "./admit.ts";
import { decode, place, readBody, tidy } from "./body.ts";
import { target, writeOptions, type Operation, type WriteOptions } from "./operation.ts";
import { readPatch } from "./patch.ts";
import { untilWritten } from "./storage.ts";
import { checkVersion, commit, revise } from "./update.ts";

export const SCALE = { resource: { group: "autoscaling", version: "v1", kind: "Scale" } } as const;

type Declared = ScaleSubresource<KubeObject>;

export async function serveScale(operation: Operation, declared: Declared, verb: string): Promise<ApiResponse> {
  if (verb === "get") return json(scaleOf(await target(operation), declared));
  if (verb === "update") {
    const options = writeOptions(operation.request);
    const body = await readBody(operation.request);
    return rescale(operation, declared, options, false, () => decode(operation, SCALE, body));
  }
  const { body, options, applyTo } = await readPatch(operation, SCALE);
  return rescale(operation, declared, options, !applyTo, (current) =>
    decode(operation, SCALE, { ...body, value: applyTo ? applyTo(current) : applyMergePatch(current, body.value) }),
  );
}

function scaleOf(object: KubeObject, declared: Declared): Scale {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata;
  const wanted = declared.replicasPath.reduce<unknown>(
    (value, field) => (isJsonObject(value) ? getOwn(value, field) : undefined),
    object,
  );
  const { replicas, selector } = declared.observe(object);
  return {
    kind: "Scale",
    apiVersion: "autoscaling/v1",
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: wanted ? { replicas: Number(wanted) } : {},
    status: { replicas, selector: selector || undefined },
  };
}

/** Admission sees the Scale. The kind's own rules then see the object that it scales. */
function rescale(
  operation: Operation,
  declared: Declared,
  options: WriteOptions,
  apply: boolean,
  propose: (current: Scale) => KubeObject,
): Promise<ApiResponse> {
  const { kind } = operation;
  const { replicasPath } = declared;
  return untilWritten(async () => {
    const live = await target(operation);
    const old = scaleOf(live, declared);
    const sent = propose(old);
    place(sent, operation);
    checkVersion(operation, sent, live);
    return Admission.around(operation, { type: "UPDATE", old }, async (admission) => {
      const scale = (await admission.mutate(SCALE, sent)) as Scale;
      const change = replicasPath.reduceRight<unknown>(
        (value, field) => ({ [field]: value }),
        scale.spec.replicas ?? 0,
      );
      const next = tidy(kind, applyMergePatch(live, change)).value;
      next.metadata.managedFields = recordScale({ ...options, live, next, replicasPath, apply });

      // A custom kind's own rules refuse a negative number, under the path that its definition gives.
      const at = new Field("spec.replicas");
      if (!kind.schema) at.nonNegative(scale.spec.replicas);
      if (at.errors.length > 0) throw invalid(SCALE.resource, live.metadata.name, at.errors);
      await admission.validate(scale);
      const stored = await commit(operation, await revise(operation, undefined, next, live, admission), live);
      return stored && json(scaleOf(stored, declared));
    });
  });
}
