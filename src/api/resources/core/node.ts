import { findCondition } from "../../../model/conditions.ts";
import type { Field } from "../../../model/field.ts";
import { Node, type NodeSpec, type NodeSystemInfo, type Taint } from "../../../model/generated/core-v1.ts";
import { equal } from "../../../model/json.ts";
import { labelValue, qualifiedKey } from "../../../model/names.ts";
import { NODE_ROLE_PREFIX, NOT_READY } from "../../../model/nodes.ts";
import { statusSubresource, withStatusOf, type Column, type Kind } from "../../kind.ts";
import { nodeProxy } from "../../streams/index.ts";
import { NONE, wide } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { cidr, ipFamilyOf, optional, requiredChoice, uniqueness } from "../rules.ts";
import { roundAmounts, validateAmount } from "./resource-lists.ts";

export const TAINT_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const NOT_READY_TAINT: Taint = { key: NOT_READY, effect: "NoSchedule" };

function validateTaints(taints: readonly Taint[] | undefined, at: Field): void {
  const unique = uniqueness();
  at.each(taints, ({ key, value, effect }, taint) => {
    taint.child("key").check(key, qualifiedKey);
    optional(taint.child("value"), value, labelValue);
    requiredChoice(taint.child("effect"), effect, TAINT_EFFECTS);
    unique(taint, { key, effect });
  });
}

function validateSpec(spec: NodeSpec, at: Field, old: NodeSpec | undefined): void {
  const { podCIDRs = [] } = spec;
  at.child("podCIDRs").each(podCIDRs, (range, item) => item.check(range, cidr));
  if (new Set(podCIDRs.map((range) => ipFamilyOf(range.replace(/\/.*/, "")))).size < podCIDRs.length)
    at.child("podCIDRs").invalid(podCIDRs, "may specify no more than one CIDR for each IP family");
  if (!old) return;
  for (const name of ["podCIDRs", "providerID"] as const) {
    if (old[name] && !equal(spec[name], old[name])) at.child(name).forbidden("may not be changed once it is set");
  }
  if (spec.externalID !== old.externalID) at.child("externalID").forbidden("may not be updated");
}

function validateStatus({ status }: Node, at: Field, old: Node | undefined): void {
  for (const list of ["capacity", "allocatable"] as const) {
    for (const [name, amount] of Object.entries(status?.[list] ?? {}))
      validateAmount(name, amount, at.child("status", list, name));
  }
  const unique = uniqueness();
  if (old) at.child("status", "addresses").each(status?.addresses, (address, item) => unique(item, address));
}

/** `config` belongs to a feature that upstream has removed. */
function withNewStatus(sent: Node, old: Node): Node {
  delete sent.status?.config;
  return withStatusOf(sent, old);
}

function statusCell({ spec, status }: Node): string {
  const ready = findCondition(status?.conditions, "Ready");
  const state = ready ? (ready.status === "True" ? "Ready" : "NotReady") : "Unknown";
  return spec.unschedulable ? `${state},SchedulingDisabled` : state;
}

function rolesCell({ metadata: { labels = {} } }: Node): string {
  const named = Object.keys(labels).filter((key) => key.startsWith(NODE_ROLE_PREFIX));
  const roles = new Set([...named.map((key) => key.slice(NODE_ROLE_PREFIX.length)), labels["kubernetes.io/role"]]);
  return (
    [...roles]
      .filter(Boolean)
      .toSorted((a = "", b = "") => (a < b ? -1 : 1))
      .join(",") || NONE
  );
}

function addressColumn(name: string, type: string): Column<Node> {
  return wide(name, ({ status }) => status?.addresses?.find((address) => address.type === type)?.address ?? NONE);
}

function infoColumn(name: string, field: keyof NodeSystemInfo): Column<Node> {
  return wide(name, ({ status }) => status?.nodeInfo?.[field] || "<unknown>");
}

export const nodeKind: Kind<Node> = {
  resource: Node,
  shortNames: ["no"],
  createsWithStatus: true,

  defaults({ spec, status }) {
    // Where the two disagree the older field wins, since a client that knows only that one has changed it.
    if (spec.podCIDR && spec.podCIDRs?.[0] !== spec.podCIDR) spec.podCIDRs = [spec.podCIDR];
    if (spec.podCIDRs) spec.podCIDR = spec.podCIDRs[0];
    if (status?.capacity) status.allocatable ??= { ...status.capacity };
    roundAmounts(status?.capacity, status?.allocatable);
  },
  prepare(node, old, { context }) {
    delete node.spec.configSource;
    if (old) return;
    delete node.status?.config;
    const { taints = [] } = node.spec;
    const isTainted = taints.some(
      ({ key, effect }) => key === NOT_READY_TAINT.key && effect === NOT_READY_TAINT.effect,
    );
    if (context.settings.profile === "upstream" && !isTainted) node.spec.taints = [...taints, NOT_READY_TAINT];
  },
  validate(node, at, old) {
    // Upstream reports taints under metadata.
    validateTaints(node.spec.taints, at.child("metadata", "taints"));
    validateSpec(node.spec, at.child("spec"), old?.spec);
    validateStatus(node, at, old);
  },
  warnings: ({ spec }) => (spec.externalID ? ["spec.externalID: this field is deprecated, and has no effect"] : []),

  columns: [
    { name: "Status", cell: statusCell },
    { name: "Roles", cell: rolesCell },
    ageColumn,
    { name: "Version", cell: ({ status }) => status?.nodeInfo?.kubeletVersion ?? "" },
    addressColumn("Internal-IP", "InternalIP"),
    addressColumn("External-IP", "ExternalIP"),
    infoColumn("OS-Image", "osImage"),
    infoColumn("Kernel-Version", "kernelVersion"),
    infoColumn("Container-Runtime", "containerRuntimeVersion"),
  ],
  fields: { "spec.unschedulable": ({ spec }) => String(spec.unschedulable ?? false) },
  subresources: { proxy: nodeProxy, status: { ...statusSubresource<Node>(validateStatus), merge: withNewStatus } },
};
