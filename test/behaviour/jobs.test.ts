import { expect } from "vitest";
import { Job } from "../../src/model/generated/batch-v1.ts";
import { Pod } from "../../src/model/generated/core-v1.ts";
import { controllerOf } from "../../src/model/object.ts";
import { isPodReady } from "../../src/model/pod.ts";
import { behaviour, IDLE } from "../support/behaviour.ts";
import {
  conditionOf,
  expectCollectionDeletable,
  expectStatusWritable,
  names,
  NOWHERE,
  template,
  untilPods,
} from "../support/workloads.ts";

const INDEX = "batch.kubernetes.io/job-completion-index";
const STAY = IDLE[2];

const job = (script, spec, pod, container) => ({
  metadata: { name: "work" },
  spec: {
    template: template("work", { command: ["sh", "-c", script], ...container }, { restartPolicy: "Never", ...pod }),
    ...spec,
  },
});
const indexed = (completions, script, spec) =>
  job(script, { completionMode: "Indexed", completions, parallelism: completions, ...spec });
const pending = (spec) => job(STAY, spec, NOWHERE);
const allPods = async (t) => (await t.client.list(Pod, { namespace: t.namespace })).items;

/** Waits for the Job's end, expects this outcome and the condition that announces it, and returns the status. */
async function untilOutcome(t, type, reason) {
  const ended = await t.until(Job, "work", (it) => conditionOf(it, "Complete") || conditionOf(it, "Failed"));
  const herald = type === "Complete" ? "SuccessCriteriaMet" : "FailureTarget";
  expect(ended.status.conditions).toMatchObject([herald, type].map((each) => ({ type: each, status: "True", reason })));
  expect(ended.status).toMatchObject({ ready: 0, terminating: 0, uncountedTerminatedPods: {} });
  expect((await allPods(t)).flatMap(({ metadata }) => metadata.finalizers ?? [])).toEqual([]);
  return ended.status;
}

behaviour("a Job completes although each pod's container fails once and is restarted", [131], async (t) => {
  const script = "test -e /data/tried || { touch /data/tried; exit 1; }";
  const pod = { restartPolicy: "OnFailure", volumes: [{ name: "data", emptyDir: {} }] };
  await t.create(
    Job,
    job(script, { completions: 3, parallelism: 2 }, pod, { volumeMounts: [{ name: "data", mountPath: "/data" }] }),
  );
  const status = await untilOutcome(t, "Complete", "CompletionsReached");
  expect([status.succeeded, status.failed, status.completionTime >= status.startTime]).toEqual([3, undefined, true]);
  expect((await allPods(t)).map((it) => it.status.containerStatuses[0].restartCount)).toEqual([1, 1, 1]);
});

behaviour("each pod of an Indexed Job knows its index, and has it in its host name", [126, 133], async (t) => {
  const successPolicy = { rules: [{ succeededCount: 3 }] };
  await t.create(Job, indexed(3, "echo $JOB_COMPLETION_INDEX $(hostname)", { parallelism: 2, successPolicy }));
  expect(await untilOutcome(t, "Complete", "SuccessPolicy")).toMatchObject({ succeeded: 3, completedIndexes: "0-2" });
  const pods = await allPods(t);
  expect(pods.map(({ metadata }) => metadata.labels[INDEX] + metadata.annotations[INDEX])).toEqual(["00", "11", "22"]);
  expect(await Promise.all(pods.map((pod) => t.logs(pod)))).toEqual(["0 work-0\n", "1 work-1\n", "2 work-2\n"]);
});

for (const [row, rule] of [
  [134, { succeededCount: 1 }],
  [135, { succeededIndexes: "1" }],
]) {
  behaviour(`a success rule with ${Object.keys(rule)} ends a Job while other indexes still run`, [row], async (t) => {
    await t.create(
      Job,
      indexed(2, `[ $JOB_COMPLETION_INDEX = 1 ] || { ${STAY}; }`, { successPolicy: { rules: [rule] } }),
    );
    const status = await untilOutcome(t, "Complete", "SuccessPolicy");
    expect([status.completedIndexes, status.succeeded, status.failed]).toEqual(["1", 1, undefined]);
  });
}

behaviour("a Job tries again after a pause, and fails at its back-off limit", [], async (t) => {
  await t.create(Job, job("exit 1", { backoffLimit: 1 }));
  expect((await untilOutcome(t, "Failed", "BackoffLimitExceeded")).failed).toBe(2);
  const [one, two] = (await allPods(t)).map(({ metadata }) => Date.parse(metadata.creationTimestamp));
  expect(Math.abs(two - one)).toBeGreaterThanOrEqual(10_000);
});

behaviour("an exit code that a rule names fails the Job at once", [124], async (t) => {
  const rules = [{ action: "FailJob", onExitCodes: { operator: "In", values: [42] } }];
  await t.create(Job, job("exit 42", { podFailurePolicy: { rules } }));
  const status = await untilOutcome(t, "Failed", "PodFailurePolicy");
  const [name] = names(await allPods(t));
  expect(status.failed).toBe(1);
  expect(status.conditions[1].message).toBe(
    `Container main for pod ${t.namespace}/${name} failed with exit code 42 matching FailJob rule at index 0`,
  );
});

