import { expect, test } from "vitest";
import { Table } from "../../model/table.ts";
import { worldOf } from "../../reconcile/snapshot.ts";
import { planVolumes } from "../volumes/plan.ts";
import { allocationOf } from "./admission.ts";
import { decide } from "./decide.ts";
import { podLimits } from "./limits.ts";

const NOW_MS = Date.UTC(2026, 0, 1, 12);
const KEY = "default/web";

function podWith(spec = {}, metadata = {}, status = {}) {
  return {
    metadata: { namespace: "default", name: "web", uid: "uid", ...metadata },
    spec: { containers: [{ name: "main", image: "box" }], ...spec },
    status,
  };
}

function runWith(changes = {}) {
  const origin = { podUid: "uid", name: "main", restartCount: 0, crashStreak: 0, image: "box" };
  const user = { uid: 0, gid: 0, groups: [0] };
  return {
    ...origin,
    id: "run",
    sandboxId: "sandbox",
    user,
    stopSignal: "SIGTERM",
    startedAtMs: NOW_MS - 1000,
    ...changes,
  };
}

const crashed = { exit: { code: 1, reason: "Error", finishedAtMs: NOW_MS } };
const deleted = (seconds) => ({ deletionTimestamp: "2026-01-01T12:00:00Z", deletionGracePeriodSeconds: seconds });

/** Decides about a pod that has been admitted, and has its volumes and its sandbox. */
function decideAbout(
  pod,
  {
    runs = [],
    health,
    task,
    record,
    staged,
    isAssigned = true,
    api = { loaded: true },
    stray,
    hasSandbox = true,
    profile,
  } = {},
) {
  const tableOf = (entries) => {
    const table = new Table();
    for (const [key, value] of Object.entries(entries)) table.set(key, value);
    return table;
  };
  const facts = {
    node: { address: "10.0.0.1", allocatable: { cpu: "2", memory: "1Gi", pods: "10" } },
    assigned: tableOf({ [KEY]: isAssigned ? pod : undefined }),
    records: tableOf({ [KEY]: { pod, admittedAtMs: NOW_MS - 60_000, allocated: allocationOf(pod), ...record }, stray }),
    assignedStates: tableOf({ state: api }),
    ownNode: { table: new Table(), states: tableOf({ state: api }) },
    tasks: tableOf({ task }),
    images: new Table(),
    runs: tableOf(Object.fromEntries(runs.map((run) => [run.id, run]))),
    health: tableOf({ run: health }),
    sandboxes: tableOf({ uid: hasSandbox ? { id: "sandbox", limits: podLimits(pod) } : undefined }),
    appliedVolumes: tableOf({ uid: planVolumes(pod, {}).plan.digest }),
    staged: tableOf({ staged }),
    inputs: () => ({}),
  };
  const decision = decide(pod, worldOf([], NOW_MS, { profile }), facts);
  const steps = decision.actions.map((action) => action.step ?? action).filter(({ type }) => type !== "notify");
  return { ...decision, steps };
}

test("the first restart is at once, and later ones back off from 10 s to 5 min", () => {
  const delayAfter = (crashStreak) =>
    decideAbout(podWith(), { runs: [runWith({ ...crashed, crashStreak })] }).wait.deadlineMs - NOW_MS;
  expect(decideAbout(podWith(), { runs: [runWith(crashed)] }).steps).toMatchObject([
    { type: "image", restartCount: 1 },
  ]);
  expect([1, 2, 3, 5, 6, 99].map(delayAfter)).toEqual([10_000, 20_000, 40_000, 160_000, 300_000, 300_000]);
});

test.each([
  ["a run of ten minutes", { startedAtMs: NOW_MS - 600_000 }],
  ["a new image", { image: "older" }],
  ["a new sandbox", { sandboxId: "lost" }],
])("%s ends a back-off", (_, changes) => {
  const { steps } = decideAbout(podWith(), { runs: [runWith({ ...crashed, crashStreak: 6, ...changes })] });
  expect(steps).toMatchObject([{ type: "image" }]);
});

