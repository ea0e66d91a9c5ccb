// The nftables table for Services. Its rules do not grow with their number: a packet's destination is looked up in one
// map, which names a chain for that many backends, and the chain looks up a random one of them in another map. Pure.
import { cidrContains, parseCidr } from "../../model/ip.ts";
import type { NodeSettings } from "../settings.ts";
import { backendsOf, type Backend, type Frontend, type Outcome } from "./frontends.ts";
import { Ruleset } from "./ruleset.ts";

export type Ranges = Pick<NodeSettings, "podCidr" | "clusterCidr" | "serviceCidr" | "dnsAddress">;

const DESTINATION = "ip daddr . meta l4proto . th dport";
const DESTINATION_TYPE = "ipv4_addr . inet_proto . inet_service";
/** The bit of a packet's mark that asks for masquerading: by convention, the one that Kubernetes' own proxy uses. */
const MASQUERADE_BIT = "0x4000";
const MARK = `meta mark set meta mark | ${MASQUERADE_BIT}`;

/** Clients outside the cluster have maps of their own, which hold only the frontends that treat them differently. */
type Audience = "any" | "outside";

export function serviceRules(frontends: ReadonlyMap<string, Frontend>, ranges: Ranges): Ruleset {
  const ruleset = new Ruleset();
  const clusterIps = ruleset.declare("set", "cluster-ips", "type ipv4_addr;");
  const external = ruleset.declare("set", "external", `type ${DESTINATION_TYPE};`);
  const refused = ruleset.declare("set", "refused", `type ${DESTINATION_TYPE};`);
  const hairpins = ruleset.declare("set", "hairpins", "type ipv4_addr . ipv4_addr;");
  const verdictMaps = {
    any: ruleset.declare("map", "any-frontends", `type ${DESTINATION_TYPE} : verdict;`),
    outside: ruleset.declare("map", "outside-frontends", `type ${DESTINATION_TYPE} : verdict;`),
  };
  addFixedChains(ruleset, ranges);

  const lead = (audience: Audience, key: string, frontend: Frontend, outcome: Outcome): void => {
    const verdicts = verdictMaps[audience];
    if (outcome === "refuse") refused.set(key, "");
    else if (outcome === "drop") verdicts.set(key, "drop");
    else if (frontend.affinity) verdicts.set(key, `goto ${stickyChain(ruleset, audience, frontend, outcome)}`);
    else verdicts.set(key, `goto ${pickChain(ruleset, audience, frontend, outcome)}`);
  };
  const podRange = parseCidr(ranges.podCidr);
  for (const [key, frontend] of frontends) {
    if (frontend.isClusterIp) clusterIps.set(frontend.address, "");
    else if (frontend.outcome !== "refuse") external.set(key, "");
    lead("any", key, frontend, frontend.outcome);
    if (frontend.outsideOutcome) lead("outside", key, frontend, frontend.outsideOutcome);
    for (const { address } of backendsOf(frontend))
      if (cidrContains(podRange, address)) hairpins.set(`${address} . ${address}`, "");
  }
  return ruleset;
}

function addFixedChains({ chains }: Ruleset, { clusterCidr, serviceCidr, dnsAddress }: Ranges): void {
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
      // It may belong to a Service that this node is about to hear of, and then the client's next try succeeds.
      `ip daddr ${serviceCidr} drop`,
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

function pickChain(ruleset: Ruleset, audience: Audience, frontend: Frontend, backends: readonly Backend[]): string {
  // A map for each protocol, because nft 1.0.6 cannot add a rule for an existing map whose type mentions `th dport`.
  const map = `${audience}-${frontend.protocol}-backends`;
  const destination = `ip daddr . ${frontend.protocol} dport`;
  const elements = ruleset.declare("map", map, `typeof ${destination} . numgen random mod 1 : ${destination};`);
  for (const [n, { address, port }] of backends.entries())
    elements.set(`${frontend.address} . ${frontend.port} . ${n}`, `${address} . ${port}`);

  const name = `${audience}-${frontend.protocol}-one-of-${backends.length}`;
  const rules = [`dnat ip addr . port to ${destination} . numgen random mod ${backends.length} map @${map}`];
  ruleset.chains.set(name, { rules });
  return name;
}

/** Each backend has a set of its recent clients, which goes when the backend does. */
function stickyChain(ruleset: Ruleset, audience: Audience, frontend: Frontend, backends: readonly Backend[]): string {
  const { protocol, affinity } = frontend;
  const returning: string[] = [];
  const arriving: string[] = [];
  for (const [n, { address, port }] of backends.entries()) {
    const clients = `clients-${affinity?.group}-${address}-${port}-${affinity?.seconds}s`;
    ruleset.declare(
      "set",
      clients,
      `type ipv4_addr; flags dynamic, timeout; timeout ${affinity?.seconds}s; size 65535;`,
    );
    const send = `update @${clients} { ip saddr } meta l4proto ${protocol} dnat to ${address}:${port}`;
    returning.push(`ip saddr @${clients} ${send}`);
    arriving.push(n === backends.length - 1 ? send : `numgen random mod ${backends.length - n} 0 ${send}`);
  }
  const name = `${audience}-sticky-${frontend.address}-${protocol}-${frontend.port}`;
  ruleset.chains.set(name, { rules: [...returning, ...arriving] });
  return name;
}
