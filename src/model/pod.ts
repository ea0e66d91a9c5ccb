// What the API, the controllers and the agent all need to know about a pod.
import { isConditionTrue } from "./conditions.ts";
import type { Container, ContainerStatus, Pod, PodSpec, Taint, Toleration } from "./generated/core-v1.ts";
import { getOwn } from "./json.ts";
import { addQuantities, compareQuantities } from "./quantity.ts";

export type ResourceList = Readonly<Record<string, string>>;

/** The condition, and the Event, by which a node says that it gave up waiting for an unmount. */
export const UNMOUNT_FORCED = "UnmountForced";

export function isPodReady(pod: Pod): boolean {
  return isConditionTrue(pod.status?.conditions, "Ready");
}

/** Whether every container has stopped for good. */
export function isPodFinished(pod: Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

/** Whether the pod counts towards its owner's replicas. */
export function isPodActive(pod: Pod): boolean {
  return !isPodFinished(pod) && pod.metadata.deletionTimestamp === undefined;
}

/** Whether it has one of the system's own priorities, and so is never evicted by its node. */
export function isCritical(pod: Pod): boolean {
  return (pod.spec.priority ?? 0) >= 2_000_000_000;
}

/** Whether an init container keeps running beside the others. */
export function isSidecar(initContainer: Container): boolean {
  return initContainer.restartPolicy === "Always";
}

/** Init, ordinary and ephemeral containers, in that order. */
export function allContainers(spec: PodSpec): Container[] {
  return [...(spec.initContainers ?? []), ...spec.containers, ...(spec.ephemeralContainers ?? [])];
}

/** Those of its init containers, then those of its ordinary ones. Ephemeral containers have no say in how a pod fares. */
export function containerStatusesOf({ status }: Pod): ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

export function tolerates(tolerations: readonly Toleration[] | undefined, taint: Taint): boolean {
  return (tolerations ?? []).some(
    ({ key, operator, value = "", effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === "Exists" || value === (taint.value ?? "")),
  );
}

export function addResources(a: ResourceList, b: ResourceList | undefined): ResourceList {
  const sums = Object.entries(b ?? {}).map(([name, amount]) => [name, addQuantities(getOwn(a, name), amount)]);
  return { ...a, ...Object.fromEntries(sums) };
}

function maxResources(a: ResourceList, b: ResourceList): ResourceList {
  const larger = Object.entries(b).filter(
    ([name, amount]) => !Object.hasOwn(a, name) || compareQuantities(amount, a[name]) > 0,
  );
  return { ...a, ...Object.fromEntries(larger) };
}

/**
 * The most that a pod requests, or may use, at any moment of its life. An init container runs beside the sidecars
 * before it; pod-level amounts replace the containers'; overhead comes on top, though not of a limit that is unset.
 */
export function podResources(spec: PodSpec, which: "requests" | "limits"): ResourceList {
  let sidecars: ResourceList = {};
  let peak: ResourceList = {};
  for (const container of spec.initContainers ?? []) {
    const running = addResources(sidecars, container.resources?.[which]);
    if (isSidecar(container)) sidecars = running;
    peak = maxResources(peak, running);
  }
  const steady = spec.containers.reduce((sum, { resources }) => addResources(sum, resources?.[which]), sidecars);
  const total = { ...maxResources(steady, peak), ...spec.resources?.[which] };
  const overhead = Object.entries(spec.overhead ?? {}).filter(
    ([name]) => which === "requests" || Object.hasOwn(total, name),
  );
  return addResources(total, Object.fromEntries(overhead));
}

export function qosClassOf(spec: PodSpec): "Guaranteed" | "Burstable" | "BestEffort" {
  const podLevel = spec.resources?.requests || spec.resources?.limits;
  const holders = podLevel ? [spec] : [...(spec.initContainers ?? []), ...spec.containers];
  const amounts = holders.flatMap(({ resources }) =>
    ["cpu", "memory"].map((name) => ({ request: resources?.requests?.[name], limit: resources?.limits?.[name] })),
  );
  const isSet = (amount: string | undefined): boolean => compareQuantities(amount, "0") > 0;
  if (!amounts.some(({ request, limit }) => isSet(request) || isSet(limit))) return "BestEffort";
  return amounts.every(({ request, limit }) => isSet(limit) && compareQuantities(request, limit) === 0)
    ? "Guaranteed"
    : "Burstable";
}

/** The names of the ConfigMaps, Secrets and claims that a pod uses, in its own namespace. */
export function podInputs(spec: PodSpec): { configMaps: Set<string>; secrets: Set<string>; claims: Set<string> } {
  const volumes = spec.volumes ?? [];
  const projections = volumes.flatMap((volume) => volume.projected?.sources ?? []);
  const sources = allContainers(spec).flatMap((container) => container.envFrom ?? []);
  const values = allContainers(spec).flatMap((container) => container.env?.map((variable) => variable.valueFrom) ?? []);
  const named = (names: (string | undefined)[]): Set<string> => new Set(names.filter((name): name is string => !!name));
  return {
    configMaps: named([
      ...[...volumes, ...projections].map((source) => source.configMap?.name),
      ...sources.map((source) => source.configMapRef?.name),
      ...values.map((value) => value?.configMapKeyRef?.name),
    ]),
    secrets: named([
      ...volumes.flatMap((volume) => [volume.secret?.secretName, volume.csi?.nodePublishSecretRef?.name]),
      ...projections.map((source) => source.secret?.name),
      ...sources.map((source) => source.secretRef?.name),
      ...values.map((value) => value?.secretKeyRef?.name),
      ...(spec.imagePullSecrets ?? []).map((secret) => secret.name),
    ]),
    claims: named(volumes.map((volume) => volume.persistentVolumeClaim?.claimName)),
  };
}

/** The names of all the claims that a pod mounts, those made for its ephemeral volumes included. */
export function claimsOf({ metadata, spec }: Pod): string[] {
  return (spec?.volumes ?? []).flatMap(({ name, ephemeral, persistentVolumeClaim }) =>
    ephemeral ? `${metadata.name}-${name}` : (persistentVolumeClaim?.claimName ?? []),
  );
}
