import { BlockList } from "node:net";
import type { Field } from "../../../model/field.ts";
import {
  NetworkPolicy,
  type IPBlock,
  type NetworkPolicyPeer,
  type NetworkPolicyPort,
} from "../../../model/generated/networking-v1.ts";
import { portName, portNumber } from "../../../model/names.ts";
import type { Kind } from "../../kind.ts";
import { selectorCell } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { validateLabelSelector } from "../metadata.ts";
import { cidr, ipFamilyOf, optional, passes, PROTOCOLS, required } from "../rules.ts";

function validatePort({ protocol, port, endPort }: NetworkPolicyPort, at: Field): void {
  const end = at.child("endPort");
  at.child("protocol").oneOf(protocol, PROTOCOLS);
  if (typeof port === "number") {
    at.child("port").check(port, portNumber);
    if (endPort !== undefined && endPort < port) end.invalid(port, "must be greater than or equal to `port`");
    optional(end, endPort, portNumber);
    return;
  }
  optional(at.child("port"), port, portName);
  if (endPort !== undefined)
    end.invalid(
      endPort,
      `may not be specified when \`port\` is ${port === undefined ? "not specified" : "non-numeric"}`,
    );
}

function partsOf(range: string): { address: string; bits: number; family: "ipv4" | "ipv6" } {
  const [address = "", bits] = range.split("/");
  if (ipFamilyOf(address) === "IPv6") return { address, bits: Number(bits), family: "ipv6" };
  return { address: address.split(".").map(Number).join("."), bits: Number(bits), family: "ipv4" };
}

function isStrictlyWithin(inner: string, outer: string): boolean {
  const [part, whole] = [partsOf(inner), partsOf(outer)];
  const block = new BlockList();
  block.addSubnet(whole.address, whole.bits, whole.family);
  return part.family === whole.family && part.bits > whole.bits && block.check(part.address, part.family);
}

function validateBlock(block: IPBlock, at: Field): void {
  if (!passes(at, () => required(at.child("cidr"), block.cidr, cidr))) return;
  at.child("except").each(block.except, (range, field) => {
    if (passes(field, () => field.check(range, cidr)) && !isStrictlyWithin(range, block.cidr))
      field.invalid(range, "must be a strict subset of `cidr`");
  });
}

function validatePeer({ podSelector, namespaceSelector, ipBlock }: NetworkPolicyPeer, at: Field): void {
  validateLabelSelector(podSelector, at.child("podSelector"));
  validateLabelSelector(namespaceSelector, at.child("namespaceSelector"));
  if (ipBlock) validateBlock(ipBlock, at.child("ipBlock"));
  const selects = podSelector ?? namespaceSelector;
  if (!selects && !ipBlock) at.required("must specify a peer");
  if (selects && ipBlock) at.forbidden("may not specify both ipBlock and another peer");
}

export const networkPolicyKind: Kind<NetworkPolicy> = {
  resource: NetworkPolicy,
  shortNames: ["netpol"],
  defaults({ spec }) {
    for (const { ports = [] } of [...(spec.ingress ?? []), ...(spec.egress ?? [])])
      for (const port of ports) port.protocol ??= "TCP";
    if (!spec.policyTypes?.length) spec.policyTypes = spec.egress?.length ? ["Ingress", "Egress"] : ["Ingress"];
  },
  validate({ spec: { podSelector, ingress, egress, policyTypes = [] } }, root) {
    const at = root.child("spec");
    validateLabelSelector(podSelector, at.child("podSelector"));
    at.child("ingress").each(ingress, ({ ports, from }, rule) => {
      rule.child("ports").each(ports, validatePort);
      rule.child("from").each(from, validatePeer);
    });
    at.child("egress").each(egress, ({ ports, to }, rule) => {
      rule.child("ports").each(ports, validatePort);
      rule.child("to").each(to, validatePeer);
    });
    if (policyTypes.length > 2)
      at.child("policyTypes").invalid(policyTypes, "may not specify more than two policyTypes");
    else at.child("policyTypes").each(policyTypes, (type, field) => field.oneOf(type, ["Ingress", "Egress"]));
  },
  generationOf: ({ spec }) => spec,
  columns: [{ name: "Pod-Selector", cell: ({ spec }) => selectorCell(spec.podSelector) }, ageColumn],
};
