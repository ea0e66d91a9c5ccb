// What the scheduler and a node's own admission both ask of a pod and a node.
import type { ContainerPort, Node, NodeSelectorTerm, Pod } from "./generated/core-v1.ts";
import { isSidecar } from "./pod.ts";
import { hasLabels, matchesRequirement } from "./selectors.ts";

/** An empty term matches no node. */
export function matchesNodeTerm({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm, node: Node): boolean {
  return (
    matchExpressions.length + matchFields.length > 0 &&
    matchExpressions.every((requirement) => matchesRequirement(requirement, node.metadata.labels)) &&
    matchFields.every((requirement) => matchesRequirement(requirement, { "metadata.name": node.metadata.name }))
  );
}

export function requiredNodeTerms(pod: Pod): readonly NodeSelectorTerm[] | undefined {
  return pod.spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
}

/** Whether the node satisfies the pod's selector and its required affinity. */
export function selectsNode(pod: Pod, node: Node): boolean {
  return (
    hasLabels(pod.spec.nodeSelector, node.metadata.labels) &&
    (requiredNodeTerms(pod)?.some((term) => matchesNodeTerm(term, node)) ?? true)
  );
}

export function hostPortsOf({ spec }: Pod): (ContainerPort & { hostPort: number })[] {
  const lasting = [...(spec.initContainers?.filter(isSidecar) ?? []), ...spec.containers];
  return lasting.flatMap(({ ports = [] }) =>
    ports.filter((port): port is ContainerPort & { hostPort: number } => !!port.hostPort),
  );
}

export function portsClash(a: ContainerPort, b: ContainerPort): boolean {
  const isEveryAddress = ({ hostIP }: ContainerPort): boolean => !hostIP || hostIP === "0.0.0.0";
  return (
    a.hostPort === b.hostPort &&
    (a.protocol ?? "TCP") === (b.protocol ?? "TCP") &&
    (isEveryAddress(a) || isEveryAddress(b) || a.hostIP === b.hostIP)
  );
}
