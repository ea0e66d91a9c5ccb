// The agent's half and the controller's, with a real API between them and no more than a node's rights.
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { expectSoon, fetchFrom, MACHINE, NODE, nodeNetwork, serve } from "../../../test/support/node-network.ts";
import { loadBalancerController } from "../../controllers/load-balancer/controller.ts";
import { dialFrom, listenIn } from "../../linux/sockets.ts";
import { Node, Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { PUBLISHED_PORTS } from "../../model/load-balancer.ts";
import { runController } from "../../reconcile/loop.ts";

async function start(options = {}) {
  const { client, overHttp, issue, loopEnvironment, stop } = await startTestApi();
  onTestFinished(stop);
  runController(loadBalancerController, loopEnvironment);
  const lab = await nodeNetwork({ client: overHttp(issue("system:node:node-1", "system:nodes")), ...options });
  const namespace = "default";
  return {
    lab,
    client,
    register: () =>
      client.create(Node, {
        metadata: { name: "node-1" },
        status: { addresses: [{ type: "InternalIP", address: NODE }] },
      }),
    remove: (name: string) => client.delete(Service, { namespace, name }),
    async expose(name: string, address: string, port = 8080) {
      await client.create(EndpointSlice, {
        metadata: { namespace, name, labels: { "kubernetes.io/service-name": name } },
        addressType: "IPv4",
        ports: [{ port }],
        endpoints: [{ addresses: [address] }],
      });
      await client.create(Service, {
        metadata: { namespace, name },
        spec: { type: "LoadBalancer", ports: [{ port: 80 }] },
      });
    },
    async publishedPort(name: string) {
      const read = () => client.get(Service, { namespace, name });
      await expectSoon(async () => (await read()).status?.loadBalancer?.ingress?.[0]?.ip).toBe("127.0.0.1");
      return JSON.parse((await read()).metadata.annotations?.[PUBLISHED_PORTS] ?? "{}")[80] ?? 80;
    },
  };
}

test("two Services that want one port both answer, and each keeps its port over a restart", async () => {
  const { lab, register, remove, expose, publishedPort } = await start();
  const at = (port: number) => expectSoon(() => fetchFrom(lab.machine, "127.0.0.1", port));
  await expose("first", (await lab.pod("first")).address);
  await at(80).toMatch(/^first /);
  await register();
  expect(await publishedPort("first")).toBe(80);

  await expose("second", (await lab.pod("second")).address);
  const other = await publishedPort("second");
  await at(other).toMatch(/^second /);
  await remove("first");
  await at(80).toBe("ECONNREFUSED");
  await lab.restart();
  await at(other).toMatch(/^second /);
  expect(await publishedPort("second")).toBe(other);
});

test("a client that has finished sending still gets the whole answer", async () => {
  const { lab, register, expose, publishedPort } = await start();
  const { namespace, address } = await lab.pod("echo");
  const echo = createServer({ allowHalfOpen: true }, (socket) => {
    const chunks: Buffer[] = [];
    socket.on("data", (chunk) => chunks.push(chunk)).on("end", () => socket.end(Buffer.concat(chunks)));
  });
  await listenIn(namespace, echo, address, 7);
  onTestFinished(() => void echo.close());
  await Promise.all([register(), expose("echo", address, 7)]);
  const port = await publishedPort("echo");
  const echoed = async () => text((await dialFrom(lab.machine)("127.0.0.1", port)).end("x".repeat(2 ** 22)));
  await expectSoon(async () => (await echoed()).length).toBe(2 ** 22);
});

test("a machine publishes at its own address, and leaves a port that is taken to its owner", async () => {
  const { lab, client, register, remove, expose } = await start({ isMachine: true });
  const [a] = await Promise.all([lab.pod("a"), register(), serve(lab.node, "sshd", 22)]);
  const key = { namespace: "default", name: "web" };
  const addresses = async () => (await client.get(Service, key)).status.loadBalancer?.ingress?.map(({ ip }) => ip);
  await expose("web", a.address);
  await expectSoon(addresses).toEqual([NODE]);
  await expectSoon(() => fetchFrom(lab.machine, NODE, 80)).toBe("a 10.128.0.1");

  await client.patch(Service, key, { spec: { ports: [{ port: 22 }] } });
  await expectSoon(addresses).toBeUndefined();
  expect(await fetchFrom(lab.machine, NODE, 22)).toBe(`sshd ${MACHINE}`);
  await client.patch(Service, key, { spec: { ports: [{ port: 80 }] } });
  await expectSoon(addresses).toEqual([NODE]);
  await remove("web");
  await expectSoon(() => fetchFrom(lab.machine, NODE, 80)).toBe("ECONNREFUSED");
});
