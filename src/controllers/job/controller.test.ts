import fc from "fast-check";
import { expect, test } from "vitest";
import { decide, NOW_MS, readyFor, secondsAgo, stored, storedPod } from "../../../test/support/decisions.ts";
import { timestamp } from "../../model/clock.ts";
import { Job } from "../../model/generated/batch-v1.ts";
import { controlledBy } from "../../model/object.ts";
import { isPodFinished } from "../../model/pod.ts";
import { finishedJobCollector, jobFinalizerSweeper } from "./clean-up.ts";
import { jobController as controller } from "./controller.ts";
import { Indexes } from "./indexes.ts";
import { finalConditionOf } from "./outcome.ts";
import { indexOf, isTracked, TRACKING_FINALIZER } from "./pods.ts";

const labels = { app: "work" };

function jobOf(spec, status) {
  const template = { metadata: { labels }, spec: { containers: [] } };
  return stored(Job, "work", {
    spec: { selector: { matchLabels: labels }, template, parallelism: 1, completions: 1, ...spec },
    status,
  });
}

function worker(name, status, metadata) {
  const ownership = { labels, ownerReferences: [controlledBy(jobOf())], finalizers: [TRACKING_FINALIZER] };
  return storedPod(name, { metadata: { ...ownership, ...metadata }, spec: { nodeName: "n" }, status });
}

/**
 * Runs a Job to its end. At each round `luck` says after how many writes the controller crashes, and whether a pod ends
 * and how. Pods are deleted as they end, so each vanishes with its finalizer. Returns the Job and the pods' real ends.
 */
function simulate(spec, luck) {
  let job = jobOf(spec);
  const pods = new Map();
  const ends = [];
  for (let round = 0; !finalConditionOf(job); round++) {
    expect(round).toBeLessThan(luck.length + 100);
    const nowMs = NOW_MS + round * 3_600_000;
    const [writes, phase] = luck[round] ?? [Infinity, "Succeeded"];
    const { actions, status } = decide(controller, job, [...pods.values()], { nowMs });
    for (const [place, { type, draft, object, patch }] of actions.slice(0, writes).entries()) {
      const name = object?.metadata.name ?? `pod-${round}-${place}`;
      if (type === "create") pods.set(name, storedPod(name, draft));
      if (type === "patch") pods.set(name, { ...object, metadata: { ...object.metadata, ...patch.metadata } });
      expect(type).not.toBe("delete");
    }
    if (writes > actions.length) job = { ...job, status };

    for (const [name, pod] of pods) if (!isTracked(pod)) pods.delete(name);
    const running = [...pods.values()].filter((pod) => !isPodFinished(pod));
    expect(running.length).toBeLessThanOrEqual(spec.parallelism);
    const pod = running[round % running.length];
    if (!pod || !phase) continue;
    pods.set(pod.metadata.name, {
      ...pod,
      metadata: { ...pod.metadata, deletionTimestamp: timestamp(nowMs) },
      status: { phase },
    });
    ends.push({ phase, index: indexOf(pod, job) });
  }
  expect([...pods.keys()]).toEqual([]);
  return { status: job.status, ends };
}

const luck = fc.array(fc.tuple(fc.constantFrom(0, 1, 2, Infinity), fc.constantFrom("Succeeded", "Failed", undefined)), {
  maxLength: 60,
  size: "max",
});
const ended = (ends, phase) => ends.filter((end) => end.phase === phase);

test.each(["NonIndexed", "Indexed"])(
  "a %s Job counts each pod once, wherever the controller crashes",
  (completionMode) => {
    const countsOnce = (rounds) => {
      const { status, ends } = simulate({ completionMode, completions: 5, parallelism: 3 }, rounds);
      expect(ended(ends, "Succeeded")).toHaveLength(5);
      expect(status).toMatchObject({ succeeded: 5, failed: ended(ends, "Failed").length });
    };
    fc.assert(fc.property(luck, countsOnce), { seed: 1 });
  },
);

