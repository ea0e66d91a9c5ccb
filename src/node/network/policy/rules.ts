// The nftables table for NetworkPolicies, as one node needs it. Pure.
//
// A new connection is judged twice, after a Service's address has been translated: by its source's egress chain and by
// its destination's ingress chain. A pod has such a chain only if a policy isolates it. The chain tries each of those
// policies, which all their pods share, and drops what none of them accepts.
import type { Namespace } from "../../../model/generated/core-v1.ts";
import type {
  IPBlock,
  NetworkPolicy,
  NetworkPolicyPeer,
  NetworkPolicyPort,
} from "../../../model/generated/networking-v1.ts";
import { addressIn, tryParseCidr } from "../../../model/ip.ts";
import { keyOf } from "../../../model/object.ts";
import type { PodAddress } from "../../../model/pod-address.ts";
import { matchesSelector } from "../../../model/selectors.ts";
import { byNamespace, type ReadonlyTable } from "../../../model/table.ts";
import { Ruleset } from "../ruleset.ts";
import { isIPv4, isPort } from "../slices.ts";
import { selectsRouter } from "./router.ts";

export interface PolicyFacts {
  readonly policies: ReadonlyTable<NetworkPolicy>;
  readonly namespaces: ReadonlyTable<Namespace>;
  /** The cluster's pods, as the API knows them. */
  readonly pods: ReadonlyTable<PodAddress>;
  /** This node's pods, with the addresses that it gave them, which the API may not know yet. */
  readonly ownPods: readonly PodAddress[];
  /** The addresses from which the routers of all nodes come. */
  readonly routers?: readonly string[];
}

const DIRECTIONS = [
  { name: "egress", type: "Egress", own: "saddr", other: "daddr", priority: 2 },
  { name: "ingress", type: "Ingress", own: "daddr", other: "saddr", priority: 3 },
] as const;
type Direction = (typeof DIRECTIONS)[number];

/** Without chains if no policy selects any of the node's pods. */
export function policyRules(facts: PolicyFacts): Ruleset {
  const ruleset = new Ruleset();
  for (const direction of DIRECTIONS) {
    const { name, type, own, other, priority } = direction;
    for (const { metadata, address } of facts.ownPods) {
      const policies = facts.policies
        .lookup(byNamespace, metadata.namespace ?? "")
        .filter(
          ({ spec }) => spec.policyTypes?.includes(type) && matchesSelector(spec.podSelector ?? {}, metadata.labels),
        );
      if (policies.length === 0 || !isIPv4(address)) continue;
      const jumps = policies.map((policy) => {
        const chain = `${name}-policy-${policy.metadata.uid}`;
        if (!ruleset.chains.has(chain)) addPolicy(ruleset, chain, { policy, direction, facts });
        // nft has no escape for a quote.
        const comment = keyOf(policy.metadata).replaceAll(/[^\w./-]/g, "?");
        return `jump ${chain} comment "${comment.slice(0, 120)}"`;
      });
      // A pod that reaches itself through a Service is never stopped.
      ruleset.chains.set(`${name}-${address}`, {
        rules: [`ip ${other} ${address} accept`, ...jumps.toSorted(), "drop"],
      });
      ruleset.declare("map", `${name}-isolated`, "type ipv4_addr : verdict;").set(address, `goto ${name}-${address}`);
      ruleset.chains.set(name, {
        hook: `type filter hook forward priority ${priority};`,
        rules: ["ct state established,related accept", `ip ${own} vmap @${name}-isolated`],
      });
    }
  }
  return ruleset;
}

interface Scope {
  readonly policy: NetworkPolicy;
  readonly direction: Direction;
  readonly facts: PolicyFacts;
}

