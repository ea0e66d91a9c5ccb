// The nftables table for pods: their way out, and their host ports. It depends on nothing that the API says. Pure.
import { PORTS_FOR_PODS, SCHEMES, USUAL_PORTS } from "../router/settings.ts";
import { BRIDGE } from "./bridge.ts";
import type { Lease } from "./leases.ts";
import type { HostPort } from "./network.ts";
import { IS_OVERLAY_PACKET } from "./overlay.ts";
import { Ruleset } from "./ruleset.ts";
import type { Ranges } from "./service-rules.ts";
import { isIPv4, isPort } from "./slices.ts";

export function podRules(leases: Iterable<Lease>, ranges: Ranges): Ruleset {
  const { podCidr, clusterCidr, serviceCidr, dnsAddress } = ranges;
  const ruleset = new Ruleset();
  const target = "ipv4_addr . inet_service";
  const onOne = ruleset.declare(
    "map",
    "ports-on-one-address",
    `type ipv4_addr . inet_proto . inet_service : ${target};`,
  );
  const onAll = ruleset.declare("map", "ports-on-all-addresses", `type inet_proto . inet_service : ${target};`);
  const hairpins = ruleset.declare("set", "hairpins", "type ipv4_addr . ipv4_addr;");
  for (const { address, hostPorts } of leases) {
    for (const { protocol, hostIP, hostPort, containerPort } of hostPorts.filter(isServed)) {
      const [key, value] = [`${protocol.toLowerCase()} . ${hostPort}`, `${address} . ${containerPort}`];
      if (!hostIP || hostIP === "0.0.0.0") onAll.set(key, value);
      else onOne.set(`${hostIP} . ${key}`, value);
      hairpins.set(`${address} . ${address}`, "");
    }
  }

  const { chains } = ruleset;
  const translate = "meta l4proto { tcp, udp } dnat ip addr . port to";
  chains.set("host-ports", {
    rules: [
      `${translate} ip daddr . meta l4proto . th dport map @ports-on-one-address`,
      `${translate} meta l4proto . th dport map @ports-on-all-addresses`,
    ],
  });
  const toThisNode = [
    `ip daddr != ${dnsAddress} fib daddr type local jump host-ports`,
    // To pods, the hosts of Routes are at the address of cluster DNS, which each node has.
    ...SCHEMES.map(
      (scheme) =>
        `ip daddr ${dnsAddress} tcp dport ${USUAL_PORTS[scheme]} dnat to ${dnsAddress}:${PORTS_FOR_PODS[scheme]}`,
    ),
  ];
  for (const hook of ["prerouting", "output"])
    chains.set(`nat-${hook}`, { hook: `type nat hook ${hook} priority -99;`, rules: toThisNode });
  chains.set("nat-postrouting", {
    hook: "type nat hook postrouting priority 101;",
    rules: [
      `ip saddr ${podCidr} ip daddr != ${clusterCidr} ip daddr != 224.0.0.0/3 oif != lo masquerade`,
      `ip saddr 127.0.0.0/8 ip daddr ${podCidr} oif != lo masquerade`,
      "ct status dnat ip saddr . ip daddr @hairpins masquerade",
    ],
  });
  // After the Services' rules, if there are any yet. The address may be that of a Service which this node is about to
  // hear of. A dropped packet leaves no connection behind, so the client's next try is translated.
  const unknownService = [`ip daddr ${serviceCidr} ip daddr != ${dnsAddress} ct state new drop`];
  for (const hook of ["forward", "output"])
    chains.set(`filter-${hook}`, { hook: `type filter hook ${hook} priority 1;`, rules: unknownService });
  // The bridge routes loopback addresses for the sake of host ports. That must not open the node's loopback to pods.
  chains.set("guard-loopback", {
    hook: "type filter hook prerouting priority -300;",
    rules: ["iif != lo ip daddr 127.0.0.0/8 drop", `iifname "${BRIDGE}" ip saddr 127.0.0.0/8 drop`],
  });
  // Once masqueraded, a pod's own wrapping would pass for the node's, and could carry any source address.
  chains.set("guard-overlay", {
    hook: "type filter hook prerouting priority 0;",
    rules: [`iifname "${BRIDGE}" ${IS_OVERLAY_PACKET} drop`],
  });
  return ruleset;
}

function isServed({ protocol, hostIP, hostPort, containerPort }: HostPort): boolean {
  return ["TCP", "UDP"].includes(protocol) && (!hostIP || isIPv4(hostIP)) && isPort(hostPort) && isPort(containerPort);
}
