// The loop against a real API server, on a clock that only the test moves: whatever happens here happens without a timer.
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { until } from "../../test/support/until.ts";
import { ManualClock } from "../model/clock.ts";
import { findCondition } from "../model/conditions.ts";
import { ValidatingWebhookConfiguration } from "../model/generated/admissionregistration-v1.ts";
import { ConfigMap, Event, Namespace, Secret, Service } from "../model/generated/core-v1.ts";
import { EndpointSlice } from "../model/generated/discovery-v1.ts";
import { silentLog } from "../model/log.ts";
import { controlledBy } from "../model/object.ts";
import { everything, Table } from "../model/table.ts";
import { create, step, together } from "./actions.ts";
import { runController } from "./loop.ts";
import { awaiting, PUBLISH_WAIT_AFTER_MS } from "./wait.ts";

const namespace = "default";

/** Runs `decide` about objects named "subject": by default Services, which have conditions. */
async function setUp(decide, resource = Service, more = {}) {
  const clock = new ManualClock();
  const { client, loopEnvironment, stop } = await startTestApi({ clock, log: silentLog });
  onTestFinished(stop);
  const decisions = [];
  const controller = {
    name: "test",
    resource,
    selects: ({ metadata }) => metadata.name.startsWith("subject"),
    decide(subject, world, foreseen) {
      const decision = decide(subject, world, foreseen);
      decisions.push(decision);
      return decision;
    },
    ...more,
  };
  runController(controller, loopEnvironment);
  const spec = resource === Service && { spec: { ports: [{ port: 80 }] } };
  const add = (name) => client.create(resource, { metadata: { namespace, name }, ...spec });
  await add("subject");
  await until(() => expect(decisions.length).toBeGreaterThan(0));
  const waiting = async (type = "Waiting") =>
    findCondition((await client.get(resource, { namespace, name: "subject" })).status?.conditions, type);
  /** Lets the loop do all that it can do without time passing, by sending it through several commits. */
  async function settle() {
    for (let n = 0; n < 10; n++) await client.create(Namespace, { metadata: { generateName: "n" } });
  }
  return { client, clock, decisions, add, waiting, settle, loopEnvironment };
}

function needsInput(_, world) {
  const key = { namespace, name: "input" };
  return world.get(Secret, key)
    ? {}
    : { wait: { reason: "InputMissing", message: "no Secret input", on: [awaiting(Secret, key)] } };
}

test("a wait becomes a condition once it has lasted, and is withdrawn as soon as its cause clears", async () => {
  const { client, clock, waiting, settle } = await setUp(needsInput);
  await settle();
  expect(await waiting()).toBeUndefined();

  clock.advance(PUBLISH_WAIT_AFTER_MS);
  await until(async () =>
    expect(await waiting()).toMatchObject({ status: "True", reason: "InputMissing", message: "no Secret input" }),
  );

  await client.create(Secret, { metadata: { namespace, name: "input" } });
  await until(async () => expect(await waiting()).toBeUndefined());
});

test.for([undefined, "OwnWaiting"])(
  "a wait is withdrawn from an object that is no longer selected (%s)",
  async (type) => {
    const selects = ({ metadata }) => metadata.name === "subject" && !metadata.labels?.done;
    const { client, clock, waiting, settle } = await setUp(needsInput, Service, {
      selects,
      waitCondition: type,
    });
    await settle();
    clock.advance(PUBLISH_WAIT_AFTER_MS);
    await until(async () => expect(await waiting(type)).toBeDefined());
    await client.patch(Service, { namespace, name: "subject" }, { metadata: { labels: { done: "yes" } } });
    await until(async () => expect(await waiting(type)).toBeUndefined());
  },
);

test.for([{ ready: true }, [null], "fine"].map((conditions) => ({ conditions })))(
  "the wait of a custom object whose conditions are $conditions is an Event",
  async (status) => {
    const resource = { group: "example.com", version: "v1", kind: "Widget", plural: "widgets", namespaced: true };
    const { client, clock, settle, loopEnvironment } = await setUp(() => ({}));
    const subjects = new Table();
    const metadata = { namespace, name: "odd", uid: "odd" };
    subjects.set("default/odd", { apiVersion: "example.com/v1", kind: "Widget", metadata, status });
    const decide = () => ({ wait: { reason: "Held", message: "held", on: [] } });
    runController({ name: "test", resource, subjects, waitCondition: "OwnWaiting", decide }, loopEnvironment);
    await settle();
    clock.advance(PUBLISH_WAIT_AFTER_MS);
    await until(async () => expect((await client.list(Event)).items).not.toEqual([]));
    expect((await client.list(Event)).items).toMatchObject([{ reason: "Held" }]);
  },
);

