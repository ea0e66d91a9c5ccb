// Real packets through the real kernel, in namespaces of the tests' own. They need root and nft.
import { describe, expect, test } from "vitest";
import {
  expectSoon,
  fetchFrom,
  MACHINE,
  NODE,
  nodeNetwork,
  serve,
  service,
  slice,
  udpFlow,
} from "../../../test/support/node-network.ts";
import { writeSysctls } from "../../linux/namespaces.ts";
import { withNetlink } from "../../linux/netlink.ts";
import { run } from "../../linux/run.ts";
import { networkSuite } from "./network.suite.ts";

const WEB = "172.30.1.1";
const GATEWAY = "10.128.0.1";
const both = (port: number, more = {}) =>
  ["TCP", "UDP"].map((protocol) => ({ name: protocol, protocol, port, ...more }));
const web = (spec = {}, port = {}) => service("web", WEB, both(80, port), spec);
const behindWeb = (...endpoints: unknown[]) => slice("web", both(8080), endpoints);

/** Who answers 40 connections. */
async function answerers(namespace: string, address: string, port: number) {
  const answers = await Promise.all(Array.from({ length: 40 }, () => fetchFrom(namespace, address, port)));
  return [...new Set(answers.map((answer) => answer.split(" ")[0]))].toSorted();
}

networkSuite("the bridge", nodeNetwork);

describe("pods", () => {
  test("see each other's own addresses, and reach the outside as their node", async () => {
    const lab = await nodeNetwork();
    const [a, b] = await Promise.all([lab.pod("a"), lab.pod("b")]);
    await serve(lab.machine, "machine", 443);
    expect(await fetchFrom(a.namespace, b.address, 8080)).toBe(`b ${a.address}`);
    expect(await fetchFrom(a.namespace, "127.0.0.1", 8080)).toBe("a 127.0.0.1");
    expect(await fetchFrom(lab.node, b.address, 8080)).toBe(`b ${GATEWAY}`);
    await expectSoon(() => fetchFrom(a.namespace, MACHINE, 443, 200)).toBe(`machine ${NODE}`);
  });

  test("a set-up that was cut short is finished by the next try", async () => {
    const lab = await nodeNetwork();
    const a = await lab.pod("a");
    withNetlink(a.namespace, (netlink) => netlink.setUp("eth0", false));
    expect(await lab.network.attach("a", a.namespace, [])).toEqual({ address: a.address });
    expect(await fetchFrom(lab.node, a.address, 8080)).toBe(`a ${GATEWAY}`);
  });

  test("share a host port when their addresses or protocols differ", async () => {
    const lab = await nodeNetwork();
    const port = (protocol: string, hostIP?: string) => [{ protocol, hostIP, hostPort: 9000, containerPort: 8080 }];
    const flow = await udpFlow(lab.machine, NODE, 9000, 10_000);
    await lab.pod("loopback", port("TCP", "127.0.0.1"));
    const outer = await lab.pod("outer", port("TCP", NODE));
    expect(await flow()).toBe("ECONNREFUSED");
    await lab.pod("udp", port("UDP"));
    expect(await fetchFrom(lab.node, "127.0.0.1", 9000)).toBe(`loopback ${GATEWAY}`);
    expect(await fetchFrom(lab.machine, NODE, 9000)).toBe(`outer ${MACHINE}`);
    expect(await fetchFrom(outer.namespace, NODE, 9000)).toBe(`outer ${GATEWAY}`);
    expect(await flow()).toBe(`udp ${MACHINE}`);

    await lab.restart();
    await Promise.all([lab.network.detach("outer"), lab.network.detach("udp")]);
    expect(await fetchFrom(lab.node, "127.0.0.1", 9000)).toBe(`loopback ${GATEWAY}`);
    expect([await fetchFrom(lab.machine, NODE, 9000), await flow()]).toEqual(["ECONNREFUSED", "ECONNREFUSED"]);
  });

  test("cannot reach what listens on their node's loopback", async () => {
    const lab = await nodeNetwork();
    const a = await lab.pod("a", [{ protocol: "TCP", hostPort: 9000, containerPort: 8080 }]);
    await serve(lab.node, "node", 7000);
    withNetlink(a.namespace, (netlink) => netlink.addRoute({ destination: "127.0.0.0/8", gateway: GATEWAY }));
    await run("ip", ["address", "flush", "dev", "lo"], { networkNamespace: a.namespace });
    writeSysctls("net", a.namespace, { "net.ipv4.conf.eth0.route_localnet": "1" });
    expect(await fetchFrom(a.namespace, GATEWAY, 7000)).toBe(`node ${a.address}`);
    expect(await fetchFrom(a.namespace, "127.0.0.1", 7000, 300)).toBe("no answer");
  });
});