test("an index gets exactly its number of tries, wherever the controller crashes", () => {
  const triesExactly = (rounds) => {
    const spec = { completionMode: "Indexed", completions: 4, parallelism: 2, backoffLimitPerIndex: 1 };
    const { status, ends } = simulate(spec, rounds);
    for (const index of [0, 1, 2, 3]) {
      const story = ends
        .filter((end) => end.index === index)
        .map(({ phase }) => phase)
        .join();
      const hasFailed = Indexes.parse(status.failedIndexes, 4).has(index);
      expect(hasFailed ? ["Failed,Failed"] : ["Succeeded", "Failed,Succeeded"]).toContain(story);
    }
    expect(status.failed).toBe(ended(ends, "Failed").length);
  };
  fc.assert(fc.property(luck, triesExactly), { seed: 1 });
});

test("the pause doubles with each failure since the last success, and the wait gives the cause", () => {
  const end = (name, phase, age) => {
    const state = {
      terminated: { exitCode: phase === "Failed" ? 3 : 0, reason: "Error", finishedAt: secondsAgo(age) },
    };
    return worker(name, { phase, containerStatuses: [{ name: "main", state }] }, { finalizers: [] });
  };
  const pods = [end("a", "Failed", 90), end("b", "Succeeded", 60), end("c", "Failed", 30), end("d", "Failed", 5)];
  const { actions, wait } = decide(controller, jobOf({ completions: 2 }, { succeeded: 1, failed: 3 }), pods);
  expect([actions, wait.deadlineMs]).toEqual([[], NOW_MS + 15_000]);
  expect(wait.message).toContain("Pod d failed (container main: Error, exit code 3)");
});

test("a terminating pod is replaced at once or only when it has stopped, as the policy says", () => {
  const pods = [worker("old", readyFor(100), { deletionTimestamp: secondsAgo(1) })];
  const eager = decide(controller, jobOf({ podReplacementPolicy: "TerminatingOrFailed" }), pods);
  expect([eager.of("create").length, eager.status.uncountedTerminatedPods.failed]).toEqual([1, ["uid-old"]]);
  const patient = decide(controller, jobOf({ podReplacementPolicy: "Failed" }), pods);
  expect([patient.actions, patient.status.terminating, patient.wait.reason]).toEqual([[], 1, "PodTerminating"]);
});

test("a suspension lets go of pods before deleting them, and one that survives it is tracked again", () => {
  const { actions } = decide(controller, jobOf({ suspend: true }), [worker("a", readyFor(5))]);
  expect(actions.slice(0, 2)).toMatchObject([
    { patch: { metadata: { finalizers: [] } } },
    { options: { cause: { reason: "JobSuspended" } } },
  ]);
  const resumed = decide(controller, jobOf(), [worker("a", readyFor(5), { finalizers: [] })]);
  expect(resumed.actions).toMatchObject([{ patch: { metadata: { finalizers: [TRACKING_FINALIZER] } } }]);
});

test("the deadline counts from the resumption", () => {
  const status = { startTime: secondsAgo(500), conditions: [{ type: "Suspended", status: "True" }] };
  expect(decide(controller, jobOf({ activeDeadlineSeconds: 60 }, status)).revisitAtMs).toBe(NOW_MS + 60_000);
});

test("a finalizer is swept from a pod whose Job is gone, replaced or over, and from no other", () => {
  const sweeps = (...jobs) => decide(jobFinalizerSweeper, worker("a"), jobs).actions.length > 0;
  const namesake = { ...jobOf(), metadata: { ...jobOf().metadata, uid: "another" } };
  const over = { conditions: [{ type: "Failed", status: "True" }] };
  expect([sweeps(), sweeps(namesake), sweeps(jobOf({}, over))]).toEqual([true, true, true]);
  expect([sweeps(jobOf()), sweeps(jobOf({ managedBy: "example.com/queue" }, over))]).toEqual([false, false]);
});

test("a finished Job is deleted when its time to live is over", () => {
  const status = { conditions: [{ type: "Complete", status: "True", lastTransitionTime: secondsAgo(10) }] };
  expect(decide(finishedJobCollector, jobOf({ ttlSecondsAfterFinished: 11 }, status)).revisitAtMs).toBe(NOW_MS + 1000);
  expect(decide(finishedJobCollector, jobOf({ ttlSecondsAfterFinished: 10 }, status)).deleted).toEqual(["work"]);
});

test("indexes are merged into ranges, and cut off at the completions", () => {
  const indexes = Indexes.parse("0,2-3,7-2000000000", 9).with([4, 3]);
  expect([String(indexes), indexes.size, [...indexes.missing(10)]]).toEqual(["0,2-4,7,8", 6, [1, 5, 6, 9]]);
});
