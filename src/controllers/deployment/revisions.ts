// Each version of a Deployment's template is kept as a ReplicaSet. `kubectl rollout` reads these annotations.
import type { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import type { PodTemplateSpec } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { controlledBy, type Draft } from "../../model/object.ts";
import { templateHash } from "../workloads/template-hash.ts";

export const REVISION = "deployment.kubernetes.io/revision";
/** The earlier revisions of a set that was rolled back to. */
const REVISION_HISTORY = "deployment.kubernetes.io/revision-history";
/** The Deployment's replicas when the set was last sized, without and with the surge. */
export const DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas";
export const MAX_REPLICAS = "deployment.kubernetes.io/max-replicas";

const NOT_INHERITED = new Set([
  "kubectl.kubernetes.io/last-applied-configuration",
  REVISION,
  REVISION_HISTORY,
  DESIRED_REPLICAS,
  MAX_REPLICAS,
]);
const TEMPLATE_HASH = "pod-template-hash";
const REVISIONS_REMEMBERED = 200;

export function hasTemplateOf(deployment: Deployment, set: ReplicaSet): boolean {
  return equal(withoutHash(deployment.spec.template), withoutHash(set.spec.template));
}

function withoutHash(template: PodTemplateSpec | undefined): unknown {
  const labels = { ...template?.metadata?.labels, [TEMPLATE_HASH]: undefined };
  return { ...template, metadata: { ...template?.metadata, labels } };
}

export function revisionOf(set: ReplicaSet | undefined): number {
  return Number(set?.metadata.annotations?.[REVISION]) || 0;
}

/** The annotations of the set that has the Deployment's template: the Deployment's own, and the highest revision. */
export function currentAnnotations(
  deployment: Deployment,
  current: ReplicaSet | undefined,
  old: readonly ReplicaSet[],
): Record<string, string> {
  const inherited = Object.entries(deployment.metadata.annotations ?? {}).filter(([key]) => !NOT_INHERITED.has(key));
  const annotations = { ...current?.metadata.annotations, ...Object.fromEntries(inherited) };
  const previous = revisionOf(current);
  const next = Math.max(0, ...old.map(revisionOf)) + 1;
  if (previous >= next) return annotations;
  if (previous === 0) return { ...annotations, [REVISION]: `${next}` };
  const history = [...(annotations[REVISION_HISTORY]?.split(",") ?? []), previous].slice(-REVISIONS_REMEMBERED);
  return { ...annotations, [REVISION]: `${next}`, [REVISION_HISTORY]: history.join(",") };
}

/** The set for a Deployment's template. Its hash label keeps its pods apart from those of the other sets. */
export function draftSet(
  deployment: Deployment,
  replicas: number,
  annotations: Record<string, string>,
): Draft<ReplicaSet> & { metadata: { name: string } } {
  const { template, selector, minReadySeconds } = deployment.spec;
  const hash = templateHash(template, deployment.status?.collisionCount);
  const labels = { ...template.metadata?.labels, [TEMPLATE_HASH]: hash };
  const { namespace, name } = deployment.metadata;
  return {
    metadata: {
      namespace,
      name: `${name.slice(0, 252 - hash.length)}-${hash}`,
      labels,
      annotations,
      ownerReferences: [controlledBy(deployment)],
    },
    spec: {
      replicas,
      minReadySeconds,
      selector: { ...selector, matchLabels: { ...selector?.matchLabels, [TEMPLATE_HASH]: hash } },
      template: { ...template, metadata: { ...template.metadata, labels } },
    },
  };
}
