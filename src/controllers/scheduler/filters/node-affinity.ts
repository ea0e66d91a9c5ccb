import type { NodeSelectorTerm } from "../../../model/generated/core-v1.ts";
import { requiredNodeTerms, selectsNode } from "../../../model/placement.ts";
import { type NodeFilter, unsuited } from "./filter.ts";

/** A pod that names its nodes, as a DaemonSet's does, is not measured against the others at all. */
export const amongNamedNodes: NodeFilter = (pod, node) => {
  const namesOthers = ({ matchFields = [] }: NodeSelectorTerm): boolean =>
    matchFields.some(({ operator, values }) => operator === "In" && !values?.includes(node.metadata.name));
  return requiredNodeTerms(pod)?.every(namesOthers)
    ? unsuited("node(s) didn't satisfy plugin(s) [NodeAffinity]")
    : undefined;
};

export const nodeSelected: NodeFilter = (pod, node) =>
  selectsNode(pod, node) ? undefined : unsuited("node(s) didn't match Pod's node affinity/selector");
