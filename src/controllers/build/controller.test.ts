import { expect, test } from "vitest";
import { decide, NOW_MS, secondsAgo, stored } from "../../../test/support/decisions.ts";
import { BUILD_NUMBER, CONFIG_NAME, POD_NAME, RUN_POLICY, UPLOAD_AWAITED } from "../../model/build-configs.ts";
import { ConfigMap, Pod, Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import { Build, BuildConfig } from "../../model/generated/openshift-build-v1.ts";
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { REGISTRY_HOST } from "../../model/image-streams.ts";
import { controlledBy } from "../../model/object.ts";
import { buildConfigController } from "../build-config/controller.ts";
import { buildController } from "./controller.ts";

const account = stored(ServiceAccount, "builder", { secrets: [{ name: "cfg" }] });

function build(number, { phase = "New", policy = "Serial", spec, annotations } = {}) {
  return stored(Build, `app-${number}`, {
    metadata: {
      labels: { [RUN_POLICY]: policy },
      annotations: {
        [CONFIG_NAME]: "app",
        [BUILD_NUMBER]: `${number}`,
        [POD_NAME]: `app-${number}-build`,
        ...annotations,
      },
    },
    spec: { strategy: { dockerStrategy: {} }, ...spec },
    status: { phase },
  });
}

const created = (decision) => decision.of("create").map(({ draft }) => draft.metadata.name);
const podOf = (owner, status) =>
  stored(Pod, "app-1-build", {
    metadata: { ownerReferences: [controlledBy(owner)] },
    spec: { activeDeadlineSeconds: 9 },
    status,
  });

test("the ConfigMaps come before the pod", () => {
  expect(created(decide(buildController, build(1), [account]))).toEqual([
    "app-1-ca",
    "app-1-global-ca",
    "app-1-sys-config",
    "app-1-build",
  ]);
});

const stream = stored(ImageStream, "out", { spec: {} });
const output = { to: { kind: "ImageStreamTag", name: "out:latest" } };
const dockercfg = {
  type: "kubernetes.io/dockercfg",
  data: { ".dockercfg": btoa(JSON.stringify({ [REGISTRY_HOST]: { auth: btoa("a:b") } })) },
};
const cfg = stored(Secret, "cfg", dockercfg);
const [secret, named] = [stored(Secret, "s"), { name: "s" }];

test.for([
  ["CannotRetrieveServiceAccount", {}, [], account],
  ["InvalidOutputReference", { output }, [account, cfg], stream],
  ["MissingPushSecret", { output }, [account, stream], cfg],
  ["MissingPushSecret", { output: { ...output, pushSecret: named } }, [account, stream], secret],
  ["MissingPullSecret", { strategy: { dockerStrategy: { pullSecret: named } } }, [account], secret],
  ["MissingSourceSecret", { source: { git: { uri: "x" }, sourceSecret: named } }, [account], secret],
  ["MissingInputSecret", { source: { secrets: [{ secret: named }] } }, [account], secret],
  ["MissingInputConfigMap", { source: { configMaps: [{ configMap: named }] } }, [account], stored(ConfigMap, "s")],
])("%s holds a build until its input is there", ([reason, spec, present, late]) => {
  const subject = build(1, { spec });
  expect(decide(buildController, subject, present)).toMatchObject({
    actions: [],
    status: { phase: "New", reason },
    wait: { reason },
  });
  expect(created(decide(buildController, subject, [...present, late]))).toContain("app-1-build");
});

test.for([
  ["BuildPodExists", stored(Pod, "app-1-build", { spec: {}, status: { phase: "Succeeded" } })],
  ["CannotCreateCAConfigMap", stored(ConfigMap, "app-1-ca")],
])("%s: an object that only has the name is not used", ([reason, stranger]) => {
  expect(decide(buildController, build(1), [account, stranger])).toMatchObject({
    actions: [],
    status: { phase: "New", reason },
  });
});

test.for([
  ["Serial", "Serial", "Running", "waits"],
  ["Serial", "Serial", "New", "waits"],
  ["Serial", "Serial", "Failed", "starts"],
  ["Parallel", "Parallel", "Running", "starts"],
  ["Parallel", "Serial", "Running", "waits"],
  ["SerialLatestOnly", "SerialLatestOnly", "Running", "waits"],
])("a %s build after a %s one that is %s %s", ([policy, earlier, phase, expected]) => {
  const decision = decide(buildController, build(10, { policy }), [account, build(9, { policy: earlier, phase })]);
  expect([decision.wait?.reason, created(decision).length]).toEqual(
    expected === "waits" ? ["RunPolicy", 0] : [undefined, 4],
  );
});

test("SerialLatestOnly cancels a build that has not started, and no other", () => {
  const policy = "SerialLatestOnly";
  const [running, later] = [build(1, { policy, phase: "Pending" }), build(3, { policy })];
  expect(decide(buildController, build(2, { policy }), [later]).status.phase).toBe("Cancelled");
  expect(decide(buildController, running, [later, podOf(running, {})]).status.phase).toBe("Pending");
});

const killed = [{ state: { terminated: { reason: "OOMKilled", message: "last words" } } }];

test.for([
  [undefined, { phase: "Error", reason: "BuildPodDeleted" }],
  [
    { phase: "Failed", reason: "DeadlineExceeded" },
    { phase: "Failed", message: expect.stringContaining("9 s") },
  ],
  [
    { phase: "Failed", reason: "Evicted" },
    { phase: "Failed", reason: "BuildPodEvicted" },
  ],
  [
    { phase: "Failed", containerStatuses: killed },
    { reason: "OutOfMemoryKilled", logSnippet: "last words" },
  ],
  [
    { phase: "Succeeded", startTime: secondsAgo(3) },
    { phase: "Complete", duration: 3e9, conditions: [{ type: "Complete", status: "True" }] },
  ],
])("a pod that is %j ends its build", ([status, expected]) => {
  const subject = build(1, { phase: "Running" });
  expect(decide(buildController, subject, status ? [podOf(subject, status)] : []).status).toMatchObject({
    ...expected,
    completionTimestamp: secondsAgo(0),
  });
});

test("a build repeats why its pod is stuck, and replaces a ConfigMap that has gone", () => {
  const subject = build(1, { phase: "Pending" });
  const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "no room" }];
  const decision = decide(buildController, subject, [podOf(subject, { conditions })]);
  expect(decision.wait).toMatchObject({ reason: "Unschedulable", message: "Pod app-1-build: no room" });
  expect(created(decision)).toContain("app-1-ca");
});

test("a binary build whose upload was lost with its server is cancelled", () => {
  const subject = build(1, { annotations: { [UPLOAD_AWAITED]: "true" } });
  const { revisitAtMs } = decide(buildController, subject, [], { nowMs: NOW_MS - 3_600_000 });
  expect(decide(buildController, subject, [], { nowMs: revisitAtMs - 1 }).status.phase).toBe("New");
  expect(decide(buildController, subject, [], { nowMs: revisitAtMs }).status.phase).toBe("Cancelled");
});

test("history limits take the oldest finished builds of each sort", () => {
  const spec = { strategy: {}, successfulBuildsHistoryLimit: 1, failedBuildsHistoryLimit: 1 };
  const config = stored(BuildConfig, "app", { spec, status: { lastVersion: 12 } });
  const builds = ["Running", "Cancelled", "Complete", "Complete", "Failed"].map((phase, at) =>
    build(7 + at, { phase }),
  );
  expect(decide(buildConfigController, config, builds).deleted).toEqual(["app-9", "app-8"]);
});
