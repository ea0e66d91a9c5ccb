// The marks that nodes carry, for all who set or read them.
import { findCondition } from "./conditions.ts";
import type { Node, NodeCondition, Pod, Taint } from "./generated/core-v1.ts";
import { controllerOf } from "./object.ts";

export const NODE_LEASE_NAMESPACE = "kube-node-lease";
export const NODE_ROLE_PREFIX = "node-role.kubernetes.io/";
export const UNREACHABLE = "node.kubernetes.io/unreachable";
export const NOT_READY = "node.kubernetes.io/not-ready";

/** The label and annotation of a node that runs no containers. */
export const FAKE_NODE = "underway.dev/fake";

export function isFakeNode(node: Node | undefined): boolean {
  return node?.metadata.labels?.[FAKE_NODE] === "true";
}

export function readyConditionOf(node: Node): NodeCondition | undefined {
  return findCondition(node.status?.conditions, "Ready");
}

export function isNodeReady(node: Node): boolean {
  return readyConditionOf(node)?.status === "True";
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

export function isOwnFence({ key, value }: Taint): boolean {
  return key === OUT_OF_SERVICE && Object.values<string | undefined>(Fence).includes(value);
}

/** Whether Underway set the fence by itself, with no person's word. */
export function isFoundDown(fence: Taint): boolean {
  return isOwnFence(fence) && fence.value !== Fence.asserted;
}

/** The condition by which a node says that it has seen its fence, and has stopped the pods that it no longer owns. */
export const FENCE_HEEDED = "FenceHeeded";

/** That condition's message. It names the fence, so that it cannot answer for a later one. */
export function heedingOf({ value, timeAdded }: Taint): string {
  return `The node has stopped the pods that it lost to the fence ${value} of ${timeAdded}`;
}

export function hasHeededFence(node: Node): boolean {
  const fence = fenceOf(node);
  return !!fence && findCondition(node.status?.conditions, FENCE_HEEDED)?.message === heedingOf(fence);
}

/** The condition of a pod that waits for its silent node. It outranks whatever the node said last. */
export const NODE_LOSS_WAITING = "NodeLossWaiting";
/** The condition of a pod whose Node does not exist. */
export const NODE_WAITING = "NodeWaiting";

export function isStatefulMember(pod: Pod): boolean {
  return controllerOf(pod)?.kind === "StatefulSet";
}

/** Whether harm could come of the pod running in two places. */
export function isSoleWriter(pod: Pod): boolean {
  return (
    isStatefulMember(pod) || !!pod.spec.volumes?.some((volume) => volume.persistentVolumeClaim ?? volume.ephemeral)
  );
}

export function internalAddressOf({ status }: Node): string | undefined {
  return status?.addresses?.find(({ type, address }) => type === "InternalIP" && !address.includes(":"))?.address;
}
