// DeploymentConfigs through the real API and `oc`. There is no node: the test reports each pod's status.
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { deploymentConfigController } from "../src/controllers/deployment-config/controller.ts";
import { replicationController } from "../src/controllers/replica-set/controller.ts";
import { roleAggregationController } from "../src/controllers/role-aggregation/controller.ts";
import { findCondition } from "../src/model/conditions.ts";
import { journalOf, phaseOf } from "../src/model/deployment-configs.ts";
import {
  Endpoints,
  Namespace,
  Pod,
  ReplicationController,
  Service,
  ServiceAccount,
} from "../src/model/generated/core-v1.ts";
import { DeploymentConfig } from "../src/model/generated/openshift-apps-v1.ts";
import { ImageStream } from "../src/model/generated/openshift-image-v1.ts";
import { RoleBinding } from "../src/model/generated/rbac-v1.ts";
import { runController } from "../src/reconcile/loop.ts";
import { startTestApi } from "./support/api.ts";
import { run } from "./support/cluster.ts";
import { until } from "./support/until.ts";

let server, client;
const key = (name) => ({ namespace: "shop", name });
const oc = (line) =>
  run(["oc", "--cache-dir", join(server.dir, "cache"), "-n", "shop", "--as=ann", ...line.split(" ")], {
    env: { KUBECONFIG: server.kubeconfig },
  });
const bind = (role, subject) =>
  client.create(RoleBinding, {
    metadata: key(role),
    roleRef: { kind: "ClusterRole", name: role },
    subjects: [subject],
  });

function createConfig(name, spec = {}, image = "app:1") {
  const template = { metadata: { labels: { app: name } }, spec: { containers: [{ name: "app", image }] } };
  return client.create(DeploymentConfig, { metadata: key(name), spec: { replicas: 1, template, ...spec } });
}

const revision = (name, phase, replicas?) =>
  until(async () => {
    const found = await client.get(ReplicationController, key(name));
    expect([phaseOf(found), found.spec.replicas]).toEqual([phase, replicas ?? found.spec.replicas]);
    return found;
  });
const storyOf = (found) => journalOf(found).entries.map(({ text }) => text.trim());
const waitOf = async (name) =>
  findCondition((await client.get(DeploymentConfig, key(name))).status.conditions, "Waiting");

/** Pods of the image `stuck` never start. Replicas become ready, and the others succeed unless their command is `false`. */
function reportPods() {
  server.api.context.table(Pod).subscribe((_key, pod, old) => {
    if (!pod || old || pod.spec.containers[0].image === "stuck") return;
    const status =
      pod.spec.restartPolicy === "Always"
        ? { phase: "Running", conditions: [{ type: "Ready", status: "True" }] }
        : { phase: pod.spec.containers[0].command?.[0] === "false" ? "Failed" : "Succeeded", message: "on purpose" };
    client.patch(Pod, pod.metadata, { status }, { subresource: "status" }).catch(() => {}); // It may be gone.
  });
}

beforeAll(async () => {
  server = await startTestApi();
  ({ client } = server);
  for (const controller of [roleAggregationController, replicationController, deploymentConfigController])
    runController(controller, server.loopEnvironment);
  await client.create(Namespace, { metadata: { name: "shop" } });
  for (const name of ["default", "deployer"]) await client.create(ServiceAccount, { metadata: key(name) });
  await bind("admin", { kind: "User", name: "ann" });
  await bind("system:deployer", { kind: "ServiceAccount", ...key("deployer") });
  reportPods();
});
afterAll(() => server.stop());

