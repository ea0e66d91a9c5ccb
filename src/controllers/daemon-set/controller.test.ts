import { expect, test } from "vitest";
import {
  decide,
  NOW_MS,
  readyFor,
  secondsAgo,
  stored,
  storedNode,
  storedPod,
} from "../../../test/support/decisions.ts";
import { ControllerRevision, DaemonSet } from "../../model/generated/apps-v1.ts";
import { controlledBy } from "../../model/object.ts";
import { daemonSetController as controller } from "./controller.ts";

const labels = { app: "agent" };
const template = { metadata: { labels }, spec: { containers: [] } };
const setOf = (rollingUpdate = { maxUnavailable: 1 }) =>
  stored(DaemonSet, "agent", {
    spec: { selector: { matchLabels: labels }, template, updateStrategy: { rollingUpdate } },
  });
const ownedAt = (hash) => ({
  labels: { ...labels, "controller-revision-hash": hash },
  ownerReferences: [controlledBy(setOf())],
});
const revision = stored(ControllerRevision, "r", {
  metadata: ownedAt("new"),
  revision: 1,
  data: { spec: { template } },
});

function daemon(nodeName, hash, status = readyFor(60), { name = `${nodeName}-${hash}`, ...metadata } = {}) {
  return storedPod(name, { metadata: { ...ownedAt(hash), ...metadata }, spec: { nodeName }, status });
}

const failed = (node, before) =>
  daemon(
    node,
    "new",
    { phase: "Failed" },
    {
      name: "failed",
      creationTimestamp: secondsAgo(3),
      annotations: { "underway.dev/failures-before": String(before) },
    },
  );
const decideOn = (nodes, set, ...pods) =>
  decide(controller, set, [revision, ...nodes.map((name) => storedNode(name)), ...pods]);

test("a replacement takes over the count of failures, which lengthens the pause", () => {
  const { of, deleted } = decideOn(["a"], setOf(), failed("a", 1));
  expect([of("create")[0].draft.metadata.annotations, deleted]).toEqual([{ "underway.dev/failures-before": "2" }, []]);
  expect(decideOn(["a"], setOf(), failed("a", 1), daemon("a", "new")).deleted).toEqual(["failed"]);
  const { actions, wait } = decideOn(["a"], setOf(), failed("a", 4));
  expect([actions, wait.deadlineMs]).toEqual([[], NOW_MS + 5000]);
});

test("old pods that are unavailable go first, and use up the allowance", () => {
  const pods = [daemon("a", "old"), daemon("b", "old"), daemon("c", "old", { phase: "Running" })];
  expect(decideOn(["a", "b", "c"], setOf(), ...pods).deleted).toEqual(["c-old"]);
  expect(decideOn(["a", "b", "c"], setOf({ maxUnavailable: "50%" }), ...pods).deleted).toEqual(["c-old", "a-old"]);
});

test("a surge whose new pod keeps failing does not move on to other nodes", () => {
  const { actions, wait } = decideOn(
    ["a", "b"],
    setOf({ maxSurge: 1 }),
    daemon("a", "old"),
    daemon("b", "old"),
    failed("b", 4),
  );
  expect([actions, wait.reason]).toEqual([[], "ReplacementBackOff"]);
});

test("during a surge the old pod speaks for its node, even if both are of one age", () => {
  const { status } = decideOn(["a"], setOf({ maxSurge: 1 }), daemon("a", "old"), daemon("a", "new", {}));
  expect(status).toMatchObject({ numberAvailable: 1, numberReady: 1, updatedNumberScheduled: 0 });
});

test("a node gets no new pod until the last has stopped", () => {
  const { actions, wait } = decideOn(
    ["a"],
    setOf(),
    daemon("a", "old", readyFor(60), { deletionTimestamp: secondsAgo(1) }),
  );
  expect([actions, wait.reason]).toEqual([[], "PodTerminating"]);
});

test("of two pods on a node the younger goes, and says why", () => {
  const twin = daemon("a", "new", readyFor(1), { name: "a-a", creationTimestamp: secondsAgo(2) });
  const [{ object, options }] = decideOn(["a"], setOf(), daemon("a", "new"), twin).of("delete");
  expect([object, options.cause.reason]).toEqual([twin, "DuplicatePod"]);
});
