import { join } from "node:path";
import { expect, test } from "vitest";
import { attempt, run } from "../support/cluster.ts";
import { eventually, testCluster } from "../support/host.ts";

const CHART = join(import.meta.dirname, "chart");

test("Helm 4 installs, tests, upgrades, rolls back and uninstalls a chart, and waits as told", async () => {
  const cluster = await testCluster().start();
  const homes = ["CACHE", "CONFIG", "DATA"].map((home) => [`HELM_${home}_HOME`, join(cluster.scratch, "helm")]);
  const helm = (...args) =>
    run(["helm", "-n", "shop", ...args], { env: { ...cluster.env, ...Object.fromEntries(homes) } });
  const kubectl = (...args) => cluster.kubectl("-n", "shop", ...args);
  const get = (...args) => cluster.get("-n", "shop", ...args);
  const upgrade = (values, timeout = "120s") =>
    helm("upgrade", "web", CHART, "--set", values, "--wait", "--timeout", timeout);
  const page = () => kubectl("exec", "deployment/web", "--", "wget", "-qO-", "http://127.0.0.1:8080");
  async function expectRolledOut() {
    const { metadata, status } = await get("deployment/web");
    expect(status).toMatchObject({
      observedGeneration: metadata.generation,
      replicas: 1,
      updatedReplicas: 1,
      availableReplicas: 1,
    });
  }
  expect(await helm("version", "--short")).toMatch(/^v4\./);

  await helm("install", "web", CHART, "--create-namespace", "--wait", "--timeout=120s");
  await expectRolledOut();
  expect(await kubectl("logs", "job/web-migrate")).toBe("migrating to revision 1\n");
  expect(await helm("test", "web", "--logs")).toMatch(/Phase: +Succeeded[^]*hello/);

  await upgrade("greeting=welcome,secret=true");
  await expectRolledOut();
  await eventually(page).toBe("welcome");
  expect(atob((await get("secret/web")).data.node)).toBe("node-1");

  await helm("rollback", "web", "1", "--wait", "--timeout=120s");
  await expectRolledOut();
  await eventually(page).toBe("hello");
  await expect(get("secret/web")).rejects.toThrow("NotFound");

  await expect(upgrade("hookExitCode=3")).rejects.toThrow(/pre-upgrade hooks failed[^]*Job Failed/);

  const absentImage = ["--set", "image=localhost/absent:1", "--no-hooks"];
  await expect(helm("upgrade", "web", CHART, ...absentImage, "--wait", "--timeout=2s")).rejects.toThrow(
    /deadline exceeded|exceed context deadline/,
  );
  expect((await get("deployment/web")).status.availableReplicas).toBe(1);
  const history = JSON.parse(await helm("history", "web", "-o", "json"));
  expect(history.map(({ status }) => status)).toEqual(["superseded", "superseded", "deployed", "failed", "failed"]);

  await helm("uninstall", "web", "--wait", "--timeout=120s");
  const left = () => kubectl("get", "deployments,replicasets,services,endpointslices,secrets,configmaps", "-o", "name");
  const projectsOwn = /^(configmap\/.*-ca\.crt|secret\/.*-dockercfg-.*)\n/gm;
  await eventually(async () => (await left()).replace(projectsOwn, "")).toBe("");
  await eventually(() => kubectl("get", "pods", "-l", "app=web", "-o", "name")).toBe("");

  await installWithFixedUid(cluster, Object.fromEntries(homes));
});

/** As an ordinary user, in a project. */
async function installWithFixedUid(cluster, homes) {
  const { oc, kubeconfig } = await cluster.login();
  const helm = (...args) => attempt(["helm", ...args], { env: { ...cluster.env, ...homes, KUBECONFIG: kubeconfig } });
  const identity = () => oc("exec", "deployment/web", "--", "sh", "-c", "echo $(id -u) $(id -g) $(whoami)");
  await oc("new-project", "fixed");
  const { annotations } = (await cluster.get("namespace/fixed")).metadata;
  const uid = parseInt(annotations["openshift.io/sa.scc.uid-range"]);
  const fault = `runAsUser: Invalid value: 1001: must be in the ranges: [${uid}, ${uid + 9999}]`;

  const installed = await helm("install", "web", CHART, "--set", "runAsUser=1001", "--no-hooks");
  expect(installed).toMatchObject({ code: 0, stderr: expect.stringContaining("its pods would be refused") });
  const waiting = 'jsonpath={.status.conditions[?(@.type=="Waiting")].message}';
  await eventually(() => oc("get", "deployment/web", "-o", waiting)).toContain(fault);
  const grant = ["adm", "policy", "add-scc-to-user", "nonroot-v2", "-z", "default", "-n", "fixed"];
  await expect(oc(...grant)).rejects.toThrow("forbidden");
  await cluster.oc(...grant);
  await oc("rollout", "status", "deployment/web", "--timeout=120s");
  expect(await identity()).toBe("1001 0 1001\n");

  expect(await helm("upgrade", "web", CHART, "--reset-values", "--no-hooks")).toMatchObject({ code: 0, stderr: "" });
  await eventually(identity).toBe(`${uid} 0 ${uid}\n`);
}
