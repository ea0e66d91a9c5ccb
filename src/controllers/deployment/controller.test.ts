import fc from "fast-check";
import { expect, test } from "vitest";
import { decide, NOW_MS, stored } from "../../../test/support/decisions.ts";
import { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import { sumOf } from "../lists.ts";
import { deploymentController as controller } from "./controller.ts";
import { draftSet, REVISION } from "./revisions.ts";
import { rolloutOf } from "./rollout.ts";
import { scaledSizes, shrunkSizes, surgeSize } from "./sizes.ts";

function deploymentOf(image, { replicas = 1, maxSurge = 1, maxUnavailable = 0, status, ...spec } = {}) {
  const template = { metadata: { labels: { app: "web" } }, spec: { containers: [{ name: "main", image }] } };
  const strategy = { type: "RollingUpdate", rollingUpdate: { maxSurge, maxUnavailable } };
  return stored(Deployment, "web", {
    metadata: { annotations: { [REVISION]: image } },
    spec: {
      replicas,
      selector: { matchLabels: { app: "web" } },
      template,
      strategy,
      progressDeadlineSeconds: 600,
      ...spec,
    },
    status,
  });
}

/** The set of one revision, whose image is that number too. */
function setOf(revision, replicas, availableReplicas, annotations) {
  const draft = draftSet(deploymentOf(revision), replicas, { [REVISION]: revision, ...annotations });
  return stored(ReplicaSet, draft.metadata.name, {
    ...draft,
    status: { observedGeneration: 1, replicas, availableReplicas },
  });
}

test("whatever its limits and the order in which pods start, a rolling update keeps within them and ends", () => {
  const amount = fc.oneof(
    fc.nat(4),
    fc.nat(100).map((percent) => `${percent}%`),
  );
  const limits = fc.record({ replicas: fc.integer({ min: 1, max: 15 }), maxSurge: amount, maxUnavailable: amount });
  fc.assert(
    fc.property(limits, fc.infiniteStream(fc.boolean()), (spec, luck) => {
      const deployment = deploymentOf("2", spec);
      let [old, size, available] = [spec.replicas, 0, 0];
      for (let round = 0; old > 0 || available < spec.replicas; round++) {
        expect(round).toBeLessThan(500);
        const rollout = rolloutOf(deployment, [setOf("1", old, old), setOf("2", size, available)]);
        if (surgeSize(rollout) === size) old = shrunkSizes(rollout, rollout.current).get(rollout.old[0]);
        else size = surgeSize(rollout);
        expect(old + size).toBeLessThanOrEqual(spec.replicas + rollout.maxSurge);
        expect(old + available).toBeGreaterThanOrEqual(spec.replicas - rollout.maxUnavailable);
        if (available < size && (luck.next().value || round % 4 === 0)) available++;
      }
    }),
    { seed: 1 },
  );
});

test("old pods that a set has yet to delete do not count as available", () => {
  const lagging = { ...setOf("1", 3, 0), status: { replicas: 4, availableReplicas: 4 } };
  const rollout = rolloutOf(deploymentOf("2", { replicas: 4, maxUnavailable: 1 }), [lagging, setOf("2", 1, 0)]);
  expect([...shrunkSizes(rollout, rollout.current).values()]).toEqual([3]);
});

test("ten replicas in mid-rollout scale to thirty in proportion", () => {
  const sizedFor = { "deployment.kubernetes.io/max-replicas": "13" };
  const sets = [setOf("1", 8, 8, sizedFor), setOf("2", 5, 0, sizedFor)];
  const sizesAt = (replicas) => {
    const sizes = scaledSizes(rolloutOf(deploymentOf("2", { replicas, maxSurge: 3, maxUnavailable: 2 }), sets));
    return sets.map((set) => sizes.get(set));
  };
  expect(sizesAt(30)).toEqual([20, 13]);
  expect(sumOf(sizesAt(4), (size) => size)).toBe(7);
  expect(sizesAt(0)).toEqual([0, 0]);
});

test("a name that another template has taken is counted as a collision, and the next differs", () => {
  const { metadata } = setOf("1", 0, 0);
  const squatter = { ...setOf("9", 0, 0), metadata };
  const { status, actions } = decide(controller, deploymentOf("1"), [squatter]);
  expect({ status, actions }).toEqual({ status: { collisionCount: 1 }, actions: [] });
  const [{ draft }] = decide(controller, deploymentOf("1", { status }), [squatter]).of("create");
  expect(draft.metadata.name).not.toBe(metadata.name);
});

test("the deadline runs from the last progress, and a rollback begins it again", () => {
  const sets = [setOf("1", 1, 1), setOf("2", 1, 0)];
  const progressing = ({ conditions }) => conditions.find(({ type }) => type === "Progressing").reason;
  const { status, revisitAtMs } = decide(controller, deploymentOf("2"), sets);
  const at = (nowMs) => decide(controller, deploymentOf("2", { status }), sets, { nowMs }).status;
  expect(at(NOW_MS + 600_000)).toEqual(status);
  expect(progressing(at(revisitAtMs))).toBe("ProgressDeadlineExceeded");

  const undone = decide(controller, deploymentOf("1", { status: at(revisitAtMs) }), sets, { nowMs: revisitAtMs });
  expect(progressing(undone.status)).toBe("ReplicaSetUpdated");
  expect(undone.of("patch")[0].patch.metadata.annotations).toMatchObject({
    [REVISION]: "3",
    "deployment.kubernetes.io/revision-history": "1",
  });
});

test("a pod lost after a complete rollout is a wait, but no failed rollout", () => {
  const { status } = decide(controller, deploymentOf("1"), [setOf("1", 1, 1)]);
  const later = decide(controller, deploymentOf("1", { status }), [setOf("1", 1, 0)], { nowMs: NOW_MS + 3_600_000 });
  expect(later.status.conditions).toMatchObject([{ status: "False" }, { reason: "NewReplicaSetAvailable" }]);
  expect(later.wait.reason).toBe("ReplicaSetNotReady");
});