function addPolicy(ruleset: Ruleset, chain: string, scope: Scope): void {
  const { policy, direction, facts } = scope;
  const allowances =
    direction.name === "ingress"
      ? (policy.spec.ingress ?? []).map(({ from = [], ports = [] }) => ({ peers: from, ports }))
      : (policy.spec.egress ?? []).map(({ to = [], ports = [] }) => ({ peers: to, ports }));

  const rules = allowances.flatMap(({ peers, ports }, n) => {
    const pods = peers.flatMap((peer) => podsOf(peer, scope));
    const places = peers.flatMap(({ ipBlock }) => (ipBlock ? blockMatch(ipBlock, direction) : []));
    const isOnlyPods = peers.length > 0 && places.length === 0;
    if (peers.some(({ ipBlock }) => !ipBlock)) {
      const addresses = ruleset.declare("set", `${chain}-${n}-pods`, "type ipv4_addr;");
      for (const { address } of pods) if (isIPv4(address)) addresses.set(address, "");
      if (direction.name === "ingress" && peers.some(selectsRouter))
        for (const address of facts.routers ?? []) addresses.set(address, "");
      places.push(`ip ${direction.other} @${chain}-${n}-pods`);
    }

    const services = ports.flatMap(numberedMatch);
    if (ports.some(({ port }) => typeof port === "string")) {
      // A name means a port of the pod that is connected to.
      const targets = direction.name === "ingress" ? facts.ownPods : isOnlyPods ? pods : allPods(facts);
      const set = ruleset.declare("set", `${chain}-${n}-ports`, "type ipv4_addr . inet_proto . inet_service;");
      for (const target of targets) for (const element of namedPorts(target, ports)) set.set(element, "");
      services.push(`ip daddr . meta l4proto . th dport @${chain}-${n}-ports`);
    }

    // An empty list allows everything. One whose entries all match nothing does not.
    return (peers.length > 0 ? places : [""]).flatMap((place) =>
      (ports.length > 0 ? services : [""]).map((service) => [place, service, "accept"].filter(Boolean).join(" ")),
    );
  });
  ruleset.chains.set(chain, { rules });
}

function allPods({ pods, ownPods }: PolicyFacts): PodAddress[] {
  return withOwn(pods.all(), ownPods, ownPods);
}

/** The node knows best which of its addresses is whose. */
function withOwn(
  known: readonly PodAddress[],
  own: readonly PodAddress[],
  allOwn: readonly PodAddress[],
): PodAddress[] {
  const here = new Set(allOwn.map(({ address }) => address));
  return [...known.filter(({ address }) => !here.has(address)), ...own];
}

function podsOf({ podSelector, namespaceSelector }: NetworkPolicyPeer, { policy, facts }: Scope): PodAddress[] {
  if (!podSelector && !namespaceSelector) return [];
  const namespaces = new Set(
    namespaceSelector
      ? facts.namespaces
          .all()
          .filter(({ metadata }) => matchesSelector(namespaceSelector, metadata.labels))
          .map(({ metadata }) => metadata.name)
      : [policy.metadata.namespace ?? ""],
  );
  const known = [...namespaces].flatMap((namespace) => facts.pods.lookup(byNamespace, namespace));
  const own = facts.ownPods.filter(({ metadata }) => namespaces.has(metadata.namespace ?? ""));
  return withOwn(known, own, facts.ownPods).filter(({ metadata }) =>
    matchesSelector(podSelector ?? {}, metadata.labels),
  );
}

/** None for an IPv6 block. */
function blockMatch({ cidr, except = [] }: IPBlock, { other }: Direction): string[] {
  const [range, ...holes] = [cidr, ...except].map((text) => {
    const parsed = tryParseCidr(text);
    return parsed && `${addressIn(parsed, 0)}/${parsed.prefixLength}`;
  });
  if (!range || holes.includes(undefined)) return [];
  return [[`ip ${other} ${range}`, ...holes.map((hole) => `ip ${other} != ${hole}`)].join(" ")];
}

/** By number, because nft looks some names up in /etc/protocols. */
const PROTOCOL_NUMBERS = { TCP: 6, UDP: 17, SCTP: 132 } as const;

function numberedMatch({ protocol = "TCP", port, endPort }: NetworkPolicyPort): string[] {
  if (typeof port === "string") return [];
  const match = `meta l4proto ${PROTOCOL_NUMBERS[protocol]}`;
  if (port === undefined) return [match];
  return [`${match} th dport ${endPort && endPort > port ? `${port}-${endPort}` : port}`];
}

function namedPorts({ address, ports = [] }: PodAddress, wanted: readonly NetworkPolicyPort[]): string[] {
  if (!isIPv4(address)) return [];
  return ports
    .filter(({ port }) => isPort(port))
    .filter((own) => wanted.some(({ port, protocol = "TCP" }) => port === own.name && protocol === own.protocol))
    .map(({ protocol, port }) => `${address} . ${PROTOCOL_NUMBERS[protocol]} . ${port}`);
}
