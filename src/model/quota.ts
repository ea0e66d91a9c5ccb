// What an object costs under a ResourceQuota. Admission and the quota controller count by these same rules.
import {
  PersistentVolumeClaim,
  Pod,
  type PodSpec,
  type ResourceQuotaSpec,
  type ScopedResourceSelectorRequirement,
  Service,
} from "./generated/core-v1.ts";
import { getOwn } from "./json.ts";
import { isKind, type KubeObject, qualifiedName, type Resource } from "./object.ts";
import { addResources, isPodFinished, podResources, qosClassOf, type ResourceList } from "./pod.ts";
import { addQuantities, formatQuantity, parseQuantity } from "./quantity.ts";
import { matchesRequirement } from "./selectors.ts";
import { CLASS_ANNOTATION } from "./storage.ts";

const COUNTED_BY_PLURAL = [
  "configmaps",
  "persistentvolumeclaims",
  "pods",
  "replicationcontrollers",
  "resourcequotas",
  "secrets",
  "services",
];
const COMPUTE = /^((requests\.|limits\.)?(cpu|memory|ephemeral-storage)|(requests\.)?hugepages-.+)$/;
const ENDED_POD = { "count/pods": "1" };
const STORAGE_CLASS = ".storageclass.storage.k8s.io/";

/** The resource, such as `pods` or `deployments.apps`, whose objects use up an amount that a quota names. */
export function consumerOf(amount: string): string | undefined {
  if (amount.startsWith("count/")) return amount.slice("count/".length);
  if (COUNTED_BY_PLURAL.includes(amount)) return amount;
  if (amount === "services.nodeports" || amount === "services.loadbalancers") return "services";
  if (amount === "requests.storage" || amount.includes(STORAGE_CLASS)) return "persistentvolumeclaims";
  const isExtended = amount.startsWith("requests.") && amount.includes("/") && !amount.includes("kubernetes.io/");
  return COMPUTE.test(amount) || isExtended ? "pods" : undefined;
}

/** What these objects of one resource use of each amount that the quota limits for that resource. */
export function quotaUsage(
  spec: ResourceQuotaSpec,
  resource: Resource,
  objects: readonly KubeObject[],
  nowMs: number,
): ResourceList {
  const amounts = Object.keys(spec.hard ?? {}).filter((amount) => consumerOf(amount) === qualifiedName(resource));
  if (amounts.length === 0) return {};
  const costs = objects.filter((object) => isInScope(spec, object)).map((object) => costOf(resource, object, nowMs));
  return Object.fromEntries(amounts.map((amount) => [amount, sum(costs.map((cost) => getOwn(cost, amount) ?? "0"))]));
}

/** A namespace has many pods but few sizes of them, so each distinct quantity is parsed once. */
function sum(quantities: readonly string[]): string {
  const counts = new Map<string, number>();
  for (const text of quantities) counts.set(text, (counts.get(text) ?? 0) + 1);
  let total = "0";
  for (const [text, count] of counts) {
    const quantity = parseQuantity(text);
    if (quantity) total = addQuantities(total, formatQuantity({ ...quantity, nanos: quantity.nanos * BigInt(count) }));
  }
  return total;
}

function costOf(resource: Resource, object: KubeObject, nowMs: number): ResourceList {
  if (isKind(object, Pod)) return isPodFinished(object) || nowMs > chargedUntilMs(object) ? ENDED_POD : podCost(object);
  const count = { [`count/${qualifiedName(resource)}`]: "1" };
  if (isKind(object, Service)) return { ...count, ...serviceCost(object) };
  if (isKind(object, PersistentVolumeClaim)) return { ...count, ...claimCost(object) };
  return { ...count, [qualifiedName(resource)]: "1" };
}

/** A pod that outstays its deletion, as on a silent node, stops counting, so that it cannot block its replacement. */
export function chargedUntilMs({
  metadata: { deletionTimestamp, deletionGracePeriodSeconds = 0 },
}: KubeObject): number {
  return deletionTimestamp ? Date.parse(deletionTimestamp) + deletionGracePeriodSeconds * 1000 : Infinity;
}

