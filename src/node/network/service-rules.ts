// The nftables table for Services. Its rules do not grow with their number: a packet's destination is looked up in one
// map, which names a chain for that many backends, and the chain looks up a random one of them in another map. Pure.
import { cidrContains, parseCidr, type Cidr } from "../../model/ip.ts";
import type { NodeSettings } from "../settings.ts";
import { backendsOf, type Backend, type Frontend, type Outcome } from "./frontends.ts";
import { Ruleset, type NftSet } from "./ruleset.ts";

export type Ranges = Pick<NodeSettings, "podCidr" | "clusterCidr" | "serviceCidr" | "dnsAddress">;

const DESTINATION = "ip daddr . meta l4proto . th dport";
const DESTINATION_TYPE = "ipv4_addr . inet_proto . inet_service";
/** The bit of a packet's mark that asks for masquerading: by convention, the one that Kubernetes' own proxy uses. */
const MASQUERADE_BIT = "0x4000";
const MARK = `meta mark set meta mark | ${MASQUERADE_BIT}`;

/** Clients outside the cluster have maps of their own, which hold only the frontends that treat them differently. */
type Audience = "any" | "outside";

/** Something that a frontend needs in the table. Several frontends may need the same. */
type Part =
  | { readonly type: "element"; readonly set: string; readonly key: string; readonly value: string }
  | { readonly type: "set"; readonly kind: NftSet["kind"]; readonly name: string; readonly declaration: string }
  | { readonly type: "chain"; readonly name: string; readonly rules: readonly string[] };

/** Returns a function from frontends to the table, which works out the parts of each frontend only once. */
export function serviceRulesFor(ranges: Ranges): (frontends: Iterable<Frontend>) => Ruleset {
  const podRange = parseCidr(ranges.podCidr);
  const known = new WeakMap<Frontend, readonly Part[]>();
  return (frontends) => {
    const ruleset = new Ruleset();
    addFixedSets(ruleset);
    addFixedChains(ruleset, ranges);
    for (const frontend of frontends) {
      const parts = known.get(frontend) ?? partsOf(frontend, podRange);
      known.set(frontend, parts);
      for (const part of parts) {
        if (part.type === "element") ruleset.sets.get(part.set)?.elements.set(part.key, part.value);
        else if (part.type === "set") ruleset.declare(part.kind, part.name, part.declaration);
        else ruleset.chains.set(part.name, part);
      }
    }
    return ruleset;
  };
}

function addFixedSets(ruleset: Ruleset): void {
  ruleset.declare("set", "cluster-ips", "type ipv4_addr;");
  ruleset.declare("set", "hairpins", "type ipv4_addr . ipv4_addr;");
  for (const name of ["external", "refused"]) ruleset.declare("set", name, `type ${DESTINATION_TYPE};`);
  for (const name of ["any-frontends", "outside-frontends"])
    ruleset.declare("map", name, `type ${DESTINATION_TYPE} : verdict;`);
}

function addFixedChains({ chains }: Ruleset, { clusterCidr, dnsAddress }: Ranges): void {
  const fromOutside = `ip saddr != ${clusterCidr} fib saddr type != local`;
  chains.set("translate", {
    rules: [
      `${fromOutside} ${DESTINATION} vmap @outside-frontends`,
      // The backend may be on another node, whose reply would otherwise go straight to the client.
      `${DESTINATION} @external ${MARK}`,
      `ip daddr @cluster-ips ${fromOutside} ${MARK}`,
      `${DESTINATION} vmap @any-frontends`,
    ],
  });
  chains.set("refuse", { rules: ["meta l4proto tcp reject with tcp reset", "reject"] });
  // This sees only what was not translated.
  chains.set("screen", {
    rules: [
      `ip daddr ${dnsAddress} return`,
      `${DESTINATION} @refused goto refuse`,
      "ip daddr @cluster-ips goto refuse",
    ],
  });
  for (const hook of ["prerouting", "output"])
    chains.set(`nat-${hook}`, { hook: `type nat hook ${hook} priority -100;`, rules: ["jump translate"] });
  for (const hook of ["input", "forward", "output"])
    chains.set(`filter-${hook}`, { hook: `type filter hook ${hook} priority 0;`, rules: ["ct state new jump screen"] });
  chains.set("nat-postrouting", {
    hook: "type nat hook postrouting priority 100;",
    rules: [
      `meta mark & ${MASQUERADE_BIT} != 0 meta mark set meta mark ^ ${MASQUERADE_BIT} masquerade fully-random`,
      "ct status dnat ip saddr . ip daddr @hairpins masquerade",
    ],
  });
}