test("a container that a liveness probe stopped is restarted under OnFailure, even if it exited cleanly", () => {
  const pod = podWith({ restartPolicy: "OnFailure" });
  const runs = [runWith({ exit: { code: 0, reason: "Completed", finishedAtMs: NOW_MS } })];
  expect(decideAbout(pod, { runs, health: { stopping: { cause: "unhealthy" } } }).steps).toMatchObject([
    { type: "image" },
  ]);
  expect(decideAbout(pod, { runs }).steps).toMatchObject([{ type: "record", change: { ending: { sinceMs: NOW_MS } } }]);
});

test("a shorter grace period hurries a stop, and the same one leaves it alone", () => {
  const facts = {
    runs: [runWith()],
    record: { ending: { sinceMs: NOW_MS } },
    health: { stopping: { cause: "ending", killAtMs: NOW_MS + 30_000 } },
  };
  const patient = decideAbout(podWith({}, deleted(30)), facts);
  expect(patient.steps).toEqual([]);
  expect(patient.wait.message).toBe(
    "Container main has not exited on SIGTERM yet. It is killed at 2026-01-01T12:00:30Z.",
  );
  expect(decideAbout(podWith({}, deleted(5)), facts).steps).toMatchObject([{ type: "stop", killAtMs: NOW_MS + 5000 }]);
});

test("a deleted pod goes only after it is torn down and its final phase is published", () => {
  const stepsOf = (phase, isTornDown) =>
    decideAbout(podWith({}, deleted(30), { phase }), {
      runs: [runWith(crashed)],
      record: { ending: { sinceMs: NOW_MS }, isTornDown },
    }).steps.map(({ type }) => type);
  expect(stepsOf("Failed", false)).toEqual(["tearDown"]);
  expect(stepsOf("Running", true)).toEqual([]);
  expect(stepsOf("Failed", true)).toEqual(["delete"]);
});

test("a pull is cancelled when its pod is deleted, or wants another image", () => {
  const task = { podUid: "uid", name: "image:main", input: '["box"]', deadlineMs: NOW_MS + 1000 };
  const cancelled = [{ type: "cancel", task: "image:main" }];
  expect(decideAbout(podWith(), { task }).steps).toEqual([]);
  expect(decideAbout(podWith({ containers: [{ name: "main", image: "other" }] }), { task }).steps).toMatchObject(
    cancelled,
  );
  expect(decideAbout(podWith({}, deleted(30)), { task, record: { ending: { sinceMs: NOW_MS } } }).steps).toMatchObject(
    cancelled,
  );
});

test("a new agent keeps a pod ready until its own probe says otherwise", () => {
  const containerStatuses = [{ name: "main", containerID: "underway://run", ready: true, started: true }];
  const pod = podWith(
    { containers: [{ name: "main", image: "box", startupProbe: {}, readinessProbe: {} }] },
    {},
    { containerStatuses },
  );
  const adopted = decideAbout(pod, { runs: [runWith()] });
  expect(adopted.steps).toMatchObject([{ type: "probe", hasStarted: true }]);
  expect(adopted.status.containerStatuses[0].ready).toBe(true);
  expect(decideAbout(pod, { runs: [runWith()], health: { ready: false } }).status.containerStatuses[0].ready).toBe(
    false,
  );
});

test("before the API has been heard from, a pod is kept running and nothing is published", () => {
  const { steps, status, wait } = decideAbout(podWith(), { runs: [runWith(crashed)], isAssigned: false });
  expect({ steps, status, wait }).toMatchObject({ steps: [{ type: "image" }], status: undefined, wait: undefined });
});

test("after a power cut, a StatefulSet member starts only on the API's word, and other pods also once it has failed", () => {
  const member = podWith({}, { ownerReferences: [{ kind: "StatefulSet", controller: true }] });
  const stepsOf = (pod, api) => decideAbout(pod, { api, hasSandbox: false }).steps.map(({ type }) => type);
  const away = { loaded: false, problem: "no route to host" };
  expect(stepsOf(podWith(), { loaded: false })).toEqual([]);
  expect(stepsOf(member, away)).toEqual([]);
  expect(stepsOf(podWith(), away)).toEqual(["sandbox"]);
  expect(stepsOf(member, { loaded: true })).toEqual(["sandbox"]);
});