describe("a Service", () => {
  test("spreads connections from pods, from its own backends and from the node", async () => {
    const lab = await nodeNetwork();
    const [a, b, client] = await Promise.all([lab.pod("a"), lab.pod("b"), lab.pod("client")]);
    lab.put(web(), behindWeb(a.address));
    await expectSoon(() => fetchFrom(client.namespace, WEB, 80, 200)).toBe(`a ${client.address}`);
    expect(await fetchFrom(a.namespace, WEB, 80)).toBe(`a ${GATEWAY}`);
    expect(await fetchFrom(lab.node, WEB, 80)).toBe(`a ${GATEWAY}`);
    expect(await fetchFrom(client.namespace, WEB, 81)).toBe("ECONNREFUSED");
    lab.put(behindWeb(a.address, b.address));
    await expectSoon(() => answerers(client.namespace, WEB, 80)).toEqual(["a", "b"]);
  });

  test("leads to a backend outside the cluster, as the API's does, and to one on the node", async () => {
    const lab = await nodeNetwork();
    const client = await lab.pod("client");
    await Promise.all([serve(lab.machine, "api", 8080), serve(lab.node, "node", 8080)]);
    lab.put(web(), behindWeb(MACHINE));
    for (const from of [client.namespace, lab.node])
      await expectSoon(() => fetchFrom(from, WEB, 80, 200)).toBe(`api ${NODE}`);
    lab.put(behindWeb(NODE));
    await expectSoon(() => fetchFrom(client.namespace, WEB, 80)).toBe(`node ${client.address}`);
    expect(await fetchFrom(lab.node, WEB, 80)).toMatch(/^node /);
  });

  test("falls back on terminating endpoints, and refuses when it has none", async () => {
    const lab = await nodeNetwork();
    const [a, b] = await Promise.all([lab.pod("a"), lab.pod("b")]);
    const leaving = { address: a.address, conditions: { ready: false, serving: true, terminating: true } };
    lab.put(web({}, { nodePort: 30_080 }), behindWeb(leaving, b.address));
    await expectSoon(() => answerers(lab.node, WEB, 80)).toEqual(["b"]);
    lab.put(behindWeb(leaving, { address: b.address, conditions: { ready: false } }));
    await expectSoon(() => answerers(lab.node, WEB, 80)).toEqual(["a"]);
    lab.put(behindWeb());
    for (const from of [lab.node, a.namespace])
      await expectSoon(() => answerers(from, WEB, 80)).toEqual(["ECONNREFUSED"]);
    await serve(lab.node, "squatter", 30_080);
    expect(await fetchFrom(lab.machine, NODE, 30_080)).toBe("ECONNREFUSED");
    expect(await (await udpFlow(a.namespace, WEB, 80, 10_000))()).toBe("ECONNREFUSED");
  });

  test("moves a UDP flow on when its backend leaves, and only then", async () => {
    const lab = await nodeNetwork();
    const [a, b, client] = await Promise.all([lab.pod("a"), lab.pod("b"), lab.pod("client")]);
    const flow = await udpFlow(client.namespace, WEB, 80);
    await flow();
    lab.put(web(), behindWeb(a.address));
    await expectSoon(flow).toBe(`a ${client.address}`);
    const others = await Promise.all(Array.from({ length: 20 }, () => udpFlow(client.namespace, WEB, 80, 10_000)));
    const ask = async () => new Set(await Promise.all(others.map((other) => other())));
    await ask();
    lab.put(behindWeb(a.address, b.address));
    await expectSoon(() => answerers(client.namespace, WEB, 80)).toEqual(["a", "b"]);
    expect(await ask()).toEqual(new Set([`a ${client.address}`]));
    lab.put(behindWeb(b.address));
    await expectSoon(flow).toBe(`b ${client.address}`);
    lab.removeService("web");
    await expectSoon(flow).toBe("no answer");
  });

  test("keeps a client with one backend until that leaves or affinity is switched off", async () => {
    const lab = await nodeNetwork();
    const pods = { a: await lab.pod("a"), b: await lab.pod("b"), c: await lab.pod("c") };
    const allBut = (name?: string) =>
      behindWeb(...Object.entries(pods).flatMap(([each, { address }]) => (each === name ? [] : [address])));
    lab.put(web({ sessionAffinity: "ClientIP" }, { nodePort: 30_080 }), allBut());
    await expectSoon(() => fetchFrom(lab.machine, NODE, 30_080)).toMatch(/^[abc] /);
    const chosen = await answerers(lab.machine, NODE, 30_080);
    expect(chosen).toHaveLength(1);
    lab.put(allBut(chosen[0]));
    await expectSoon(() => fetchFrom(lab.machine, NODE, 30_080)).not.toContain(`${chosen[0]} `);
    expect(await answerers(lab.machine, NODE, 30_080)).toHaveLength(1);
    lab.put(web({}, { nodePort: 30_080 }), allBut());
    await expectSoon(() => answerers(lab.machine, NODE, 30_080)).toEqual(["a", "b", "c"]);
  });

  test("keeps to its traffic policies, at node ports and external addresses", async () => {
    const lab = await nodeNetwork();
    const [here, there] = await Promise.all([lab.pod("here"), lab.pod("there")]);
    const elsewhere = { address: there.address, nodeName: "node-2" };
    const external = "192.0.2.7";
    withNetlink(lab.machine, (netlink) => netlink.addRoute({ destination: `${external}/32`, gateway: NODE }));
    lab.put(web({ externalIPs: [external] }, { nodePort: 30_080 }), behindWeb(elsewhere));
    await expectSoon(() => fetchFrom(lab.machine, NODE, 30_080)).toBe(`there ${GATEWAY}`);
    expect(await fetchFrom(lab.machine, external, 80)).toBe(`there ${GATEWAY}`);

    const local = { externalIPs: [external], externalTrafficPolicy: "Local", internalTrafficPolicy: "Local" };
    lab.put(web(local, { nodePort: 30_080 }));
    await expectSoon(() => fetchFrom(lab.machine, NODE, 30_080, 300)).toBe("no answer");
    await expectSoon(() => fetchFrom(here.namespace, WEB, 80, 300)).toBe("no answer");
    expect(await answerers(here.namespace, NODE, 30_080)).toEqual(["there"]);

    lab.put(behindWeb(elsewhere, here.address));
    await expectSoon(() => fetchFrom(lab.machine, external, 80, 300)).toBe(`here ${MACHINE}`);
    expect(await answerers(lab.machine, NODE, 30_080)).toEqual(["here"]);
    expect(await answerers(there.namespace, WEB, 80)).toEqual(["here"]);
  });

  test("takes up a connection that began before the node had heard of any Service", async () => {
    const lab = await nodeNetwork({ hearsFromApi: false });
    const client = await lab.pod("client");
    const a = await lab.pod("a", [{ protocol: "TCP", hostPort: 9000, containerPort: 8080 }]);
    const early = fetchFrom(client.namespace, WEB, 80, 30_000);
    await fetchFrom(client.namespace, a.address, 8080);
    lab.put(web(), behindWeb(a.address));
    await lab.restart();
    expect(await early).toBe(`a ${client.address}`);
  });

  test("goes on working under an agent that starts while the API is away", async () => {
    const lab = await nodeNetwork();
    const a = await lab.pod("a");
    lab.put(web(), behindWeb(a.address));
    await expectSoon(() => fetchFrom(lab.node, WEB, 80, 200)).toMatch(/^a /);
    await lab.restart({ hearsFromApi: false });
    const late = await lab.pod("late", [{ protocol: "TCP", hostPort: 9000, containerPort: 8080 }]);
    expect(await fetchFrom(late.namespace, WEB, 80)).toBe(`a ${late.address}`);
  });

  test("is served whatever other Services hold", async () => {
    const lab = await nodeNetwork();
    const [a, b] = await Promise.all([lab.pod("a"), lab.pod("b")]);
    const thief = service("thief", "172.30.1.2", both(80), { externalIPs: [WEB, "::1", "1.2.3.4 }; flush ruleset"] });
    lab.put(thief, slice("thief", both(8080), [b.address, "bad"]), slice("thief", both(70_000), [b.address], "b"));
    lab.put(web(), behindWeb(a.address));
    await expectSoon(() => answerers(lab.node, WEB, 80)).toEqual(["a"]);
  });

  test("comes back by itself, whatever someone has removed", async () => {
    const lab = await nodeNetwork();
    const [a, client] = await Promise.all([lab.pod("a"), lab.pod("client")]);
    await serve(lab.machine, "machine", 443);
    lab.put(web(), behindWeb(a.address));
    for (const damage of [
      "true",
      "nft flush ruleset",
      "nft flush chain ip underway_services translate",
      "nft flush map ip underway_services any-tcp-backends",
      "nft delete table ip underway_pods",
      "ip route flush dev underway-pods",
      // It goes on until it sees no address, and by default fails if the agent has put one back ten times.
      "ip -loops 0 address flush dev underway-pods",
      "ip link set underway-pods down",
      "ip link delete underway-pods",
    ]) {
      await run("sh", ["-c", damage], { networkNamespace: lab.node });
      await expectSoon(() => fetchFrom(client.namespace, WEB, 80, 200)).toBe(`a ${client.address}`);
      await expectSoon(() => fetchFrom(a.namespace, WEB, 80, 200)).toBe(`a ${GATEWAY}`);
      await expectSoon(() => fetchFrom(lab.node, WEB, 80, 200)).toBe(`a ${GATEWAY}`);
      await expectSoon(() => fetchFrom(client.namespace, MACHINE, 443, 200)).toBe(`machine ${NODE}`);
    }
    // A repair that meets damage still in progress fails, and is repeated.
    lab.errors.splice(0);
  });

  test("keeps its table while another program changes its own", async () => {
    const lab = await nodeNetwork();
    const [a, b] = await Promise.all([lab.pod("a"), lab.pod("b")]);
    const nft = (command: string) => run("nft", ["--handle", command], { networkNamespace: lab.node });
    const heading = async () => (await nft("list table ip underway_services")).split("\n")[0];
    lab.put(web({ sessionAffinity: "ClientIP" }), behindWeb(a.address));
    await expectSoon(() => fetchFrom(lab.node, WEB, 80, 200)).toMatch(/^a /);
    const before = await heading();
    await nft("add table ip firewall");
    lab.put(behindWeb(b.address));
    await expectSoon(() => fetchFrom(lab.node, WEB, 80, 200)).toMatch(/^b /);
    expect(await heading()).toBe(before);
  });
});