test("the Event of a failure is recorded at the first try", async () => {
  const { client } = await setUp((_, { failure }) => {
    const failureEvent = { type: "Warning", reason: "FailedCreate", message: failure?.message };
    return {
      actions: [create(Secret, { metadata: { namespace: "absent", name: "child" } })],
      wait: failure && { reason: "Refused", message: "refused", on: [], failureEvent },
    };
  });
  await until(async () =>
    expect((await client.list(Event)).items).toMatchObject([{ message: 'namespaces "absent" not found' }]),
  );
});

test("the wait of a kind that has no conditions is an Event", async () => {
  const { client, clock, settle } = await setUp(needsInput, ConfigMap);
  await settle();
  clock.advance(PUBLISH_WAIT_AFTER_MS);
  await until(async () =>
    expect((await client.list(Event)).items).toMatchObject([
      { reason: "InputMissing", involvedObject: { name: "subject" } },
    ]),
  );
});

test("a subject is decided again when what it read changes, and not when anything else does", async () => {
  const { client, decisions, settle } = await setUp((_, world) => ({
    seen: world.list(Secret, namespace, ({ metadata }) => metadata.labels?.mine === "yes").length,
  }));
  await client.create(Secret, { metadata: { namespace, name: "other" } });
  await client.create(Secret, { metadata: { namespace: "kube-system", name: "far", labels: { mine: "yes" } } });
  await settle();
  expect(decisions).toEqual([{ seen: 0 }]);

  for (const [mine, seen] of [
    ["yes", 1],
    ["no", 0],
  ]) {
    await client.patch(Secret, { namespace, name: "other" }, { metadata: { labels: { mine } } });
    await until(() => expect(decisions.at(-1)).toEqual({ seen }));
  }
});

test("a decision sees the writes of the one before, so nothing is created twice", async () => {
  const { client, settle } = await setUp((subject, world) => {
    const metadata = { namespace, generateName: "child-", ownerReferences: [controlledBy(subject)] };
    const missing = 40 - world.controlled(Secret, subject).length;
    return { actions: [together(Array.from({ length: missing }, () => create(Secret, { metadata })))] };
  });
  await until(async () => expect((await client.list(Secret)).items.length).toBeGreaterThanOrEqual(40));
  await settle();
  expect((await client.list(Secret)).items).toHaveLength(40);
});

test("a refused action becomes a wait, rests between tries, and is tried again when its cause changes", async () => {
  const key = { namespace: "later", name: "child" };
  const { client, clock, decisions, waiting, settle } = await setUp((_, world) => {
    if (world.failure) world.get(Namespace, { name: "later" });
    return { actions: world.get(Secret, key) ? [] : [create(Secret, { metadata: key })] };
  });
  await until(async () => {
    clock.advance(PUBLISH_WAIT_AFTER_MS);
    expect((await waiting())?.message).toMatch(
      /^Could not create a Secret: namespaces "later" not found. The next try is at /,
    );
  });
  await settle();
  const tries = decisions.length;
  await settle();
  expect(decisions).toHaveLength(tries);

  await client.create(Namespace, { metadata: { name: "later" } });
  await until(async () => expect(await waiting()).toBeUndefined());
  expect(await client.find(Secret, key)).toBeDefined();
});

test("a wait that falls due between two tries is published then", async () => {
  const reported = { type: "Failing", status: "True", reason: "Test", lastTransitionTime: "2026-01-01T00:00:00Z" };
  const { clock, waiting, settle } = await setUp(({ status }) => ({
    actions: [create(Secret, { metadata: { namespace: "absent", name: "child" } })],
    status: { ...status, conditions: status.conditions ?? [reported] },
  }));
  for (let passedMs = 0; passedMs < PUBLISH_WAIT_AFTER_MS; passedMs += 400) {
    await settle();
    clock.advance(400);
  }
  await until(async () => expect((await waiting())?.reason).toBe("ActionFailed"));
});

