// How requests and limits become settings of the kernel. The formulas are upstream's.
import type { Limits } from "../../linux/cgroups.ts";
import type { Container, Pod } from "../../model/generated/core-v1.ts";
import { podResources, qosClassOf } from "../../model/pod.ts";
import { millisOf, unitsOf } from "../../model/quantity.ts";

/** OpenShift's default. It keeps a fork bomb inside its pod. */
const MOST_PROCESSES_IN_A_POD = 4096;
const NODE_CRITICAL_PRIORITY = 2_000_001_000;

function sharesOf(cpu: string | undefined): number {
  return Math.min(Math.max(Math.floor((millisOf(cpu) * 1024) / 1000), 2), 262_144);
}

export function containerLimits({ spec }: Pod, { resources }: Container): Limits {
  const limits = { ...spec.resources?.limits, ...resources?.limits };
  return {
    cpuShares: sharesOf(resources?.requests?.["cpu"] ?? resources?.limits?.["cpu"]),
    cpuMillis: millisOf(limits["cpu"]) || undefined,
    memoryBytes: unitsOf(limits["memory"]) || undefined,
  };
}

/** A pod is limited only if it says so itself, or if each of its containers is. */
export function podLimits({ spec }: Pod): Limits {
  const containers = [...(spec.initContainers ?? []), ...spec.containers];
  const isSet = (holder: Pick<Container, "resources">, name: string): boolean =>
    millisOf(holder.resources?.limits?.[name]) > 0;
  const isLimited = (name: string): boolean =>
    isSet(spec, name) || containers.every((container) => isSet(container, name));
  const limits = podResources(spec, "limits");
  return {
    cpuShares: sharesOf(podResources(spec, "requests")["cpu"]),
    ...(isLimited("cpu") && { cpuMillis: millisOf(limits["cpu"]) }),
    ...(isLimited("memory") && { memoryBytes: unitsOf(limits["memory"]) }),
    pids: MOST_PROCESSES_IN_A_POD,
  };
}

/** When the node runs out of memory, the containers that were promised the least of it go first. */
export function oomScoreAdjustment({ spec }: Pod, { resources }: Container, nodeMemory: string | undefined): number {
  const qosClass = qosClassOf(spec);
  if (qosClass === "Guaranteed" || (spec.priority ?? 0) >= NODE_CRITICAL_PRIORITY) return -997;
  if (qosClass === "BestEffort") return 1000;
  const promised = Math.floor((1000 * unitsOf(resources?.requests?.["memory"])) / unitsOf(nodeMemory ?? "1"));
  return Math.min(Math.max(1000 - promised, 3), 999);
}
