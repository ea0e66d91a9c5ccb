import { expect, test } from "vitest";
import { decide, NOW_MS, readyFor, secondsAgo, stored, storedPod } from "../../../test/support/decisions.ts";
import { ControllerRevision, StatefulSet } from "../../model/generated/apps-v1.ts";
import { PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import { controlledBy } from "../../model/object.ts";
import { statefulSetController as controller } from "./controller.ts";

const labels = { app: "db" };
const templateOf = (image) => ({ metadata: { labels }, spec: { containers: [{ name: "main", image }] } });
const setOf = (replicas, spec) =>
  stored(StatefulSet, "db", {
    spec: { replicas, selector: { matchLabels: labels }, template: templateOf("v3"), ...spec },
  });
const ownerReferences = [controlledBy(setOf(1))];
const revisions = [1, 2, 3].map((revision) =>
  stored(ControllerRevision, `v${revision}`, {
    metadata: { labels, ownerReferences },
    revision,
    data: { spec: { template: templateOf(`v${revision}`) } },
  }),
);

function member(ordinal, status = readyFor(60), { revision = "v3", ...metadata } = {}) {
  const name = `db-${ordinal}`;
  const identity = { "statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": String(ordinal) };
  const all = { ...labels, ...identity, "controller-revision-hash": revision };
  return storedPod(name, { metadata: { labels: all, ownerReferences, ...metadata }, spec: { nodeName: "n" }, status });
}

const decideWith = (set, ...objects) => decide(controller, set, [...revisions, ...objects]);
const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: {} }];

test("a member whose node never confirms its end is neither forced nor doubled", () => {
  const { actions, wait } = decideWith(setOf(1), member(0, readyFor(9000), { deletionTimestamp: secondsAgo(8000) }));
  expect([actions, wait.reason, wait.on[0].name]).toEqual([[], "PodTerminating", "db-0"]);
});

test("a stranger with a member's name is waited for", () => {
  const { actions, wait } = decideWith(setOf(1), storedPod("db-0"));
  expect([actions, wait.reason]).toEqual([[], "PodNameTaken"]);
});

test("the next member waits for minReadySeconds", () => {
  const { actions, wait } = decideWith(setOf(2, { minReadySeconds: 10 }), member(0, readyFor(4)));
  expect([actions, wait.deadlineMs]).toEqual([[], NOW_MS + 6000]);
});

test("an unready pod of an old revision is named, with its trouble and the remedy", () => {
  const containerStatuses = [{ name: "main", state: { waiting: { reason: "ImagePullBackOff" } } }];
  const { actions, wait } = decideWith(setOf(2), member(0), member(1, { containerStatuses }, { revision: "v2" }));
  expect(actions).toEqual([]);
  expect(wait.message).toMatch(
    /old revision v2 .* Pod db-1: container main: ImagePullBackOff.* kubectl delete pod db-1 -n ns$/,
  );
});

test("a claim is tied to its surplus pod before that is deleted, and a new member waits until it is gone", () => {
  const spec = { volumeClaimTemplates, persistentVolumeClaimRetentionPolicy: { whenScaled: "Delete" } };
  const { actions } = decideWith(setOf(0, spec), member(0), stored(PersistentVolumeClaim, "data-db-0"));
  expect(actions.map(({ type }) => type)).toEqual(["patch", "delete", "event"]);
  const regrown = decideWith(setOf(1, spec), stored(PersistentVolumeClaim, "data-db-0", actions[0].patch));
  expect([regrown.actions, regrown.wait.on[0].name]).toEqual([[], "data-db-0"]);
});

test("old revisions are pruned, except those that pods use", () => {
  const set = setOf(1, { revisionHistoryLimit: 0, updateStrategy: { type: "OnDelete" } });
  expect(decideWith(set, member(0, readyFor(60), { revision: "v1" })).deleted).toEqual(["v2"]);
});

test("a revision's name that is taken raises the collision count", () => {
  const [{ draft }] = decide(controller, setOf(1)).actions;
  expect(decide(controller, setOf(1), [stored(ControllerRevision, draft.metadata.name)]).status.collisionCount).toBe(1);
});

test("a member that keeps failing is replaced ever more slowly, until it is ready or has another template", () => {
  const failedAgo = (seconds, revision) =>
    member(0, { phase: "Failed", reason: "OutOfcpu" }, { creationTimestamp: secondsAgo(seconds), revision });
  const first = decideWith(setOf(1), failedAgo(0));
  expect(first.wait).toMatchObject({ reason: "ReplacementBackOff", deadlineMs: NOW_MS + 2000 });
  const failingFor = (seconds) => ({
    ...setOf(1),
    status: { conditions: [{ ...first.status.conditions[0], lastTransitionTime: secondsAgo(seconds) }] },
  });
  const pauseAfter = (seconds) => decideWith(failingFor(seconds), failedAgo(0)).wait.deadlineMs - NOW_MS;
  expect([2, 4, 64, 9000].map(pauseAfter)).toEqual([2000, 4000, 64_000, 300_000]);

  const set = failingFor(9000);
  expect(decideWith(set).status.conditions).toEqual(set.status.conditions);
  expect(decideWith(set, member(0)).status.conditions).toBeUndefined();
  expect(decideWith(set, failedAgo(3, "v2")).deleted).toEqual(["db-0"]);
  expect(decide(controller, set, [...revisions, failedAgo(0)], { profile: "upstream" }).deleted).toEqual(["db-0"]);
});
