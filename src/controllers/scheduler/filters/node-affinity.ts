import type { Node, NodeSelectorTerm, Pod } from "../../../model/generated/core-v1.ts";
import { hasLabels, matchesRequirement } from "../../../model/selectors.ts";
import { type NodeFilter, unsuited } from "./filter.ts";

/** An empty term matches no node. */
export function matchesNodeTerm({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm, node: Node): boolean {
  return (
    matchExpressions.length + matchFields.length > 0 &&
    matchExpressions.every((requirement) => matchesRequirement(requirement, node.metadata.labels)) &&
    matchFields.every((requirement) => matchesRequirement(requirement, { "metadata.name": node.metadata.name }))
  );
}

function requiredNodeTerms(pod: Pod): readonly NodeSelectorTerm[] | undefined {
  return pod.spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
}

/** A pod that names its nodes, as a DaemonSet's does, is not measured against the others at all. */
export const amongNamedNodes: NodeFilter = (pod, node) => {
  const namesOthers = ({ matchFields = [] }: NodeSelectorTerm): boolean =>
    matchFields.some(({ operator, values }) => operator === "In" && !values?.includes(node.metadata.name));
  return requiredNodeTerms(pod)?.every(namesOthers)
    ? unsuited("node(s) didn't satisfy plugin(s) [NodeAffinity]")
    : undefined;
};

export const nodeSelected: NodeFilter = (pod, node) =>
  hasLabels(pod.spec.nodeSelector, node.metadata.labels) &&
  (requiredNodeTerms(pod)?.some((term) => matchesNodeTerm(term, node)) ?? true)
    ? undefined
    : unsuited("node(s) didn't match Pod's node affinity/selector");