function element(set: string, key: string, value: string = ""): Part {
  return { type: "element", set, key, value };
}

function partsOf(frontend: Frontend, podRange: Cidr): Part[] {
  const parts = leadTo(frontend.outcome, "any", frontend);
  if (frontend.outsideOutcome) parts.push(...leadTo(frontend.outsideOutcome, "outside", frontend));
  if (frontend.isClusterIp) parts.push(element("cluster-ips", frontend.address));
  else if (frontend.outcome !== "refuse") parts.push(element("external", frontend.key));
  for (const { address } of backendsOf(frontend))
    if (cidrContains(podRange, address)) parts.push(element("hairpins", `${address} . ${address}`));
  return parts;
}

function leadTo(outcome: Outcome, audience: Audience, frontend: Frontend): Part[] {
  if (outcome === "refuse") return [element("refused", frontend.key)];
  if (outcome === "drop") return [element(`${audience}-frontends`, frontend.key, "drop")];
  const { name, rules, needs } = (frontend.affinity ? stickyChain : randomChain)(outcome, audience, frontend);
  return [...needs, { type: "chain", name, rules }, element(`${audience}-frontends`, frontend.key, `goto ${name}`)];
}

interface ChoosingChain {
  readonly name: string;
  readonly rules: readonly string[];
  /** What the rules refer to. A set comes before its elements. */
  readonly needs: readonly Part[];
}

function randomChain(backends: readonly Backend[], audience: Audience, frontend: Frontend): ChoosingChain {
  // A map for each protocol, because nft 1.0.6 cannot add a rule for an existing map whose type mentions `th dport`.
  const map = `${audience}-${frontend.protocol}-backends`;
  const destination = `ip daddr . ${frontend.protocol} dport`;
  const declaration = `typeof ${destination} . numgen random mod 1 : ${destination};`;
  const elements = backends.map(({ address, port }, n) =>
    element(map, `${frontend.address} . ${frontend.port} . ${n}`, `${address} . ${port}`),
  );
  return {
    name: `${audience}-${frontend.protocol}-one-of-${backends.length}`,
    rules: [`dnat ip addr . port to ${destination} . numgen random mod ${backends.length} map @${map}`],
    needs: [{ type: "set", kind: "map", name: map, declaration }, ...elements],
  };
}

/** Each backend has a set of its recent clients, which goes when the backend does. */
function stickyChain(backends: readonly Backend[], audience: Audience, frontend: Frontend): ChoosingChain {
  const { protocol, affinity } = frontend;
  const declaration = `type ipv4_addr; flags dynamic, timeout; timeout ${affinity?.seconds}s; size 65535;`;
  const choices = backends.map(({ address, port }) => {
    const clients = `clients-${affinity?.group}-${address}-${port}-${affinity?.seconds}s`;
    return { clients, send: `update @${clients} { ip saddr } meta l4proto ${protocol} dnat to ${address}:${port}` };
  });
  const returning = choices.map(({ clients, send }) => `ip saddr @${clients} ${send}`);
  const arriving = choices.map(({ send }, n) =>
    n === choices.length - 1 ? send : `numgen random mod ${choices.length - n} 0 ${send}`,
  );
  return {
    name: `${audience}-sticky-${frontend.address}-${protocol}-${frontend.port}`,
    rules: [...returning, ...arriving],
    needs: choices.map(({ clients }) => ({ type: "set", kind: "set", name: clients, declaration })),
  };
}
