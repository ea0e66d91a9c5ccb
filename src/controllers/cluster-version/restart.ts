// A rolling restart: one node at a time is cordoned, drained, restarted and uncordoned. All its state is on the Nodes.
import { findCondition } from "../../model/conditions.ts";
import { Node, Pod } from "../../model/generated/core-v1.ts";
import { describeCollision } from "../../model/hostnames.ts";
import { isFakeNode, isKnownDown, isNodeReady } from "../../model/nodes.ts";
import { controllerOf, keyOf } from "../../model/object.ts";
import { isPodActive } from "../../model/pod.ts";
import { Restart, restartMark } from "../../model/restart.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { someNames } from "../kinds.ts";
import { by, createdAtMs } from "../lists.ts";
import { hostnameCollisions } from "../node-health.ts";
import { those } from "../selection.ts";
import { drain, podsToMove } from "./drain.ts";

export interface Move {
  readonly actions?: readonly Action[];
  readonly wait?: Wait;
  /** What is being done, such as `draining node-2`. */
  readonly doing: string;
}

export interface Progress {
  readonly done: number;
  readonly total: number;
  /** Absent once every node has had its turn. */
  readonly move?: Move;
}

/** The waits that end by themselves if all is well. Any other is a pause. */
export const USUAL_WAITS = ["PodsTerminating", "AgentRestarting", "PodScheduling"];

const unplacedPods = those(Pod, (pod) => !pod.spec.nodeName && isPodActive(pod));
const markedNodes = those(Node, (node) => (restartMark(node, "turn") ?? restartMark(node, "displaced")) !== undefined);

/** A node that joined later needs no restart, and one that is known to be down can have none. */
export function progressOf(restart: string, world: World): Progress {
  const all = world.list(Node).toSorted(by<Node>(isFakeNode, ({ metadata }) => metadata.name));
  const nodes = all.filter((node) => createdAtMs(node) <= Date.parse(restart) && !isKnownDown(node));
  const current = all.find((node) => restartMark(node, "turn"));
  const left = nodes.filter((node) => node === current || restartMark(node, "done") !== restart);
  const counts = { done: nodes.length - left.length, total: nodes.length };
  if (current) return { ...counts, move: nodes.includes(current) ? goOn(current, restart, world) : endTurn(current) };
  const [next] = left;
  if (!next) return counts;
  const wait = collisionWait(world) ?? unreadyWait(nodes) ?? placementWait(restart, world);
  const doing = `${next.metadata.name} is next`;
  return { ...counts, move: wait ? { wait, doing } : beginTurn(next, world) };
}

/** Undoes what a restart that is over, or cancelled, has left on the nodes. */
export function tidyUp(world: World): Action[] {
  return markedNodes(world).map((node) => mark(node, { turn: null, due: null, displaced: null }, uncordoned(node)));
}

function mark(node: Node, marks: { [Mark in keyof typeof Restart]?: string | null }, spec?: object): Action {
  const annotations = Object.fromEntries(
    Object.entries(marks).map(([name, value]) => [Restart[name as keyof typeof Restart], value]),
  );
  return patch(Node, node, { metadata: { resourceVersion: node.metadata.resourceVersion, annotations }, spec });
}

function uncordoned(node: Node): object | undefined {
  return restartMark(node, "turn") === "cordoned" ? { unschedulable: null } : undefined;
}

function beginTurn(node: Node, world: World): Move {
  const turn = node.spec.unschedulable ? "already-cordoned" : "cordoned";
  const owners = new Set(podsToMove(node, world).map((pod) => controllerOf(pod)?.uid));
  const displaced = [...owners].join(",") || null;
  return {
    actions: [mark(node, { turn, displaced }, { unschedulable: true })],
    doing: `draining ${node.metadata.name}`,
  };
}

function endTurn(node: Node): Move {
  return {
    actions: [mark(node, { turn: null, due: null }, uncordoned(node))],
    doing: `restarting ${node.metadata.name}`,
  };
}

function goOn(node: Node, restart: string, world: World): Move {
  const { name } = node.metadata;
  const doing = `restarting ${name}`;
  if (restartMark(node, "done") === restart) {
    const wait = unreadyWait([node]);
    return wait ? { wait, doing } : endTurn(node);
  }
  if (restartMark(node, "due") === restart) {
    const message = `Waiting for the agent of ${name} to start again. One that runs under no unit is restarted by hand`;
    return { wait: { reason: "AgentRestarting", message, on: [awaiting(Node, node.metadata)] }, doing };
  }
  const collision = collisionWait(world);
  const draining = collision ? { wait: collision } : drain(node, world);
  if (!draining) return { actions: [mark(node, { due: restart })], doing };
  // A budget is often spent because the pod that was evicted last has nowhere to go.
  const { wait } = draining;
  const cause = wait?.reason === "DisruptionBudget" ? placementWait(restart, world) : undefined;
  const explained = wait && cause ? { ...wait, message: `${wait.message}. ${cause.message}` } : wait;
  return { ...draining, wait: explained, doing: `draining ${name}` };
}

function collisionWait(world: World): Wait | undefined {
  const [collision] = hostnameCollisions(world);
  return collision && { reason: "HostnameLabelCollision", message: describeCollision(collision), on: [] };
}

function unreadyWait(nodes: readonly Node[]): Wait | undefined {
  const unready = nodes.filter((node) => !isNodeReady(node));
  if (unready.length === 0) return undefined;
  const message = `Nodes are not Ready: ${someNames(unready)}. "underway node fence" leaves out one that is down for good`;
  return { reason: "NodeNotReady", message, on: [] };
}

/** Only the replacements of evicted pods count, so that nobody's unrelated pod can hold up a restart. */
function placementWait(restart: string, world: World): Wait | undefined {
  const owners = new Set(markedNodes(world).flatMap((node) => restartMark(node, "displaced")?.split(",") ?? []));
  const sinceMs = Math.floor(Date.parse(restart) / 1000) * 1000;
  const pod = unplacedPods(world).find((it) => owners.has(controllerOf(it)?.uid ?? "") && createdAtMs(it) >= sinceMs);
  if (!pod) return undefined;
  const on = [awaiting(Pod, pod.metadata)];
  const why = findCondition(pod.status?.conditions, "PodScheduled")?.message;
  return why
    ? { reason: "PodUnschedulable", message: `Pod ${keyOf(pod.metadata)} cannot be placed: ${why}`, on }
    : { reason: "PodScheduling", message: `Pod ${keyOf(pod.metadata)} has yet to be placed`, on };
}
