// A node that has been away may have lost pods to other nodes. It finds out, and stops those, before it starts anything.
import { STATE } from "../../client/informer.ts";
import { fenceOf, isOwnFence, isSoleWriter } from "../../model/nodes.ts";
import { keyOf } from "../../model/object.ts";
import type { Index } from "../../model/table.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { runsByPod } from "../runtime/runtime.ts";
import type { Facts, PodRecord } from "./facts.ts";
import type { PodView } from "./view.ts";

/** A container that will not die holds up other pods for no longer than this. */
const LONGEST_STOP_MS = 30_000;

const strays: Index<PodRecord> = ({ isStray, isTornDown }) => (isStray && !isTornDown ? [""] : []);

/** Why nothing of this pod may be set up or started yet, if there is a reason. */
export function waitOnReturn({ pod, sandbox }: PodView, facts: Facts, world: World): Wait | undefined {
  if (world.profile === "upstream") return undefined;
  const pods = world.read(facts.assignedStates, STATE);
  // With no sandbox the node has been off, which is when it can be fenced and the pod replaced.
  const mayRunElsewhere = !sandbox && isSoleWriter(pod);
  const isUnconfirmed = mayRunElsewhere
    ? !pods?.loaded || !world.read(facts.ownNode.states, STATE)?.loaded
    : !pods?.loaded && !pods?.problem;
  if (isUnconfirmed) {
    return {
      reason: "OwnershipUnconfirmed",
      message: "The API has not said that the pod is still this node's.",
      on: [],
    };
  }
  const fence = mayRunElsewhere ? fenceOf(world.read(facts.ownNode.table, pod.spec.nodeName ?? "")) : undefined;
  if (fence && isOwnFence(fence)) {
    return { reason: "NodeFenced", message: `The node still has the taint ${fence.key}.`, on: [] };
  }
  for (const { pod: stray, ending } of world.search(facts.records, strays, "")) {
    const deadlineMs = (ending?.sinceMs ?? world.nowMs) + LONGEST_STOP_MS;
    if (deadlineMs <= world.nowMs || world.search(facts.runs, runsByPod, stray.metadata.uid).every(({ exit }) => exit))
      continue;
    const message = `The node is first stopping ${keyOf(stray.metadata)}, which it lost while it was away.`;
    return { reason: "LostPodsStopping", message, on: [], deadlineMs };
  }
  return undefined;
}