test("a returning node restarts nothing while a pod that it has lost still runs, for at most 30 s", () => {
  const decideWith = (run, sinceMs) =>
    decideAbout(podWith(), {
      stray: { pod: podWith({}, { name: "lost", uid: "lost" }), isStray: true, ending: { sinceMs } },
      runs: [runWith(crashed), runWith({ id: "lost", podUid: "lost", ...run })],
    });
  expect(decideWith({}, NOW_MS)).toMatchObject({ steps: [], wait: { reason: "LostPodsStopping" } });
  expect(decideWith(crashed, NOW_MS).steps).toMatchObject([{ type: "image" }]);
  expect(decideWith({}, NOW_MS - 30_000).steps).toMatchObject([{ type: "image" }]);
});

test("a pod waits for its unmount by name, gives up at the deadline, and is deleted once that is on record", () => {
  const pod = podWith({}, deleted(30), { phase: "Failed" });
  const staged = { volumeName: "disk", users: [], lastUser: "uid", problem: "the server is frozen" };
  const after = (record, subject = pod) =>
    decideAbout(subject, { runs: [runWith(crashed)], staged, record: { ending: { sinceMs: 0 }, ...record } });
  expect(after({ unmountByMs: NOW_MS + 1000 })).toMatchObject({
    steps: [],
    wait: { reason: "Unmounting", message: expect.stringContaining("disk (the server is frozen)") },
    revisitAtMs: NOW_MS + 1000,
  });
  const [{ change }] = after({ unmountByMs: NOW_MS }).steps;
  expect(change).toEqual({ isTornDown: true, forcedUnmount: expect.stringContaining("stays in use") });
  const { steps, status } = after(change);
  expect(steps).toEqual([]);
  expect(after(change, { ...pod, status }).steps).toMatchObject([{ type: "delete" }]);
});

test("a container that outlives SIGKILL has its volumes taken from under it, once", () => {
  const pod = podWith({ volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] }, deleted(0));
  const stepsAfter = (ms, record) =>
    decideAbout(pod, {
      runs: [runWith()],
      record: { ending: { sinceMs: NOW_MS - ms }, ...record },
      health: { stopping: { cause: "ending", killAtMs: NOW_MS - ms } },
    }).steps;
  expect([stepsAfter(2000), stepsAfter(5000, { forcedUnmount: "done" })]).toEqual([[], []]);
  expect(stepsAfter(5000)).toMatchObject([{ type: "cutOff" }]);
});

test("upstream's profile forces no unmount, cuts off no volume, and waits for no word from the API", () => {
  const profile = "upstream";
  const staged = { volumeName: "disk", users: [], lastUser: "uid" };
  const record = { ending: { sinceMs: 0 }, unmountByMs: 0 };
  const stopped = podWith({}, deleted(30), { phase: "Failed" });
  expect(decideAbout(stopped, { runs: [runWith(crashed)], staged, record, profile })).toMatchObject({
    steps: [],
    wait: { reason: "Unmounting" },
    revisitAtMs: undefined,
  });

  const unkillable = podWith({ volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] }, deleted(0));
  const health = { stopping: { cause: "ending", killAtMs: 0 } };
  const ending = { sinceMs: 0 };
  expect(decideAbout(unkillable, { runs: [runWith()], record: { ending }, health, profile }).steps).toEqual([]);

  const member = podWith({}, { ownerReferences: [{ apiVersion: "apps/v1", kind: "StatefulSet", controller: true }] });
  const afterPowerCut = { hasSandbox: false, api: { loaded: false } };
  expect(decideAbout(member, afterPowerCut).steps).toEqual([]);
  expect(decideAbout(member, { ...afterPowerCut, profile }).steps).toMatchObject([{ type: "sandbox" }]);
});
