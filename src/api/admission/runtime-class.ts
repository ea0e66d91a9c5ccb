import { Pod, type PodSpec } from "../../model/generated/core-v1.ts";
import { RuntimeClass } from "../../model/generated/node-v1.ts";
import { clone, equal, getOwn } from "../../model/json.ts";
import type { ResourceList } from "../../model/pod.ts";
import { compareQuantities } from "../../model/quantity.ts";
import type { ApiContext } from "../context.ts";
import type { AdmissionPlugin, AdmissionRequest } from "./admission.ts";
import { creates, refusal } from "./requests.ts";

/** Gives a pod its RuntimeClass's overhead, node selector and tolerations. A pod cannot choose its own overhead. */
export const runtimeClass: AdmissionPlugin = {
  name: "RuntimeClass",

  mutate(request, context) {
    if (!creates(request, Pod) || !request.object.spec) return;
    const { spec } = request.object;
    const { overhead, scheduling: { nodeSelector, tolerations = [] } = {} } = classOf(spec, request, context) ?? {};
    if (overhead?.podFixed) spec.overhead ??= clone(overhead.podFixed);
    for (const [key, value] of Object.entries(nodeSelector ?? {})) {
      const own = getOwn(spec.nodeSelector, key) ?? value;
      if (own !== value)
        throw refusal(
          request,
          `conflict: runtimeClass.scheduling.nodeSelector[${key}] = ${value}; pod.spec.nodeSelector[${key}] = ${own}`,
        );
    }
    if (nodeSelector) spec.nodeSelector = { ...spec.nodeSelector, ...nodeSelector };
    for (const toleration of tolerations) {
      if (!spec.tolerations?.some((own) => equal(own, toleration))) (spec.tolerations ??= []).push(clone(toleration));
    }
  },

  validate(request, context) {
    if (!creates(request, Pod) || !request.object.spec) return;
    const { spec } = request.object;
    const fixed = classOf(spec, request, context)?.overhead?.podFixed;
    if (!fixed && spec.overhead)
      throw refusal(request, "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead");
    if (!sameAmounts(fixed, spec.overhead))
      throw refusal(request, "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead");
  },
};

function classOf(
  { runtimeClassName: name }: PodSpec,
  request: AdmissionRequest,
  context: ApiContext,
): RuntimeClass | undefined {
  if (!name) return undefined;
  const found = context.table(RuntimeClass).get(name);
  if (!found) throw refusal(request, `pod rejected: RuntimeClass "${name}" not found`);
  return found;
}

function sameAmounts(a: ResourceList = {}, b: ResourceList = {}): boolean {
  return Object.keys({ ...a, ...b }).every((name) => compareQuantities(getOwn(a, name), getOwn(b, name)) === 0);
}
