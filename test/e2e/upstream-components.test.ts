// Upstream's kube-scheduler and kube-controller-manager, in place of Underway's own.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { issueCertificate } from "../../src/model/x509.ts";
import { eventually, runPod, testCluster, webDeployment } from "../support/host.ts";
import { BUSYBOX } from "../support/images.ts";
import { startProgram, WATCH_ERROR } from "../support/programs.ts";

/** Starts a component under its own user, which only the standard role of that name and the `groups` give rights. */
async function startComponent(cluster, name, groups, ...flags) {
  const { ca } = JSON.parse(readFileSync(join(cluster.dir, "credentials.json"), "utf8"));
  const validity = { notBeforeMs: Date.now() - 60_000, notAfterMs: Date.now() + 3_600_000 };
  const user = { commonName: `system:${name}`, organizations: groups };
  const { cert, key } = issueCertificate(ca, user, ["client auth"], validity);
  const kubeconfig = JSON.parse(await cluster.kubectl("config", "view", "--raw", "-o", "json"));
  kubeconfig.users[0].user = { "client-certificate-data": btoa(cert), "client-key-data": btoa(key) };
  writeFileSync(join(cluster.scratch, `${name}.json`), JSON.stringify(kubeconfig));
  writeFileSync(join(cluster.scratch, "ca.crt"), ca.cert);
  const program = startProgram([name, `--kubeconfig=${name}.json`, "--secure-port=0", ...flags], {
    cwd: cluster.scratch,
  });
  onTestFinished(async ({ task }) => {
    await program.stop();
    if (task.result?.state === "fail") console.error(program.lines(/^[^I]/).slice(-40).join("\n"));
  });
  return program;
}

const managersOf = ({ metadata }) => metadata.managedFields.map(({ manager }) => manager);

test("upstream's scheduler and controller manager run workloads on Underway's API server and node", async () => {
  const cluster = await testCluster().start("--without=controllers,scheduler");
  const { kubectl } = cluster;
  const items = async (...args) => (await cluster.get("--show-managed-fields", ...args)).items;
  expect(await cluster.status()).toMatchObject({ state: "ready", without: ["scheduler", "controllers"] });
  await cluster.createNamespace("shop");
  await kubectl("config", "set-context", "--current", "--namespace=shop");
  await cluster.apply(webDeployment("web", 2, "hello"));
  expect(await items("replicasets")).toEqual([]);
  expect(await items("serviceaccounts", "--field-selector=metadata.name=default")).toEqual([]);

  const managerFlags = ["--root-ca-file=ca.crt", "--flex-volume-plugin-dir=plugins"];
  const manager = await startComponent(cluster, "kube-controller-manager", ["system:masters"], ...managerFlags);
  await eventually(() => items("pods")).toHaveLength(2);
  await eventually(async () => (await cluster.get("node/node-1")).spec.taints).toBeUndefined();
  expect((await items("pods")).map(({ spec }) => spec.nodeName)).toEqual([undefined, undefined]);
  const scheduler = await startComponent(cluster, "kube-scheduler", []);
  await kubectl("rollout", "status", "deployment/web", "--timeout=120s");
  const pods = await items("pods");
  expect(managersOf(pods[0])).toContain("kube-controller-manager");

  await kubectl("expose", "deployment", "web", "--port=80", "--target-port=8080");
  const addresses = async () =>
    (await items("endpointslices"))
      .flatMap(({ endpoints }) => endpoints ?? [])
      .map((each) => each.addresses[0])
      .toSorted();
  await eventually(addresses).toEqual(pods.map(({ status }) => status.podIP).toSorted());
  expect(await runPod(cluster, "client", "until timeout 5 wget -qO- http://web 2>/dev/null; do sleep 0.2; done")).toBe(
    "hello\n",
  );

  await kubectl("create", "job", "once", `--image=${BUSYBOX}`, "--", "echo", "done");
  await kubectl("wait", "job/once", "--for=condition=Complete", "--timeout=120s");
  expect(await kubectl("logs", "job/once")).toBe("done\n");

  await kubectl("delete", "job/once", "--cascade=foreground", "--timeout=120s");
  await kubectl("delete", "deployment/web");
  await eventually(() => kubectl("get", "replicasets,pods", "-o", "name")).toBe("pod/client\n");

  await kubectl("delete", "namespace/shop", "--timeout=120s");
  expect(await items("pods,services,endpointslices,serviceaccounts,configmaps,events")).toEqual([]);

  for (const program of [manager, scheduler]) {
    const { spec } = await cluster.get("-n", "kube-system", "lease", program.name);
    expect(Date.parse(spec.renewTime)).toBeGreaterThan(Date.parse(spec.acquireTime));
    expect(program.lines(/successfully acquired lease/i)).toHaveLength(1);
    expect([...program.lines(WATCH_ERROR), ...program.lines(/is forbidden: User/)]).toEqual([]);
    expect(program.isRunning).toBe(true);
  }
});

test("--without is checked, remembered, and undone by none", async () => {
  const cluster = testCluster();
  expect(await cluster.tryUnderway("up", "--without=sheduler")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('"scheduler", "controllers"'),
  });
  await cluster.start("--without=scheduler");
  await cluster.kubectl("run", "waiting", `--image=${BUSYBOX}`, "--restart=Never", "--", "true");
  await expect(cluster.underway("up", "--without=none")).rejects.toThrow("running with other options");
  await cluster.underway("down");
  await cluster.underway("up");
  expect(await cluster.underway("status")).toMatch(/^Without +scheduler$/m);
  expect((await cluster.get("pod/waiting")).spec.nodeName).toBeUndefined();

  await cluster.underway("down");
  await cluster.underway("up", "--without=none");
  await eventually(async () => (await cluster.get("pod/waiting")).status.phase).toBe("Succeeded");
});
