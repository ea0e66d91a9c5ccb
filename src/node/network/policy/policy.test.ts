import { describe, expect, test } from "vitest";
import { expectSoon, fetchFrom, MACHINE, nodeNetwork, serve, udpFlow } from "../../../../test/support/node-network.ts";
import { writeSysctls } from "../../../linux/namespaces.ts";
import { run } from "../../../linux/run.ts";
import { keyOf } from "../../../model/object.ts";
import { podAddressOf } from "../../../model/pod-address.ts";
import { Table } from "../../../model/table.ts";
import { policyRules } from "./rules.ts";

const app = (name: string) => ({ matchLabels: { app: name } });
const policy = (spec, name = "p") => ({
  kind: "NetworkPolicy",
  metadata: { namespace: "shop", name, uid: name },
  spec: { podSelector: {}, policyTypes: [spec.egress ? "Egress" : "Ingress"], ...spec },
});
const pod = (name: string, { namespace = "shop", podIP, phase, port = 8080, ...spec } = {}) => ({
  kind: "Pod",
  metadata: { namespace, name, uid: name, labels: { app: name } },
  spec: { containers: [{ ports: [{ name: "http", containerPort: port }] }], ...spec },
  status: { podIP, phase },
});

describe("the rules", () => {
  const tableOf = (...objects) => {
    const table = new Table();
    for (const each of objects) table.set(keyOf(each.metadata), each);
    return table;
  };
  const others = [
    pod("api", { podIP: "10.128.2.2", port: 9000 }),
    pod("api", { namespace: "ops", podIP: "10.128.2.3" }),
    pod("probe", { namespace: "ops", podIP: "10.128.2.4" }),
    pod("done", { podIP: "10.128.2.5", phase: "Succeeded" }),
    pod("host", { podIP: "100.64.0.12", hostNetwork: true }),
    pod("former-holder", { namespace: "ops", podIP: "10.128.0.2" }),
  ];
  const rulesOf = (spec) =>
    policyRules({
      policies: tableOf(policy(spec)),
      namespaces: tableOf(...["shop", "ops"].map((name) => ({ metadata: { name, labels: { app: name } } }))),
      pods: tableOf(...others.map(podAddressOf)),
      ownPods: [podAddressOf(pod("web", { podIP: "10.128.0.2" }))],
    });
  const elements = (spec, set: string) => [...rulesOf(spec).sets.get(set).elements.keys()].toSorted();
  const ingress = (rule) => rulesOf({ ingress: [rule] }).chains.get("ingress-policy-p").rules;

  test("are none where no policy selects a pod of the node", () => {
    expect(rulesOf({ podSelector: app("api") }).chains.size).toBe(0);
  });

  test.each([
    [{ podSelector: {} }, ["10.128.0.2", "10.128.2.2"]],
    [{ podSelector: app("api") }, ["10.128.2.2"]],
    [{ namespaceSelector: app("ops") }, ["10.128.2.3", "10.128.2.4"]],
    [{ namespaceSelector: {}, podSelector: app("api") }, ["10.128.2.2", "10.128.2.3"]],
    [{ namespaceSelector: app("nowhere") }, []],
  ])("resolve %j to the pods that now hold addresses of their own", (peer, addresses) => {
    expect(elements({ ingress: [{ from: [peer] }] }, "ingress-policy-p-0-pods")).toEqual(addresses);
  });

  test("hold no text of a policy's that nft would read as its own", () => {
    const text = '"; flush ruleset';
    const { chains } = policyRules({
      policies: tableOf({
        ...policy({ ingress: [{ from: [{ ipBlock: { cidr: `10.0.0.0/8${text}` } }], ports: [{ port: text }] }] }),
        metadata: { namespace: "shop", name: text, uid: "p" },
      }),
      namespaces: tableOf(),
      pods: tableOf(),
      ownPods: [podAddressOf(pod("web", { podIP: "10.128.0.2" }))],
    });
    const rules = [...chains.values()].flatMap((chain) => chain.rules);
    expect(rules.filter((rule) => rule.includes("flush"))).toEqual([
      'jump ingress-policy-p comment "shop/???flush?ruleset"',
    ]);
  });

  test("take a port's name from the pod that is connected to", () => {
    const [peers, ports] = [[{ podSelector: app("api") }], [{ port: "http" }]];
    expect(elements({ ingress: [{ from: peers, ports }] }, "ingress-policy-p-0-ports")).toEqual([
      "10.128.0.2 . 6 . 8080",
    ]);
    expect(elements({ egress: [{ to: peers, ports }] }, "egress-policy-p-0-ports")).toEqual(["10.128.2.2 . 6 . 9000"]);
    expect(elements({ egress: [{ ports: [{ port: "http", protocol: "UDP" }] }] }, "egress-policy-p-0-ports")).toEqual(
      [],
    );
  });

  test("allow everything for an empty list, and nothing for a list that matches nothing", () => {
    expect(ingress({ from: [], ports: [] })).toEqual(["accept"]);
    expect(ingress({ from: [{ ipBlock: { cidr: "::/0" } }] })).toEqual([]);
  });
});

