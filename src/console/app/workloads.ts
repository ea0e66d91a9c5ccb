// What the console needs to know of any kind that runs pods.
import { Pod, type PodTemplateSpec, type Service } from "../../model/generated/core-v1.ts";
import type { LabelSelector } from "../../model/generated/meta-v1.ts";
import { isBeingDeleted, isKind, type KubeObject } from "../../model/object.ts";
import { containerStatusesOf, isPodReady } from "../../model/pod.ts";
import { hasLabels } from "../../model/selectors.ts";

export interface Workload extends KubeObject {
  readonly spec?: {
    readonly replicas?: number;
    readonly selector?: LabelSelector | Record<string, string>;
    readonly template?: PodTemplateSpec;
    readonly jobTemplate?: { readonly spec?: { readonly template?: PodTemplateSpec } };
  };
}

/** A pod is its own. */
export function templateOf(object: KubeObject): PodTemplateSpec | undefined {
  const { spec } = object as Workload;
  return isKind(object, Pod) ? object : (spec?.template ?? spec?.jobTemplate?.spec?.template);
}

export function selects({ spec: { selector = {} } }: Service, object: KubeObject): boolean {
  return Object.keys(selector).length > 0 && hasLabels(selector, templateOf(object)?.metadata?.labels);
}

/** The older kinds have bare labels for a selector. */
export function selectorOf({ spec }: Workload): LabelSelector | undefined {
  const selector = spec?.selector ?? {};
  if (Object.keys(selector).length === 0) return undefined;
  const isBare = Object.values(selector).every((value) => typeof value === "string");
  return isBare ? { matchLabels: selector as Record<string, string> } : selector;
}

/** One word, much as `oc get` has. */
export function podState(pod: Pod): string {
  const { phase = "Pending", reason } = pod.status ?? {};
  if (isBeingDeleted(pod)) return "Terminating";
  if (phase === "Succeeded") return "Completed";
  if (phase === "Failed") return reason ?? phase;
  const waiting = containerStatusesOf(pod).find(({ state }) => state?.waiting)?.state?.waiting;
  return waiting?.reason ?? (phase === "Running" && !isPodReady(pod) ? "NotReady" : phase);
}
