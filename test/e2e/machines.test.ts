// A server and agents on machines of their own.
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { eventually, webDeployment } from "../support/host.ts";
import { newHosts } from "../support/hosts.ts";

let hosts, server, one, two;
const agents = {};

beforeAll(async () => {
  hosts = newHosts();
  [server, one, two] = [await hosts.add("control"), await hosts.add("one"), await hosts.add("two")];
  await server.start("server");
  [agents.one, agents.two] = await Promise.all([one.join(server), two.join(server)]);
}, 180_000);
afterEach(({ task }) => task.result?.state === "fail" && console.error(hosts.complaints()));
afterAll(() => hosts.dispose(), 120_000);

const pods = async () => (await server.get("pods", "-l", "app=web")).items;

test("a Deployment runs across two machines, with logs and exec", async () => {
  const deployment = webDeployment("web", 2, "hello");
  const { spec } = deployment.spec.template;
  spec.containers[0].command[2] = `echo serving; ${spec.containers[0].command[2]}`;
  const apart = [{ labelSelector: { matchLabels: { app: "web" } }, topologyKey: "kubernetes.io/hostname" }];
  spec.affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } };
  await server.apply(deployment);
  await eventually(async () => (await server.get("deployment", "web")).status.readyReplicas).toBe(2);

  const nodes = (await server.get("nodes")).items;
  expect(nodes.map((node) => node.spec.podCIDR).toSorted()).toEqual(["10.128.0.0/23", "10.128.2.0/23"]);
  expect(nodes.map(({ status }) => status.addresses[0].address)).toEqual([one.address, two.address]);
  for (const { metadata } of await pods()) {
    await eventually(() => server.kubectl("logs", metadata.name)).toBe("serving\n");
    expect(await server.kubectl("exec", metadata.name, "--", "hostname")).toBe(`${metadata.name}\n`);
  }
  expect(await server.status()).toMatchObject({ state: "ready", api: server.url });
  expect(await one.status()).toMatchObject({ state: "ready", node: "one", api: server.url });
});
