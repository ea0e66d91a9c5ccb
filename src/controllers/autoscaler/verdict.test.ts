import { expect, test } from "vitest";
import { NOW_MS, readyFor, secondsAgo, storedPod } from "../../../test/support/decisions.ts";
import { verdictOf } from "./verdict.ts";

const CPU = { type: "Resource", resource: { name: "cpu", target: { type: "Utilization", averageUtilization: 50 } } };
const QUEUE = (target) => ({ type: "External", external: { metric: { name: "queue" }, target } });
const NO_HISTORY = { advice: [], changes: [] };
const ago = (seconds, replicas) => ({ atMs: NOW_MS - seconds * 1000, replicas });

/** Each load is a pod that requests 100m: the millicores that it uses, or `{ millis, ...the pod's fields }`. */
function judge(loads, { figures = [], replicas = loads.length, history = NO_HISTORY, rescale, ...spec } = {}) {
  const described = loads.map((load) => (typeof load === "object" ? load : { millis: load }));
  const status = { ...readyFor(600), startTime: secondsAgo(600) };
  const pods = described.map(({ millis: _millis, ...pod }, n) => storedPod(`p${n}`, { cpu: "100m", status, ...pod }));
  const samples = new Map(
    described.flatMap(({ millis }, n) =>
      millis === undefined ? [] : [[`p${n}`, { millis, atMs: NOW_MS, windowMs: 15_000 }]],
    ),
  );
  const { metrics = [CPU] } = spec;
  const verdict = verdictOf({
    spec: { minReplicas: 1, maxReplicas: 100, metrics, ...spec },
    atMs: NOW_MS,
    survey: {
      scale: { spec: { replicas }, status: { replicas } },
      pods,
      figures: metrics.map((_, index) => figures[index] ?? { samples }),
    },
    rivals: [],
    history,
    rescale,
  });
  const reasons = Object.fromEntries(verdict.conditions.map(({ type, reason }) => [type, reason]));
  return { ...verdict, ...reasons };
}

const justReady = (millis) => ({ millis, status: { ...readyFor(5), startTime: secondsAgo(20) } });

test.each([
  ["twice the target doubles", [100, 100], 4],
  ["half of it halves", [25, 25, 25, 25], 2],
  ["a tenth above is tolerated", [55, 55], 2],
  ["more than a tenth is not", [56, 56], 3],
  ["a pod without figures counts as idle on the way up", [70, 70, undefined], 3],
  ["and as fully used on the way down", [10, 10, 10, undefined], 3],
  ["what a pod used while it started is left out", [50, justReady(900)], 2],
  ["a pending pod damps the way up", [120, { status: { phase: "Pending" } }], 3],
  ["a pod that is being deleted is left out", [50, { millis: 900, metadata: { deletionTimestamp: secondsAgo(1) } }], 2],
])("%s", (_title, loads, desired) => {
  expect(judge(loads).desired).toBe(desired);
});

test("the status gives the ready pods' utilization and average", () => {
  expect(judge([100, 50, justReady(900)]).metrics).toEqual([
    { type: "Resource", resource: { name: "cpu", current: { averageUtilization: 75, averageValue: "75m" } } },
  ]);
});

test("a container without a request is named", () => {
  expect(judge([{ millis: 1, cpu: undefined }]).obstacle).toEqual({
    reason: "FailedGetResourceMetric",
    message: expect.stringContaining("missing request for cpu in container main of Pod p0"),
  });
});

test("a total is shared among the replicas, or kept at its value", () => {
  const figures = [{ millis: 90_000 }];
  const shared = judge([0, 0], { figures, metrics: [QUEUE({ type: "AverageValue", averageValue: "30" })] });
  expect([shared.desired, shared.metrics[0].external.current.averageValue]).toEqual([3, "45"]);
  const kept = judge([0, 0], { figures, metrics: [QUEUE({ type: "Value", value: "45" })] });
  expect([kept.desired, kept.metrics[0].external.current.value]).toEqual([4, "90"]);
});

test("while one metric cannot be read, another may add replicas but not remove them", () => {
  const broken = { metrics: [QUEUE({ type: "Value", value: "1" }), CPU], figures: [{ problem: "down" }] };
  expect(judge([100, 100], broken).desired).toBe(4);
  const held = judge([10, 10], broken);
  expect([held.desired, held.ScalingActive]).toEqual([undefined, "FailedGetExternalMetric"]);
});

test("bounds hold, and a target at zero is left alone", () => {
  expect(judge([500])).toMatchObject({ desired: 4, ScalingLimited: "ScaleUpLimit" });
  expect(judge([500], { maxReplicas: 3 })).toMatchObject({ desired: 3, ScalingLimited: "TooManyReplicas" });
  expect(judge([0, 0, 0], { minReplicas: 2 })).toMatchObject({ desired: 2, ScalingLimited: "TooFewReplicas" });
  expect(judge([], { replicas: 0 })).toMatchObject({ desired: 0, ScalingActive: "ScalingDisabled" });
});

test("scaling down waits five minutes, also after the controller has lost its history", () => {
  const after = (seconds) => judge([0, 0, 0], { history: { advice: [ago(seconds, 3)], changes: [] } });
  expect(after(299)).toMatchObject({ desired: 3, AbleToScale: "ScaleDownStabilized" });
  expect(after(300)).toMatchObject({ desired: 1, AbleToScale: "ReadyForNewScale" });
  expect(judge([0, 0, 0], { history: null }).desired).toBe(3);
});

test("policies count from the size at the start of their periods", () => {
  const policies = [
    { type: "Pods", value: 1, periodSeconds: 60 },
    { type: "Percent", value: 50, periodSeconds: 60 },
  ];
  const sized = (millis, rules, changes = [], advice = []) => {
    const both = { stabilizationWindowSeconds: 0, policies, ...rules };
    const behavior = { scaleUp: both, scaleDown: both };
    return judge(Array(10).fill(millis), { behavior, history: { advice, changes } }).desired;
  };
  expect([sized(500), sized(500, { selectPolicy: "Min" }), sized(500, { selectPolicy: "Disabled" })]).toEqual([
    15, 11, 10,
  ]);
  expect([sized(0), sized(0, { selectPolicy: "Min" }), sized(0, { selectPolicy: "Disabled" })]).toEqual([5, 9, 10]);
  expect([sized(500, {}, [ago(59, 2)]), sized(500, {}, [ago(60, 2)]), sized(0, {}, [ago(1, -4)])]).toEqual([12, 15, 7]);
  expect(sized(500, { stabilizationWindowSeconds: 60 }, [], [ago(30, 12)])).toBe(12);
});

test("only a change that went through counts against the policies", () => {
  expect(judge([100], { rescale: {} }).history.changes).toEqual([ago(0, 1)]);
  const refused = judge([100], { rescale: { refusal: "denied" } });
  expect([refused.history.changes, refused.AbleToScale]).toEqual([[], "FailedUpdateScale"]);
});
