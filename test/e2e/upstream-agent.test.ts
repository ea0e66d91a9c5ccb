// Underway's agent as a node of upstream's control plane, with no more rights than a kubelet and a kube-proxy have.
import { expect, test } from "vitest";
import { eventually, webDeployment } from "../support/host.ts";
import { testHosts } from "../support/hosts.ts";
import { upstreamBeside } from "../support/upstream-control-plane.ts";

test("the agent joins upstream's control plane, and runs a Deployment with logs, exec and a Service", async () => {
  const host = await testHosts().add("upstream");
  const upstream = await upstreamBeside(host);
  const asAdmin = ["--kubeconfig", upstream.adminKubeconfig];
  const kubectl = (...args) => host.kubectl(...asAdmin, ...args);

  const agent = ["agent", "--kubeconfig", upstream.nodeKubeconfig, "--address", upstream.hostAddress];
  expect((await host.tryUnderway(...agent)).stderr).toContain("bind it to the role system:node-proxier");
  await kubectl("create", "clusterrolebinding", "proxy", "--clusterrole=system:node-proxier", "--group=system:nodes");
  await eventually(async () => (await host.tryUnderway(...agent)).stderr).toContain("give one with --pod-cidr");
  await host.start(...agent, "--pod-cidr", "10.245.0.0/24");
  await host.loadBusybox();

  const deployment = webDeployment("web", 2, "hello");
  const [{ command }] = deployment.spec.template.spec.containers;
  command[2] = `echo serving; ${command[2]}`;
  await kubectl("apply", "-f", "-", { input: JSON.stringify(deployment) });
  await kubectl("expose", "deployment", "web", "--port=8080");
  await eventually(async () => (await host.get(...asAdmin, "deployment", "web")).status.readyReplicas).toBe(2);
  await eventually(() => kubectl("logs", "deployment/web")).toBe("serving\n");
  await eventually(() => kubectl("exec", "deployment/web", "--", "wget", "-qO-", "web:8080")).toBe("hello\n");
  expect(await host.status()).toMatchObject({ state: "ready", node: "upstream", podCidr: "10.245.0.0/24" });

  await kubectl("delete", "deployment", "web");
  await eventually(async () => (await host.get(...asAdmin, "pods")).items).toEqual([]);
}, 400_000);