behaviour("a rule on DisruptionTarget keeps an eviction from counting as a failure", [123], async (t) => {
  const rules = [{ action: "Ignore", onPodConditions: [{ type: "DisruptionTarget" }] }];
  const script = "trap 'exit 1' TERM; touch /tmp/up; until [ -e /tmp/done ]; do sleep 0.2; done; sleep 1";
  await t.create(Job, job(script, { backoffLimit: 0, podFailurePolicy: { rules } }));
  const [{ metadata }] = await untilPods(t, "work", 1, isPodReady);
  const key = { namespace: t.namespace, name: metadata.name };
  await t.eventually(() => t.exec(key, "test", "-e", "/tmp/up"));
  await t.client.post(Pod, key, "eviction", { apiVersion: "policy/v1", kind: "Eviction", metadata: key });
  const [second] = await untilPods(t, "work", 1, (pod) => pod.metadata.uid !== metadata.uid && isPodReady(pod));
  await t.exec(second, "touch", "/tmp/done");
  const status = await untilOutcome(t, "Complete", "CompletionsReached");
  expect([status.succeeded, status.failed]).toEqual([1, undefined]);
});

behaviour("with a limit for each index, one that keeps failing does not stop the others", [128], async (t) => {
  await t.create(Job, indexed(3, "[ $JOB_COMPLETION_INDEX != 1 ]", { backoffLimitPerIndex: 1 }));
  const status = await untilOutcome(t, "Failed", "FailedIndexes");
  expect(status).toMatchObject({ completedIndexes: "0,2", failedIndexes: "1", succeeded: 2, failed: 2 });
  const tries = (await allPods(t)).filter(({ metadata }) => metadata.labels[INDEX] === "1");
  expect(
    tries.map(({ metadata }) => metadata.annotations["batch.kubernetes.io/job-index-failure-count"]).toSorted(),
  ).toEqual(["0", "1"]);
});

behaviour("a FailIndex rule gives an index no second try", [130], async (t) => {
  const rules = [{ action: "FailIndex", onExitCodes: { operator: "In", values: [1] } }];
  await t.create(
    Job,
    indexed(2, "[ $JOB_COMPLETION_INDEX = 1 ]", { backoffLimitPerIndex: 3, podFailurePolicy: { rules } }),
  );
  const status = await untilOutcome(t, "Failed", "FailedIndexes");
  expect(status).toMatchObject({ completedIndexes: "1", failedIndexes: "0", succeeded: 1, failed: 1 });
});

behaviour("a Job stops when more indexes have failed than it allows", [132], async (t) => {
  await t.create(Job, indexed(4, "exit 1", { parallelism: 1, backoffLimitPerIndex: 0, maxFailedIndexes: 0 }));
  expect(await untilOutcome(t, "Failed", "MaxFailedIndexesExceeded")).toMatchObject({ failedIndexes: "0", failed: 1 });
});

behaviour("a Job past its deadline fails, and is deleted when its time to live is over", [], async (t) => {
  await t.create(Job, pending({ activeDeadlineSeconds: 3 }));
  expect((await untilOutcome(t, "Failed", "DeadlineExceeded")).failed).toBe(1);
  await t.patch(Job, "work", { spec: { ttlSecondsAfterFinished: 1 } });
  await t.untilGone(Job, "work");
});

behaviour("a Job is suspended, resumed and scaled without counting a failure", [125, 129], async (t) => {
  await t.create(Job, pending({ suspend: true, completions: 4, parallelism: 2 }));
  const queued = await t.until(Job, "work", (it) => conditionOf(it, "Suspended")?.status === "True");
  expect([queued.status.startTime, await allPods(t)]).toEqual([undefined, []]);

  await t.patch(Job, "work", { spec: { suspend: false } });
  const resumed = await t.until(Job, "work", ({ status }) => status.active === 2 && status.startTime);
  expect(conditionOf(resumed, "Suspended")).toMatchObject({ status: "False", reason: "JobResumed" });
  await expectStatusWritable(t, Job, "work");
  await t.edit(Job, "work", ({ spec }) => (spec.parallelism = 1));
  await t.untilList(Pod, {}, (pods) => pods.length === 1);

  await t.patch(Job, "work", { spec: { suspend: true } });
  await t.untilList(Pod, {}, (pods) => pods.length === 0);
  const suspended = await t.until(Job, "work", ({ status }) => !status.active && !status.terminating);
  expect([suspended.status.failed, conditionOf(suspended, "Inspected").reason]).toEqual([undefined, "Patched"]);
  await expectCollectionDeletable(t, Job, "work");
});

behaviour("a Job adopts its orphan, releases a relabelled pod, and takes the rest with it", [122, 127], async (t) => {
  const { metadata } = await t.create(Job, pending({ parallelism: 2, completions: 2 }));
  const [pod] = await untilPods(t, "work", 2);
  await t.patch(Pod, pod, { metadata: { ownerReferences: null } });
  await t.until(Pod, pod, (it) => controllerOf(it)?.uid === metadata.uid);
  await t.patch(Pod, pod, { metadata: { labels: null } });
  await t.until(Pod, pod, (it) => !controllerOf(it) && !it.metadata.finalizers);
  await untilPods(t, "work", 2);

  await t.remove(Job, "work", { propagationPolicy: "Background" });
  expect(names(await t.untilList(Pod, {}, (pods) => pods.length === 1))).toEqual([pod.metadata.name]);
});

behaviour("a Job that names another manager is left alone", [], async (t) => {
  await t.create(Job, pending({ managedBy: "example.com/queue" }));
  await t.create(Job, { ...pending(), metadata: { name: "witness" } });
  await t.until(Job, "witness", ({ status }) => status.active);
  expect((await t.get(Job, "work")).status).toEqual({});
  expect(await allPods(t)).toHaveLength(1);
});
