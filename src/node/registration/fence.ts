// A fenced node's answer when it is back. The server lifts the fence on this word.
import { withCondition, withoutCondition } from "../../model/conditions.ts";
import { Node, Pod, type Taint } from "../../model/generated/core-v1.ts";
import { FENCE_HEEDED, fenceOf, heedingOf, isFoundDown, isOwnFence } from "../../model/nodes.ts";
import { keyOf } from "../../model/object.ts";
import { tolerates } from "../../model/pod.ts";
import { type ReadonlyTable, Table } from "../../model/table.ts";
import { step } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";

interface Check {
  readonly fence: Taint;
  readonly held: readonly Pod[];
}

/** `held` reads the pods of which anything is still set up on the node. */
export function fenceHeeder(
  subjects: ReadonlyTable<Node>,
  held: (world: World) => readonly Pod[],
): Controller<Node, Check> {
  const heeded = new Table<string>();
  return {
    name: "kubelet",
    resource: Node,
    subjects,
    waitCondition: "ReturnWaiting",

    decide(node, world) {
      const { metadata, status } = node;
      const fence = fenceOf(node);
      if (!fence || !isOwnFence(fence)) {
        return { status: { ...status, conditions: withoutCondition(status?.conditions, FENCE_HEEDED) } };
      }
      const message = heedingOf(fence);
      if (world.read(heeded, metadata.name) === message) {
        const condition = { type: FENCE_HEEDED, status: "True", reason: "LostPodsStopped", message };
        return { status: { ...status, conditions: withCondition(status?.conditions, condition, world.nowMs) } };
      }
      const wait = world.failure && { reason: "LostPodsStopping", message: world.failure.message, on: [] };
      return { actions: [step({ fence, held: held(world) })], wait };
    },

    // The API is asked, because the node's watch of its pods may not have caught up with its watch of itself.
    async perform(check, { subject: { metadata }, client, signal }) {
      const { items } = await client.list(Pod, { fieldSelector: `spec.nodeName=${metadata.name}`, signal });
      const isOwned = ({ spec }: Pod): boolean =>
        isFoundDown(check.fence) || tolerates(spec.tolerations ?? [], check.fence);
      const owned = new Set(items.filter(isOwned).map((pod) => pod.metadata.uid));
      const lost = check.held.find((pod) => !owned.has(pod.metadata.uid));
      if (lost) throw new Error(`The node has yet to stop the pod ${keyOf(lost.metadata)}`);
      heeded.set(metadata.name, heedingOf(check.fence));
    },
  };
}
