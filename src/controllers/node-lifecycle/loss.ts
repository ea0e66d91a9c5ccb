// What a node's silence and its fence mean for its pods.
import type { Node, Pod, Taint } from "../../model/generated/core-v1.ts";
import {
  Fence,
  fenceOf,
  isFoundDown,
  isStatefulMember,
  NOT_READY,
  OUT_OF_SERVICE,
  UNREACHABLE,
} from "../../model/nodes.ts";
import { controllerOf } from "../../model/object.ts";
import { isPodFinished } from "../../model/pod.ts";
import type { World } from "../../reconcile/world.ts";
import type { Silences } from "./hearing.ts";

/** Silent, and not held. A fence releases a node from a hold. */
export function isLost(node: Node, silences: Silences, world: World): boolean {
  const silence = world.read(silences, node.metadata.name);
  return !!silence && (!silence.sharedCause || !!fenceOf(node));
}

export function isReplaceable(pod: Pod): boolean {
  const owner = controllerOf(pod);
  return !!owner && owner.kind !== "Node" && !isPodFinished(pod);
}

/**
 * Whether a NoExecute taint is to be acted on for this pod. A node that Underway found to be down is still only a silent
 * node to its pods: their tolerations of that decide when they go, and the fence lets them be replaced then.
 */
export function taintApplies(taint: Taint, pod: Pod, node: Node, silences: Silences, world: World): boolean {
  if (taint.key === OUT_OF_SERVICE) return !isFoundDown(taint);
  if (taint.key !== UNREACHABLE && taint.key !== NOT_READY) return true;
  if (taint.key === UNREACHABLE && !isLost(node, silences, world)) return false;
  if (world.profile === "upstream") return true;
  // Deleting a member that cannot be replaced would only restart it when its node returns.
  return isReplaceable(pod) && (taint.key === NOT_READY || !isStatefulMember(pod) || !!fenceOf(node));
}

const EVIDENCE = new Map<string | undefined, string>([
  [Fence.asserted, '"underway node fence" was run'],
  [Fence.processesGone, "all of its processes are gone"],
  [Fence.commandSucceeded, "the fence command succeeded"],
]);

export function describeFence({ metadata: { name } }: Node, { value }: Pick<Taint, "value">): string {
  return `Node ${name} is known to be down: ${EVIDENCE.get(value) ?? `it was given the taint ${OUT_OF_SERVICE}`}`;
}

export function howToRelease(nodeName: string): string {
  return `If the node is really down, run: underway node fence ${nodeName}`;
}