test("a status that cannot be written has one next try, however often its subject was woken", async () => {
  const { client, clock, decisions, settle } = await setUp((_, world) => {
    world.list(Secret, namespace);
    return { status: { loadBalancer: { ingress: [{ ip: "no address" }] } } };
  });
  // A quarter of the time between tries.
  const tick = async () => (await settle(), clock.advance(7500));
  for (const name of ["a", "b", "c"]) {
    await tick();
    await client.create(Secret, { metadata: { namespace, name } });
  }
  await tick();
  const woken = decisions.length;
  for (let n = 0; n < 4; n++) await tick();
  expect(decisions).toHaveLength(woken + 1);
});

test("a subject is decided again at its deadline", async () => {
  const { clock, decisions, settle } = await setUp((subject, { nowMs }) => {
    const dueMs = Date.parse(subject.metadata.creationTimestamp) + 60_000;
    return nowMs < dueMs ? { revisitAtMs: dueMs } : { isDue: true };
  });
  await settle();
  clock.advance(59_999);
  await settle();
  expect(decisions).toHaveLength(1);
  clock.advance(1);
  await until(() => expect(decisions.at(-1)).toEqual({ isDue: true }));
});

test("a decision that throws is reported on its subject and holds up no other", async () => {
  const { client, add, decisions } = await setUp(({ metadata: { name } }) => {
    if (name === "subject-bad") throw new Error("a bug");
    return { name };
  });
  await add("subject-bad");
  await add("subject-good");
  await until(() => expect(decisions).toContainEqual({ name: "subject-good" }));
  await until(async () =>
    expect((await client.list(Event)).items).toMatchObject([{ reason: "ControllerFailed", message: "a bug" }]),
  );
});

test("a write that a webhook could not be asked about is tried again when the webhook's endpoints change", async () => {
  const { client, decisions, settle } = await setUp((_, world) =>
    world.get(Service, { namespace, name: "guard" })
      ? { actions: [create(Secret, { metadata: { namespace, name: "child" } })], failure: world.failure?.message }
      : {},
  );
  const webhook = {
    name: "guard.example.com",
    clientConfig: { service: { namespace, name: "guard" } },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["secrets"], operations: ["CREATE"] }],
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
  };
  await client.create(ValidatingWebhookConfiguration, { metadata: { name: "guard" }, webhooks: [webhook] });
  await client.create(Service, { metadata: { namespace, name: "guard" }, spec: { ports: [{ port: 443 }] } });
  await until(() => expect(decisions.at(-1).failure).toContain("no endpoints available"));
  await settle();
  const tries = decisions.length;
  const metadata = { namespace, name: "guard", labels: { "kubernetes.io/service-name": "guard" } };
  await client.create(EndpointSlice, { metadata, addressType: "IPv4", endpoints: [] });
  await until(() => expect(decisions.length).toBeGreaterThan(tries));
});

test("a subject that reads thousands of items rests, and then sees all that has changed meanwhile", async () => {
  const items = new Table();
  for (let n = 0; n < 20_000; n++) items.set(`${n}`, n);
  const seen = [];
  const { clock, settle } = await setUp((_, world) => {
    seen.push(world.search(items, everything, "").length);
    return {};
  });
  for (const key of ["a", "b"]) {
    items.set(key, 0);
    await settle();
  }
  expect(seen).toEqual([20_000]);
  clock.advance(500);
  await until(() => expect(seen).toEqual([20_000, 20_002]));
});

test("decisions with an outcome overlap and foresee each other, and one without is made when they are through", async () => {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  const performed = [];
  const decide = (subject, _world, foreseen) => {
    const { name } = subject.metadata;
    if (name === "subject") return {};
    const actions = [step(`${name} after ${foreseen.length}`)];
    return { actions, outcome: name === "subject-alone" ? undefined : subject };
  };
  const perform = (what) => performed.push(what) && opened;
  const { add, settle } = await setUp(decide, ConfigMap, { perform, concurrency: 1 });
  for (const name of ["subject-a", "subject-b", "subject-alone", "subject-c"]) await add(name);
  await settle();
  expect(performed).toEqual(["subject-a after 0", "subject-b after 1"]);
  open();
  await until(() => expect(performed.slice(2)).toEqual(["subject-alone after 0", "subject-c after 0"]));
});
