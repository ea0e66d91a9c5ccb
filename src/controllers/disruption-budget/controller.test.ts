import { expect, test } from "vitest";
import { decide, NOW_MS, readyFor, secondsAgo, stored, storedPod } from "../../../test/support/decisions.ts";
import { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import { Job } from "../../model/generated/batch-v1.ts";
import { PodDisruptionBudget } from "../../model/generated/policy-v1.ts";
import { controlledBy } from "../../model/object.ts";
import { disruptionBudgetController as controller } from "./controller.ts";
import { staleDisruptionCleaner } from "./stale-targets.ts";

const budget = (spec, status) => stored(PodDisruptionBudget, "b", { spec: { selector: {}, ...spec }, status });
const under = (owner) => ({ ownerReferences: owner && [controlledBy(owner)] });
const pod = (name, owner, status = readyFor(60)) => storedPod(name, { metadata: under(owner), status });

test("during a rollout a Deployment counts once, with its own scale", () => {
  const deployment = stored(Deployment, "web", { spec: { replicas: 2 } });
  const [old, fresh] = ["old", "new"].map((name) =>
    stored(ReplicaSet, name, { metadata: under(deployment), spec: { replicas: 2 } }),
  );
  const objects = [deployment, old, fresh, pod("a", old), pod("b", old), pod("c", fresh)];
  const { status } = decide(controller, budget({ maxUnavailable: "10%" }), objects);
  expect(status).toMatchObject({ expectedPods: 2, desiredHealthy: 1, currentHealthy: 3, disruptionsAllowed: 2 });
});

test("a budget that cannot know the scale allows nothing, and says why", () => {
  const { status, wait } = decide(controller, budget({ maxUnavailable: 1 }, { disruptionsAllowed: 3 }), [
    pod("a", stored(Job, "j")),
  ]);
  expect([status.disruptionsAllowed, status.conditions[0].reason, wait.reason]).toEqual([
    0,
    "SyncFailed",
    "OwnerHasNoScale",
  ]);
});

test("a granted eviction counts against the budget for two minutes", () => {
  const disruptedPods = { recent: secondsAgo(100), lapsed: secondsAgo(120), gone: secondsAgo(1) };
  const decision = decide(controller, budget({ minAvailable: 1 }, { disruptedPods }), [pod("recent"), pod("lapsed")]);
  expect([decision.status.disruptedPods, decision.status.currentHealthy]).toEqual([{ recent: secondsAgo(100) }, 1]);
  expect([decision.revisitAtMs, decision.of("event")[0].notice.reason]).toEqual([NOW_MS + 20_000, "NotDeleted"]);
});

test("an unmet budget names the pod that is unwell, and its trouble", () => {
  const containerStatuses = [{ name: "main", state: { waiting: { reason: "CrashLoopBackOff" } } }];
  const { wait } = decide(controller, budget({ minAvailable: 2 }), [
    pod("a"),
    pod("b", undefined, { containerStatuses }),
  ]);
  expect(wait.message).toBe("It needs 2 healthy pods and has 1. Pod b: container main: CrashLoopBackOff");
});

test("a pod that outlives its announced disruption is unmarked", () => {
  const marked = (age) =>
    pod("a", undefined, {
      conditions: [{ type: "DisruptionTarget", status: "True", lastTransitionTime: secondsAgo(age) }],
    });
  expect(decide(staleDisruptionCleaner, marked(119)).actions).toEqual([]);
  expect(decide(staleDisruptionCleaner, marked(120)).actions[0].object.status.conditions[0].status).toBe("False");
});