describe("a node", () => {
  const DROPPED = "no answer";

  test.each(["1", "0"])("isolates a pod from its first packet, with bridge-nf-call-iptables=%s", async (value) => {
    const lab = await nodeNetwork();
    await serve(lab.machine, "machine", 443);
    const denial = policy({ podSelector: app("web"), policyTypes: ["Ingress", "Egress"] });
    const client = await lab.pod("client");
    await expectSoon(() => fetchFrom(client.namespace, MACHINE, 443, 200)).toMatch(/^machine/);
    writeSysctls("net", lab.node, { "net.bridge.bridge-nf-call-iptables": value });
    lab.put(denial, pod("web"), pod("client"));
    const web = await lab.pod("web");
    const attempts = [fetchFrom(client.namespace, web.address, 8080, 300), fetchFrom(web.namespace, MACHINE, 443, 300)];
    expect(await Promise.all(attempts)).toEqual([DROPPED, DROPPED]);
    expect(await fetchFrom(lab.node, web.address, 8080)).toMatch(/^web/);

    lab.remove(denial);
    await expectSoon(() => fetchFrom(client.namespace, web.address, 8080, 200)).toBe(`web ${client.address}`);
    await expectSoon(() => run("nft", ["list tables"], { networkNamespace: lab.node })).not.toContain("policies");
  });

  test("keeps to ranges and protocols, and follows a pod's labels", async () => {
    const lab = await nodeNetwork();
    const ports = [{ port: 8000, endPort: 8079 }, { protocol: "UDP" }, { protocol: "SCTP", port: 8080 }];
    lab.put(policy({ podSelector: app("web"), ingress: [{ ports }] }), pod("web"), pod("client"));
    const [web, client] = await Promise.all([lab.pod("web"), lab.pod("client")]);
    expect(await fetchFrom(client.namespace, web.address, 8079)).toBe("ECONNREFUSED");
    expect(await fetchFrom(client.namespace, web.address, 8080, 300)).toBe(DROPPED);
    expect(await (await udpFlow(client.namespace, web.address, 8080, 10_000))()).toMatch(/^web/);
    lab.put({ ...pod("web"), metadata: { ...pod("web").metadata, labels: {} } });
    await expectSoon(() => fetchFrom(client.namespace, web.address, 8080, 200)).toMatch(/^web/);
  });

  test("that cannot hear the API keeps its rules, and connects no pod whose policies it does not know", async () => {
    const lab = await nodeNetwork();
    lab.put(policy({}), pod("web"), pod("late"), pod("free", { namespace: "ops" }));
    const web = await lab.pod("web");
    await lab.restart({ hearsFromApi: false });
    await expect(lab.pod("late")).rejects.toThrow("until its namespace's NetworkPolicies are known");
    const free = await lab.pod("free");
    expect(await fetchFrom(free.namespace, web.address, 8080, 300)).toBe(DROPPED);
  });
});
