import { expect } from "vitest";
import { Service } from "../../src/model/generated/core-v1.ts";
import { behaviour, podSpec } from "../support/behaviour.ts";
import { CLIENT, trafficTools } from "../support/traffic.ts";

const NEEDS_DNS = { underwayOnly: "the peer has no cluster DNS" };

/** `search` goes through the C library and the pod's search list. Any other type asks for exactly that name. */
const LOOK_UP = `
  const lookUp = async ([type, name]) =>
    type === "search"
      ? (await dns.promises.lookup(name, { all: true, family: 4 })).map((each) => each.address)
      : (await dns.promises.resolve(name, type)).map((each) => (each.port ? each.name + ":" + each.port : each));
  const all = process.argv.slice(1).map((question) => lookUp(question.split(" ")).catch((error) => [error.code]));
  Promise.all(all).then((found) => console.log(JSON.stringify(found.map((each) => each.sort().join(" ")))));`;

function dnsTools(tools) {
  const traffic = trafficTools(tools);
  return {
    ...traffic,
    domain: `${tools.namespace}.svc.cluster.local`,
    /** Takes answers by question, as in `{ "A web.shop.svc.cluster.local": "172.30.0.9" }`. */
    expectNames: (pod, expected) =>
      tools.eventually(async () => {
        const questions = Object.keys(expected);
        const answers = await traffic.evaluate(pod, LOOK_UP, ...questions);
        expect(Object.fromEntries(questions.map((question, n) => [question, answers[n]]))).toEqual(expected);
      }),
  };
}

const reverse = (address) => `${address.split(".").toReversed().join(".")}.in-addr.arpa`;

behaviour("a pod's hosts file holds its own short and full names", [188], async ({ runToEnd, namespace }) => {
  const container = { command: ["sh", "-c", "hostname -i; cat /etc/hosts"] };
  const spec = podSpec(container, { hostname: "first", subdomain: "members" });
  const [address, ...lines] = (await runToEnd({ metadata: { name: "reader" }, spec })).main.split("\n");
  const fullName = `first.members.${namespace}.svc.cluster.local`;
  expect(lines.map((line) => line.split(/\s+/))).toContainEqual([address, fullName, "first"]);
});

behaviour("a pod can have a name server and a search list of its own", [195], async (tools) => {
  const { pod, expectNames } = dnsTools(tools);
  // Answers with 192.0.2.80 under custom.test, and with NXDOMAIN elsewhere.
  const script = `${CLIENT.script};
    const udp = dgram.createSocket("udp4", (query, from) => {
      const known = query.includes("\\x06custom\\x04test");
      const record = Buffer.from(known ? "c00c00010001000000050004c0000250" : "", "hex");
      const reply = Buffer.concat([query.subarray(0, query.indexOf(0, 12) + 5), record]);
      reply.set([0x81, known ? 0x80 : 0x83, 0, 1, 0, known ? 1 : 0, 0, 0, 0, 0], 2);
      udp.send(reply, from.port, from.address);
    }).bind(53);`;
  const server = await pod("server", { script });
  const dnsConfig = { nameservers: [server.status.podIP], searches: ["custom.test"] };
  const client = await pod("client", { ...CLIENT, dnsPolicy: "None", dnsConfig });
  await expectNames(client, { "search short": "192.0.2.80", "A kubernetes.default.svc.cluster.local": "ENOTFOUND" });
});

behaviour(
  "Services and pods have full, partial, reverse and SRV names",
  [190, 191, 192, 193, 194],
  async (tools) => {
    const { pod, service, domain, expectNames, expectAnswers } = dnsTools(tools);
    const [api, web, first, second, onNode] = await Promise.all([
      tools.get(Service, { namespace: "default", name: "kubernetes" }),
      service("web"),
      pod("a", { hostname: "first", subdomain: "members" }),
      pod("b"),
      pod("on-node", { ...CLIENT, hostNetwork: true, dnsPolicy: "ClusterFirstWithHostNet" }),
      service("members", { clusterIP: "None" }),
    ]);
    const [a, b, clusterIp] = [first.status.podIP, second.status.podIP, web.spec.clusterIP];
    const dashed = b.replaceAll(".", "-");
    const expected = {
      "A kubernetes.default.svc.cluster.local": api.spec.clusterIP,
      "search kubernetes.default": api.spec.clusterIP,
      "search web": clusterIp,
      [`search web.${tools.namespace}`]: clusterIp,
      [`search web.${tools.namespace}.svc`]: clusterIp,
      [`AAAA web.${domain}`]: "ENODATA",
      [`A absent.${domain}`]: "ENOTFOUND",
      [`SRV _http._tcp.web.${domain}`]: `web.${domain}:80`,
      [`PTR ${reverse(clusterIp)}`]: `web.${domain}`,
      "search members": [a, b].toSorted().join(" "),
      "search first.members": a,
      [`A first.members.${domain}`]: a,
      [`SRV _http._tcp.members.${domain}`]: `${dashed}.members.${domain}:8080 first.members.${domain}:8080`,
      [`PTR ${reverse(a)}`]: `first.members.${domain}`,
      [`A ${dashed}.${tools.namespace}.pod.cluster.local`]: b,
    };
    await Promise.all([second, onNode].map((from) => expectNames(from, expected)));
    await expectAnswers(second, { "tcp://web:80": "a:8080 b:8080" });
  },
  NEEDS_DNS,
);

behaviour(
  "an ExternalName Service is an alias, as it changes and as other types turn into it",
  [189, 216, 219],
  async (tools) => {
    const { pod, service, domain, expectNames, expectAnswers } = dnsTools(tools);
    const [client, target] = await Promise.all([
      pod("web"),
      service("target"),
      service("alias", { type: "ExternalName", externalName: "one.example.test" }),
      service("inner"),
      service("outer", { type: "NodePort" }),
    ]);
    await expectNames(client, { [`CNAME alias.${domain}`]: "one.example.test" });
    await tools.patch(Service, "alias", { spec: { externalName: "two.example.test" } });
    await expectNames(client, { [`CNAME alias.${domain}`]: "two.example.test" });
    const changed = await tools.patch(Service, "alias", { spec: { type: "ClusterIP", externalName: null } });
    await expectNames(client, { [`A alias.${domain}`]: changed.spec.clusterIP });

    for (const name of ["inner", "outer"]) {
      const { spec } = await tools.patch(Service, name, {
        spec: { type: "ExternalName", externalName: `target.${domain}` },
      });
      expect([spec.clusterIP, spec.ports[0].nodePort]).toEqual([undefined, undefined]);
      await expectNames(client, {
        [`CNAME ${name}.${domain}`]: `target.${domain}`,
        [`search ${name}`]: target.spec.clusterIP,
      });
    }
    await expectAnswers(client, { "tcp://inner:80": "web:8080" });
  },
  NEEDS_DNS,
);
