import { expect, test } from "vitest";
import { startStepsOf } from "./timeline.ts";

const pod = (spec = {}, status = {}) => ({
  metadata: { creationTimestamp: "1970-01-01T00:00:00Z" },
  spec: { nodeName: "node-1", containers: [{ name: "web" }], ...spec },
  status,
});
const spans = (times) =>
  Object.fromEntries(Object.entries(times).map(([task, [beganAtMs, endedAtMs]]) => [task, { beganAtMs, endedAtMs }]));
const told = (steps) =>
  steps.map(({ step, container, beganAt, endedAt, isRounded }) =>
    [step, container, isRounded && "about", endedAt ? `${Date.parse(endedAt) - Date.parse(beganAt)}` : "..."]
      .filter(Boolean)
      .join(" "),
  );
const SET_UP = { admit: [20, 21], volumes: [500, 520], sandbox: [521, 550] };
const STARTED = { ...SET_UP, "image:web": [700, 900], "start:web": [950, 1000] };

test("a wait counts towards the step that it holds up, and an init container's run is a step", () => {
  const init = { "image:setup": [550, 551], "start:setup": [552, 600] };
  const seen = { createdAtMs: 5, boundAtMs: 12, readyAtMs: 1300 };
  const steps = startStepsOf(pod({ initContainers: [{ name: "setup" }] }), seen, spans({ ...STARTED, ...init }));
  expect(told(steps).join(", ")).toBe(
    "schedule 7, mount 500, network 30, pull setup 1, start setup 49, init setup 100, pull web 200, start web 100, ready 300",
  );
});

test("the last step of a pod that is not up yet is the one that it is in", () => {
  const seen = { createdAtMs: 5, boundAtMs: 12 };
  const lastOf = (...args) => told(startStepsOf(...args)).at(-1);
  expect(lastOf(pod({ nodeName: undefined }), { createdAtMs: 5 }, {})).toBe("schedule ...");
  expect(lastOf(pod(), seen, spans({ admit: [20, 21] }))).toBe("mount ...");
  expect(lastOf(pod(), seen, spans({ ...SET_UP, "image:web": [700] }))).toBe("pull web ...");
  expect(lastOf(pod(), seen, spans(STARTED))).toBe("ready ...");
  expect(lastOf(pod({}, { phase: "Succeeded" }), seen, spans(STARTED))).toBe("start web 100");
});

test("a server that did not see the pod made goes by its conditions, and says so", () => {
  const since = (type, second) => ({ type, status: "True", lastTransitionTime: `1970-01-01T00:00:0${second}Z` });
  const conditions = [since("PodScheduled", 0), since("Ready", 3)];
  const steps = told(startStepsOf(pod({}, { conditions }), undefined, spans(STARTED)));
  expect([steps[0], steps.at(-1)]).toEqual(["schedule about 0", "ready about 2000"]);
});