/** Admission adds up a whole namespace for each new pod, so each stored pod is worked out once. */
const podCosts = new WeakMap<PodSpec, ResourceList>();

function podCost({ spec }: Pod): ResourceList {
  if (!spec) return {};
  const known = podCosts.get(spec);
  if (known) return known;
  const prefixed = (which: "requests" | "limits"): ResourceList =>
    Object.fromEntries(Object.entries(podResources(spec, which)).map(([name, amount]) => [`${which}.${name}`, amount]));
  const cost = {
    ...podResources(spec, "requests"),
    ...prefixed("requests"),
    ...prefixed("limits"),
    ...ENDED_POD,
    pods: "1",
  };
  if (Object.isFrozen(spec)) podCosts.set(spec, cost);
  return cost;
}

function serviceCost({ spec = {} }: Service): ResourceList {
  const { type, ports = [], allocateLoadBalancerNodePorts } = spec;
  const isBalanced = type === "LoadBalancer";
  const allocates = type === "NodePort" || (isBalanced && allocateLoadBalancerNodePorts !== false);
  const nodePorts = ports.filter(({ nodePort }) => allocates || (isBalanced && nodePort)).length;
  return { services: "1", "services.loadbalancers": isBalanced ? "1" : "0", "services.nodeports": String(nodePorts) };
}

function claimCost({ metadata, spec }: PersistentVolumeClaim): ResourceList {
  const cost = { persistentvolumeclaims: "1", "requests.storage": spec?.resources?.requests?.storage ?? "0" };
  const storageClass = metadata.annotations?.[CLASS_ANNOTATION] ?? spec?.storageClassName;
  const ofClass = Object.entries(cost).map(([name, amount]) => [`${storageClass}${STORAGE_CLASS}${name}`, amount]);
  return storageClass ? addResources(cost, Object.fromEntries(ofClass)) : cost;
}

/** Whether a quota applies to an object: with no scopes, to all of them. */
export function isInScope({ scopes = [], scopeSelector }: ResourceQuotaSpec, object: KubeObject): boolean {
  return (
    scopes.every((scopeName) => matchesScope({ scopeName, operator: "Exists" }, object)) &&
    (scopeSelector?.matchExpressions ?? []).every((term) => matchesScope(term, object))
  );
}

function matchesScope({ scopeName, operator, values }: ScopedResourceSelectorRequirement, object: KubeObject): boolean {
  const selects = (value: string | undefined): boolean =>
    matchesRequirement({ key: "class", operator, values }, value ? { class: value } : {});
  if (isKind(object, PersistentVolumeClaim))
    return scopeName === "VolumeAttributesClass" && selects(object.spec?.volumeAttributesClassName);
  if (!isKind(object, Pod) || !object.spec) return false;
  const { spec } = object;
  switch (scopeName) {
    case "Terminating":
      return spec.activeDeadlineSeconds !== undefined;
    case "NotTerminating":
      return spec.activeDeadlineSeconds === undefined;
    case "BestEffort":
      return qosClassOf(spec) === "BestEffort";
    case "NotBestEffort":
      return qosClassOf(spec) !== "BestEffort";
    case "PriorityClass":
      return selects(spec.priorityClassName);
    case "CrossNamespacePodAffinity":
      return looksAcrossNamespaces(spec);
    case "VolumeAttributesClass":
      return false;
  }
}

function looksAcrossNamespaces({ affinity }: PodSpec): boolean {
  return [affinity?.podAffinity, affinity?.podAntiAffinity]
    .flatMap((rules) => [
      ...(rules?.requiredDuringSchedulingIgnoredDuringExecution ?? []),
      ...(rules?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(({ podAffinityTerm }) => podAffinityTerm),
    ])
    .some(({ namespaces, namespaceSelector }) => namespaces?.length || namespaceSelector);
}
