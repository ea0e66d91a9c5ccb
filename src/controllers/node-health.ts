// Views of the nodes that cost a healthy cluster nothing to follow.
import { isConditionTrue } from "../model/conditions.ts";
import { Node } from "../model/generated/core-v1.ts";
import { byHostname, type Collision, collisionsAmong, isRelabelled } from "../model/hostnames.ts";
import { isFakeNode } from "../model/nodes.ts";
import type { KubeObject, Resource } from "../model/object.ts";
import { keyOf } from "../model/object.ts";
import type { Index } from "../model/table.ts";
import type { World } from "../reconcile/world.ts";
import { by } from "./lists.ts";

const MOST_NAMED = 5;

/** Reads, by name, the objects that pass a test. The test is an index, so the others are neither scanned nor followed. */
export function those<T extends KubeObject>(resource: Resource<T>, test: (item: T) => boolean): (world: World) => T[] {
  const index: Index<T> = (item) => (test(item) ? [""] : []);
  return (world) => world.lookup(resource, index, "").toSorted(by(({ metadata }) => keyOf(metadata)));
}

export function isNodeReady(node: Node): boolean {
  return isConditionTrue(node.status?.conditions, "Ready");
}

export const realNodes = those(Node, (node) => !isFakeNode(node));

const relabelledNodes = those(Node, isRelabelled);

export function hostnameCollisions(world: World): Collision[] {
  const labels = new Set(relabelledNodes(world).flatMap(byHostname));
  return collisionsAmong([...labels].flatMap((label) => world.lookup(Node, byHostname, label)));
}

/** The first few names. Each new wording costs a write, so the rest are not counted. */
export function someNames(objects: readonly KubeObject[]): string {
  const names = objects.slice(0, MOST_NAMED).map(({ metadata }) => keyOf(metadata));
  return `${names.join(", ")}${objects.length > MOST_NAMED ? " and more" : ""}`;
}
