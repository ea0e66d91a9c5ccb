import { expect, test } from "vitest";
import { attempt } from "../support/cluster.ts";
import { eventually, testCluster, webDeployment } from "../support/host.ts";

test("fake nodes report their pods as running, refuse logs and exec, and let pods go", async () => {
  const cluster = testCluster();
  await cluster.underway("up", "--fake-nodes", "2");
  await cluster.underway("up", "--fake-nodes", "5");
  expect((await cluster.get("nodes", "-l", "underway.dev/fake=true")).items).toHaveLength(5);
  const web = webDeployment("web", 20, "never served");
  web.spec.template.spec.nodeSelector = { "underway.dev/fake": "true" };
  await cluster.apply(web);
  await cluster.kubectl("rollout", "status", "deployment/web", "--timeout=120s");
  const { items } = await cluster.get("pods");
  expect(new Set(items.map(({ status }) => status.podIP)).size).toBe(20);

  const { name } = items[0].metadata;
  for (const args of [
    ["logs", name],
    ["exec", name, "--", "true"],
  ]) {
    expect((await attempt(["kubectl", ...args], { env: cluster.env })).stderr).toMatch(/node "fake-\d" is fake/);
  }
  await cluster.kubectl("delete", "deployment", "web");
  await eventually(async () => (await cluster.get("pods")).items).toEqual([]);

  const refusal = async (...args) => (await cluster.tryUnderway(...args)).stderr;
  expect(await refusal("up", "--fake-nodes", "1")).toContain("none can be removed");
  expect(await refusal("node", "kill", "fake-1")).toContain('no local node "fake-1"');
  expect(await refusal("node", "add", "server")).toContain("node-1 to node-250");
  expect(await refusal("node", "fence", "node-9")).toContain('no node "node-9"');
  expect(await refusal("up", "--fence-command", "/no/such/program")).toContain("path of a program");
});
