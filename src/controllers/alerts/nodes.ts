import { findCondition, isConditionTrue } from "../../model/conditions.ts";
import { Node } from "../../model/generated/core-v1.ts";
import { describeCollision } from "../../model/hostnames.ts";
import { gauge } from "../../model/prometheus.ts";
import { WAITING } from "../../reconcile/wait.ts";
import { someNames } from "../kinds.ts";
import { hostnameCollisions } from "../node-health.ts";
import { those } from "../selection.ts";
import type { Rule } from "./controller.ts";

export const hostnameLabelCollision: Rule = {
  name: "HostnameLabelCollision",
  severity: "critical",
  operator: "kube-scheduler",
  evaluate(world) {
    const [collision, ...others] = hostnameCollisions(world);
    if (!collision) return {};
    const more = others.length > 0 ? ` (${others.length} more labels are shared too)` : "";
    return { firing: { message: describeCollision(collision) + more, objects: collision.nodes } };
  },
  measure: (world) =>
    gauge("underway_hostname_label_collisions", "Hostname labels that nodes share.", hostnameCollisions(world).length),
};

const heldNodes = those(
  Node,
  ({ status }) => findCondition(status?.conditions, WAITING)?.reason === "NodesSilentTogether",
);

export const nodesSilentTogether: Rule = {
  name: "NodesSilentTogether",
  severity: "critical",
  operator: "network",
  evaluate(world) {
    const objects = heldNodes(world);
    if (objects.length === 0) return {};
    const message =
      `Nodes fell silent together (${someNames(objects)}), so the likely cause is one that they share: ` +
      "their network, or their way to the server. Evictions and fencing are held";
    return { firing: { message, objects } };
  },
  measure: (world) =>
    gauge("underway_nodes_silent_together", "Silent nodes whose evictions are held.", heldNodes(world).length),
};

const fullNodes = those(Node, ({ status }) => isConditionTrue(status?.conditions, "DiskPressure"));

export const nodeDiskFilling: Rule = {
  name: "NodeDiskFilling",
  severity: "warning",
  operator: "storage",
  evaluate(world) {
    const objects = fullNodes(world);
    const pressure = findCondition(objects[0]?.status?.conditions, "DiskPressure");
    return { firing: pressure && { message: `Disk is short on ${someNames(objects)}: ${pressure.message}`, objects } };
  },
  measure: (world) => gauge("underway_nodes_under_disk_pressure", "Nodes short of disk.", fullNodes(world).length),
};
