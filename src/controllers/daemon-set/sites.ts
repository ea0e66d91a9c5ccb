// Where a DaemonSet's pods belong, and how a pod is tied to its node. The scheduler places it like any other.
import type { DaemonSet } from "../../model/generated/apps-v1.ts";
import { Node, type Pod, type PodSpec, type Toleration } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import type { Draft } from "../../model/object.ts";
import { requiredNodeTerms, selectsNode } from "../../model/placement.ts";
import { isPodActive } from "../../model/pod.ts";
import type { World } from "../../reconcile/world.ts";
import { by, createdAtMs, groupBy } from "../lists.ts";
import { barringTaints } from "../scheduler/filters/taints.ts";
import { REVISION_LABEL } from "../workloads/history.ts";
import { podFromTemplate } from "../workloads/pods.ts";

/** A node, as one DaemonSet sees it. */
export interface Site {
  readonly name: string;
  /** Whether a pod is to be started here. */
  readonly isWanted: boolean;
  /** Why a pod may not even stay, if so. A `NoSchedule` taint keeps new pods away and lets old ones be. */
  readonly objection?: string;
  /** The most established first. */
  readonly pods: readonly Pod[];
  /** Those of them that have not ended and are not being deleted. */
  readonly active: readonly Pod[];
}

const establishedFirst = by<Pod>(
  (pod) => !pod.spec.nodeName,
  createdAtMs,
  (pod) => pod.metadata.name,
);

export function sitesOf(set: DaemonSet, pods: readonly Pod[], world: World): Site[] {
  const specimen = { apiVersion: "v1", kind: "Pod", metadata: set.metadata, spec: tolerantSpec(set) };
  const podsOn = groupBy(pods.toSorted(establishedFirst), nodeNameOf);
  const site = (name: string, fit: Pick<Site, "isWanted" | "objection">, here: readonly Pod[] = []): Site => ({
    name,
    ...fit,
    pods: here,
    active: here.filter(isPodActive),
  });
  const nodes = new Map(world.list(Node).map((node) => [node.metadata.name, node]));
  const present = [...nodes].map(([name, node]) => site(name, fitOf(specimen, node), podsOn.get(name)));
  // The pods that are bound to a missing node are the pod collector's, which gives the node time to come back.
  const missing = [...podsOn]
    .filter(([name]) => !nodes.has(name))
    .map(([name, here]) =>
      site(
        name,
        { isWanted: false, objection: "it does not exist" },
        here.filter((pod) => !pod.spec.nodeName),
      ),
    );
  return [...present, ...missing].toSorted(by(({ name }) => name));
}

function fitOf(specimen: Pod, node: Node): Pick<Site, "isWanted" | "objection"> {
  const { nodeName = node.metadata.name } = specimen.spec;
  if (nodeName !== node.metadata.name) return { isWanted: false, objection: `the template names node ${nodeName}` };
  if (!selectsNode(specimen, node))
    return { isWanted: false, objection: "it does not match the template's node selector or affinity" };
  const taints = barringTaints(specimen, node);
  const evicting = taints.find(({ effect }) => effect === "NoExecute");
  return { isWanted: taints.length === 0, objection: evicting && `its taint ${evicting.key} is not tolerated` };
}

function nodeNameOf(pod: Pod): string {
  return pod.spec.nodeName ?? requiredNodeTerms(pod)?.[0]?.matchFields?.[0]?.values?.[0] ?? "";
}

/** A daemon stays on a node that is in trouble or is being drained. It may be what puts the node right. */
function tolerantSpec(set: DaemonSet): PodSpec {
  const { spec } = podFromTemplate(set, set.spec.template);
  const tolerating = (effect: Toleration["effect"], ...troubles: string[]): Toleration[] =>
    troubles.map((trouble) => ({ key: `node.kubernetes.io/${trouble}`, operator: "Exists", effect }));
  const added = [
    ...tolerating("NoExecute", "not-ready", "unreachable"),
    ...tolerating("NoSchedule", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
    ...(spec.hostNetwork ? tolerating("NoSchedule", "network-unavailable") : []),
  ];
  const own = (spec.tolerations ?? []).filter(
    ({ key, operator, effect }) => !added.some((each) => equal(each, { key, operator, effect })),
  );
  return { ...spec, tolerations: [...own, ...added] };
}

export function podFor(set: DaemonSet, nodeName: string, hash: string): Draft<Pod> {
  const { metadata } = podFromTemplate(set, set.spec.template);
  const spec = tolerantSpec(set);
  const generation = set.metadata.annotations?.["deprecated.daemonset.template.generation"] ?? "1";
  const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In" as const, values: [nodeName] }] }];
  const nodeAffinity = {
    ...spec.affinity?.nodeAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms },
  };
  return {
    metadata: {
      ...metadata,
      labels: { ...metadata.labels, [REVISION_LABEL]: hash, "pod-template-generation": generation },
    },
    spec: { ...spec, affinity: { ...spec.affinity, nodeAffinity } },
  };
}
