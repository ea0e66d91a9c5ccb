// The marks that nodes carry, for all who set or read them.
import type { Node, Taint } from "./generated/core-v1.ts";

export const NODE_ROLE_PREFIX = "node-role.kubernetes.io/";
export const UNREACHABLE = "node.kubernetes.io/unreachable";
export const NOT_READY = "node.kubernetes.io/not-ready";

/** The label, annotation and taint of a node that runs no containers. */
export const FAKE_NODE = "underway.dev/fake";

export function isFakeNode(node: Node): boolean {
  return node.metadata.labels?.[FAKE_NODE] === "true";
}

/** The one sign that a node is known to be down, whoever sets it. */
export const OUT_OF_SERVICE = "node.kubernetes.io/out-of-service";

/** The values of that taint when Underway sets it. Any other is a person's, and only they lift it. */
export const Fence = {
  asserted: "underway-node-fence",
  processesGone: "underway-processes-gone",
  commandSucceeded: "underway-fence-command",
} as const;
export type Fence = (typeof Fence)[keyof typeof Fence];

export function fenceOf(node: Node | undefined): Taint | undefined {
  return node?.spec.taints?.find(({ key }) => key === OUT_OF_SERVICE);
}

export function isKnownDown(node: Node | undefined): boolean {
  return fenceOf(node) !== undefined;
}

/** A merge patch that sets a node's taints, unless the node has changed meanwhile. */
export function taintsPatch({ metadata: { resourceVersion } }: Node, taints: readonly Taint[]): object {
  return { metadata: { resourceVersion }, spec: { taints: taints.length > 0 ? taints : null } };
}

export function fencePatch(node: Node, value: Fence, timeAdded: string): object {
  const others = node.spec.taints?.filter(({ key }) => key !== OUT_OF_SERVICE) ?? [];
  return taintsPatch(node, [...others, { key: OUT_OF_SERVICE, value, effect: "NoExecute", timeAdded }]);
}