test("a rolling update keeps within its limits, and the history within its own", async () => {
  await createConfig("roll", { replicas: 2, revisionHistoryLimit: 0, strategy: { rollingParams: { maxSurge: 1 } } });
  await revision("roll-1", "Complete", 2);
  await oc("set image dc/roll app=app:2 --source=docker");
  expect(storyOf(await revision("roll-2", "Complete", 2))).toEqual([
    "--> Rolling out roll-2 to 2 (keep 2 pods available, don't exceed 3 pods)",
    "Scaling roll-2 to 1",
    "Scaling roll-1 down to 1",
    "Scaling roll-2 to 2",
    "Scaling roll-1 down to 0",
    "--> Success",
  ]);
  await until(async () => expect(await client.find(ReplicationController, key("roll-1"))).toBeUndefined());
  await oc("scale dc/roll --replicas=3");
  await revision("roll-2", "Complete", 3);
  expect(await oc("autoscale dc/roll --max=3")).toContain("autoscaled");
  expect(await oc("get dc/roll")).toMatch(/roll +2 +3 +\d +config\n/);
});

test("a Recreate that times out goes back to the last good revision, and says why", async () => {
  await createConfig("late", { strategy: { type: "Recreate" } });
  await revision("late-1", "Complete", 1);
  const template = { spec: { containers: [{ name: "app", image: "stuck" }] } };
  await client.patch(DeploymentConfig, key("late"), {
    spec: { template, strategy: { recreateParams: { timeoutSeconds: 1 } } },
  });
  await revision("late-2", "Failed", 0);
  await revision("late-1", "Complete", 1);
  await until(async () => expect((await waitOf("late")).message).toMatch(/late-2 failed: timed out after 1 s/));
  await expect(oc("rollout status dc/late")).rejects.toThrow('"late-2" has failed progressing: timed out');
});

test("a stuck rollout shows its pod's wait, and is cancelled, retried and superseded", async () => {
  await createConfig("stop", {}, "stuck");
  await until(async () => expect((await waitOf("stop")).message).toMatch(/stop-1: Pod stop-1-\w+: .* node/));
  await oc("rollout cancel dc/stop");
  await revision("stop-1", "Failed", 0);
  await expect(oc("rollout status dc/stop")).rejects.toThrow("was cancelled");
  await oc("rollout retry dc/stop");
  await revision("stop-1", "Running", 1);
  await oc("set image dc/stop app=app:1 --source=docker");
  await revision("stop-2", "Complete", 1);
  expect(storyOf(await revision("stop-1", "Failed", 0)).at(-1)).toBe("error: newer deployment was found running");
});

test("changes to a paused config make one revision when it is resumed", async () => {
  await createConfig("held");
  await revision("held-1", "Complete");
  await oc("rollout pause dc/held");
  await oc("set probe dc/held --readiness --open-tcp=8080");
  await oc("set volume dc/held --add --name=scratch --mount-path=/scratch");
  await oc("set resources dc/held --limits=memory=64Mi");
  await oc("set deployment-hook dc/held --post --failure-policy=ignore --volumes=scratch -e A=b -- false");
  await expect(oc("rollout status dc/held")).rejects.toThrow("is paused");
  await oc("rollout resume dc/held");
  expect(await oc("rollout status dc/held")).toContain('"held-2" successfully rolled out');
  expect(await oc("logs --version=2 dc/held")).toContain("--> post: Failed, which is ignored");
  expect((await client.get(Pod, key("held-2-hook-post"))).spec.containers[0]).toMatchObject({
    env: expect.arrayContaining([{ name: "A", value: "b" }]),
    resources: { limits: { memory: "64Mi" } },
    volumeMounts: expect.arrayContaining([{ name: "scratch", mountPath: "/scratch" }]),
  });
});

