// Whether a node takes a pod. The scheduler has usually checked, but a pod can name its node itself.
import type { Node, Pod } from "../../model/generated/core-v1.ts";
import { getOwn } from "../../model/json.ts";
import { hostPortsOf, portsClash, selectsNode } from "../../model/placement.ts";
import { addResources, isCritical, podResources, qosClassOf, type ResourceList, tolerates } from "../../model/pod.ts";
import { millisOf, unitsOf } from "../../model/quantity.ts";
import { dottedSysctl } from "../runtime/oci.ts";
import type { PodRecord, Verdict } from "./facts.ts";
import { withAllocation } from "./view.ts";

/** Those that upstream counts as safe: each is confined to the pod's namespaces. */
const SAFE_SYSCTLS = [
  "kernel.shm_rmid_forced",
  "net.ipv4.ip_local_port_range",
  "net.ipv4.ip_local_reserved_ports",
  "net.ipv4.ip_unprivileged_port_start",
  "net.ipv4.ping_group_range",
  "net.ipv4.tcp_fin_timeout",
  "net.ipv4.tcp_keepalive_intvl",
  "net.ipv4.tcp_keepalive_probes",
  "net.ipv4.tcp_keepalive_time",
  "net.ipv4.tcp_rmem",
  "net.ipv4.tcp_syncookies",
  "net.ipv4.tcp_wmem",
];

export interface Room {
  /** Needed only if `dependsOnNodeObject`. */
  readonly node?: Node;
  readonly allocatable: ResourceList;
  /** The types of the pressure conditions that hold. */
  readonly pressures?: readonly string[];
}

/** Whether the verdict depends on what others may have written to the Node: labels, or extended resources. */
export function dependsOnNodeObject({ spec }: Pod): boolean {
  const isExtended = Object.keys(podResources(spec, "requests")).some((name) => name.includes("/"));
  return isExtended || !!spec.nodeSelector || !!spec.affinity?.nodeAffinity;
}

/** The pods that hold a share of the node. */
export function occupants(records: readonly PodRecord[], except?: Pod): Pod[] {
  return records
    .filter(({ ending, pod }) => !ending && pod.metadata.uid !== except?.metadata.uid)
    .map((record) => withAllocation(record.pod, record));
}

/** Undefined if the pod is welcome. Reasons and messages are upstream's. */
export function rejectionOf(pod: Pod, room: Room, others: readonly Pod[]): Verdict | undefined {
  const { spec } = pod;
  if (spec.os && spec.os.name !== "linux") {
    return { reason: "PodOSNotSupported", message: "Failed to admit pod as the OS field doesn't match node OS" };
  }
  if (!withstands(pod, room.pressures ?? []))
    return { reason: "Evicted", message: `The node had condition: [${room.pressures?.join(" ")}]. ` };
  const shortage = shortageOf(pod, room.allocatable, others);
  if (shortage) return shortage;
  if (room.node && !selectsNode(pod, room.node)) {
    return {
      reason: "NodeAffinity",
      message: "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector",
    };
  }
  const taken = others.flatMap(hostPortsOf);
  if (hostPortsOf(pod).some((port) => taken.some((other) => portsClash(port, other)))) {
    return {
      reason: "NodePorts",
      message: "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports",
    };
  }
  for (const { name } of spec.securityContext?.sysctls ?? []) {
    const problem = sysctlProblem(pod, dottedSysctl(name));
    if (problem) return { reason: "SysctlForbidden", message: `forbidden sysctl: "${name}" ${problem}` };
  }
  return undefined;
}

/** Memory is promised to a pod that requests it. Nothing of the kind holds for a disk that is full. */
function withstands(pod: Pod, pressures: readonly string[]): boolean {
  if (pressures.length === 0 || isCritical(pod)) return true;
  if (pressures.some((type) => type !== "MemoryPressure")) return false;
  const taint = { key: "node.kubernetes.io/memory-pressure", effect: "NoSchedule" } as const;
  return qosClassOf(pod.spec) !== "BestEffort" || tolerates(pod.spec.tolerations, taint);
}

function sysctlProblem({ spec }: Pod, name: string): string | undefined {
  if (!SAFE_SYSCTLS.includes(name)) return "not allowlisted";
  if (name.startsWith("net.")) return spec.hostNetwork ? "not allowed with host net enabled" : undefined;
  return spec.hostIPC ? "not allowed with host ipc enabled" : undefined;
}

export function shortageOf(pod: Pod, allocatable: ResourceList, others: readonly Pod[]): Verdict | undefined {
  const requestsOf = ({ spec }: Pod): ResourceList => ({ pods: "1", ...podResources(spec, "requests") });
  const wanted = requestsOf(pod);
  const counted = Object.keys(wanted).length > 1 ? others.map(requestsOf) : [{ pods: `${others.length}` }];
  const inUse = counted.reduce(addResources, {});
  for (const name of Object.keys(wanted)) {
    const amountIn = (list: ResourceList): number => (name === "cpu" ? millisOf : unitsOf)(getOwn(list, name));
    const [requested, used, capacity] = [amountIn(wanted), amountIn(inUse), amountIn(allocatable)];
    // An extended resource that the node does not list at all is one that the cluster manages.
    if (requested === 0 || requested + used <= capacity || (name.includes("/") && !getOwn(allocatable, name))) continue;
    return {
      reason: `OutOf${name}`,
      message: `Node didn't have enough resource: ${name}, requested: ${requested}, used: ${used}, capacity: ${capacity}`,
    };
  }
  return undefined;
}

export function allocationOf({ spec }: Pod): PodRecord["allocated"] {
  const containers = [...(spec.initContainers ?? []), ...spec.containers];
  return Object.fromEntries(containers.map(({ name, resources }) => [name, resources]));
}
