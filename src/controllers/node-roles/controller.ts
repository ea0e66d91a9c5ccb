import { Node } from "../../model/generated/core-v1.ts";
import { NODE_ROLE_PREFIX } from "../../model/nodes.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";

/** A node may not name its own role, so the server does. One that has any role keeps what its administrator chose. */
export function nodeRoleController(controlPlaneNode: string | undefined): Controller<Node> {
  return {
    name: "node-role-controller",
    resource: Node,
    waitCondition: "RoleWaiting",
    selects: ({ metadata }) => !Object.keys(metadata.labels ?? {}).some((key) => key.startsWith(NODE_ROLE_PREFIX)),

    decide(node) {
      const roles = node.metadata.name === controlPlaneNode ? ["control-plane", "master", "worker"] : ["worker"];
      const labels = Object.fromEntries(roles.map((role) => [`${NODE_ROLE_PREFIX}${role}`, ""]));
      return { actions: [patch(Node, node, { metadata: { labels } })] };
    },
  };
}