test("an image trigger fills in the image and follows its tag, until a rollback", async () => {
  const tag = (version) => oc(`tag --source=docker --reference example.test/app:${version} app:latest`);
  const imageOf = async (name) => (await revision(name, "Complete")).spec.template.spec.containers[0].image;
  const imageChangeParams = { automatic: true, containerNames: ["app"], from: { name: "app" } };
  await createConfig("auto", { triggers: [{ type: "ImageChange", imageChangeParams }] }, "");
  await expect(oc("rollout latest dc/auto")).rejects.toThrow("ImageStreamTag shop/app:latest has no image");
  await tag(1);
  expect(await imageOf("auto-1")).toBe("example.test/app:1");
  await tag(2);
  expect(await imageOf("auto-2")).toBe("example.test/app:2");
  expect(await oc("rollback auto")).toContain("images triggers were disabled");
  expect(await imageOf("auto-3")).toBe("example.test/app:1");

  await tag(3);
  await oc("rollout latest dc/auto");
  expect(await imageOf("auto-4")).toBe("example.test/app:3");
  await oc("set triggers dc/auto --auto");
  await tag(4);
  expect(await imageOf("auto-5")).toBe("example.test/app:4");
  expect(await oc("rollout history dc/auto")).toMatch(/2\s+Complete\s+image change\n3\s+Complete\s+manual change/);
});

test("a test rollout tags its image with the deployer's rights, and then scales to nothing", async () => {
  const post = (namespace) => ({
    failurePolicy: "Abort",
    tagImages: [{ to: { kind: "ImageStreamTag", namespace, name: "proven:latest" } }],
  });
  await createConfig("trial", { test: true, strategy: { rollingParams: { post: post("shop") } } });
  await revision("trial-1", "Complete", 0);
  expect((await client.get(ImageStream, key("proven"))).spec.tags).toMatchObject([{ from: { name: "app:1" } }]);
  await createConfig("reach", { strategy: { rollingParams: { post: post("default") } } });
  expect(storyOf(await revision("reach-1", "Failed", 0)).at(-1)).toMatch(/post hook failed.*shop:deployer" cannot/);
});

test("a custom strategy runs as the deployer, and its outcome is the rollout's", async () => {
  const strategy = (command) => ({ type: "Custom", customParams: { image: "mine", command: [command] } });
  await createConfig("own", { strategy: strategy("true") });
  await createConfig("bad", { strategy: strategy("false") });
  await revision("own-1", "Complete", 1);
  await revision("bad-1", "Failed", 0);
  expect((await client.get(Pod, key("own-1-deploy"))).spec.serviceAccountName).toBe("deployer");
});

test("oc idle finds the config behind a Service, and scales it to nothing", async () => {
  await createConfig("idle");
  await revision("idle-1", "Complete", 1);
  const [{ metadata }] = (await client.list(Pod, { labelSelector: "app=idle" })).items;
  const ports = [{ port: 80 }];
  const addresses = [{ ip: "10.128.0.5", targetRef: { kind: "Pod", ...key(metadata.name) } }];
  await client.create(Service, { metadata: key("idle"), spec: { ports } });
  await client.create(Endpoints, { metadata: key("idle"), subsets: [{ addresses, ports }] });
  expect(await oc("idle idle")).toContain('DeploymentConfig "shop/idle" has been idled');
  await revision("idle-1", "Complete", 0);
});

test("pruning takes old revisions, and leaves the running one", async () => {
  await createConfig("old");
  await revision("old-1", "Complete");
  await oc("rollout latest dc/old");
  await revision("old-2", "Complete");
  await oc("adm prune deployments --keep-complete=0 --keep-younger-than=0s --confirm");
  expect(await oc("get rc -l openshift.io/deployment-config.name=old -o name")).toBe("replicationcontroller/old-2\n");
});

test.each([
  [{ triggers: [] }, "", "containers[0].image: Required"],
  [{ selector: { app: "other" } }, "app", "does not match template"],
  [{ strategy: { rollingParams: { maxSurge: 0, maxUnavailable: "0%" } } }, "app", "cannot be 0"],
  [{ strategy: { rollingParams: { pre: { failurePolicy: "Abort" } } } }, "app", "exactly one of execNewPod"],
  [{ triggers: [{ type: "ImageChange" }] }, "app", "imageChangeParams: Required"],
  [{ minReadySeconds: 600 }, "app", "less than the timeout"],
  [{ template: undefined }, "app", "spec.template: Required"],
])("a faulty config is refused with its cause (%#)", async (spec, image, cause) => {
  await expect(createConfig("faulty", spec, image)).rejects.toThrow(cause);
});
