// Views of the nodes that cost a healthy cluster nothing to follow.
import { Node } from "../model/generated/core-v1.ts";
import { byHostname, type Collision, collisionsAmong, isRelabelled } from "../model/hostnames.ts";
import { isFakeNode } from "../model/nodes.ts";
import type { World } from "../reconcile/world.ts";
import { those } from "./selection.ts";

export const realNodes = those(Node, (node) => !isFakeNode(node));

const relabelledNodes = those(Node, isRelabelled);

export function hostnameCollisions(world: World): Collision[] {
  const labels = new Set(relabelledNodes(world).flatMap(byHostname));
  return collisionsAmong([...labels].flatMap((label) => world.lookup(Node, byHostname, label)));
}
