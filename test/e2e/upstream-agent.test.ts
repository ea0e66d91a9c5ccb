// Underway's agent as a node of upstream's control plane, with no more rights than a kubelet and a kube-proxy have.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withNetlink } from "../../src/linux/netlink.ts";
import { CHECKOUT, run } from "../support/cluster.ts";
import { eventually, webDeployment } from "../support/host.ts";
import { newHosts } from "../support/hosts.ts";

const PEER = join(CHECKOUT, "tools/peer/upstream");

/** Gives the host a second link, to the peer. */
function connect(host, peerDir) {
  const peerNetwork = `/proc/${readFileSync(join(peerDir, "state/init"), "utf8").trim()}/ns/net`;
  withNetlink(peerNetwork, (netlink) => {
    netlink.addVeth({ name: "eth1", peer: { name: "eth1", namespacePath: host.network } });
    netlink.addAddress("eth1", "192.168.78.1/24");
  });
  withNetlink(host.network, (netlink) => {
    netlink.setUp("eth1");
    netlink.addAddress("eth1", "192.168.78.2/24");
    netlink.addRoute({ destination: "10.240.0.1/32", gateway: "192.168.78.1" });
  });
}

test("the agent joins upstream's control plane, and runs a Deployment with logs, exec and a Service", async () => {
  const hosts = newHosts();
  const host = await hosts.add("upstream");
  const peerDir = join(host.scratch, "peer");
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(hosts.complaints());
    await run([PEER, "down", peerDir]).finally(() => hosts.dispose());
  }, 120_000);
  await run([PEER, "up", peerDir, "--control-plane-only"], { env: { UPSTREAM_TIMEOUT: "240" } });
  connect(host, peerDir);
  const asAdmin = ["--kubeconfig", join(peerDir, "kubeconfig")];
  const kubectl = (...args) => host.kubectl(...asAdmin, ...args);

  const agent = ["agent", "--kubeconfig", join(peerDir, "state/kubelet.kubeconfig"), "--address", "192.168.78.2"];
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
