// These pods have no node, so their status is the test's to write.
import { expect } from "vitest";
import { findCondition } from "../../src/model/conditions.ts";
import { Pod } from "../../src/model/generated/core-v1.ts";
import { PodDisruptionBudget } from "../../src/model/generated/policy-v1.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import { labels, unscheduled } from "../support/drafts.ts";

const createPod = (t, name, spec, metadata) =>
  t.create(Pod, { metadata: { name, labels, ...metadata }, spec: { ...unscheduled, ...spec } });

behaviour("a pod is bound once, and only by a binding that is meant for it", [], async (t) => {
  const binding = (name, metadata) => ({
    apiVersion: "v1",
    kind: "Binding",
    metadata: { name, ...metadata },
    target: { name: "absent-node" },
  });
  const { metadata } = await createPod(t, "a");
  const bind = (body) => t.client.post(Pod, metadata, "binding", body);
  expect((await refusal(bind(binding("a", { uid: "another" })))).code).toBe(409);
  expect((await refusal(bind(binding("b")))).code).toBe(400);
  expect(await bind(binding("a", { annotations: { by: "test" } }))).toMatchObject({ status: "Success", code: 201 });
  const bound = await t.get(Pod, "a");
  expect(bound).toMatchObject({
    metadata: { annotations: { by: "test" }, generation: 1 },
    spec: { nodeName: "absent-node" },
  });
  expect(findCondition(bound.status.conditions, "PodScheduled").status).toBe("True");
  expect((await refusal(bind(binding("a")))).message).toContain('already assigned to node "absent-node"');

  await createPod(t, "b");
  await t.client.request({ method: "POST", path: `/api/v1/namespaces/${t.namespace}/bindings`, body: binding("b") });
  expect((await t.remove(Pod, "b")).metadata.deletionGracePeriodSeconds).toBe(30);
  for (const name of ["a", "b"]) await t.remove(Pod, name, { gracePeriodSeconds: 0 });
});

behaviour("evictions take no more pods than the budget allows, even all at once", [], async (t) => {
  const names = ["a", "b", "c", "d"];
  const finalizers = ["example.com/test"];
  const evict = (name, deleteOptions) =>
    t.client.post(Pod, { namespace: t.namespace, name }, "eviction", {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name },
      deleteOptions,
    });
  for (const name of names) {
    await createPod(t, name, {}, { finalizers });
    t.cleanUp(() => t.patch(Pod, name, { metadata: { finalizers: null } }));
    await t.patch(
      Pod,
      name,
      { status: { phase: "Running", conditions: [{ type: "Ready", status: "True" }] } },
      { subresource: "status" },
    );
  }
  await t.create(PodDisruptionBudget, {
    metadata: { name: "budget" },
    spec: { minAvailable: 3, selector: { matchLabels: labels } },
  });
  // The same figures as a disruption controller arrives at, if one is running.
  const status = {
    observedGeneration: 1,
    expectedPods: 4,
    currentHealthy: 4,
    desiredHealthy: 3,
    disruptionsAllowed: 1,
  };
  await t.patch(PodDisruptionBudget, "budget", { status }, { subresource: "status" });
  await t.eventually(() => evict("a", { dryRun: ["All"] }));

  const outcomes = await Promise.all(names.map((name) => evict(name).catch((error) => error.status)));
  expect(outcomes.map(({ code }) => code).toSorted()).toEqual([201, 429, 429, 429]);
  expect(outcomes.find(({ code }) => code === 429).details.causes[0].reason).toBe("DisruptionBudget");
  const { items } = await t.client.list(Pod, { namespace: t.namespace });
  const evicted = items.filter(({ metadata }) => metadata.deletionTimestamp);
  expect(evicted.map((pod) => findCondition(pod.status.conditions, "DisruptionTarget").reason)).toEqual([
    "EvictionByEvictionAPI",
  ]);

  await createPod(t, "pending");
  await evict("pending");
  await t.untilGone(Pod, "pending");
});

behaviour("ephemeral containers are added through their subresource, and never changed", [], async (t) => {
  await createPod(t, "p");
  const set = (...ephemeralContainers) =>
    t.patch(Pod, "p", { spec: { hostname: "ignored", ephemeralContainers } }, { subresource: "ephemeralcontainers" });
  const debug = { name: "debug", image: "i", targetContainerName: "main" };
  const { metadata, spec } = await set(debug);
  expect([metadata.generation, spec.hostname, spec.ephemeralContainers[0].imagePullPolicy]).toEqual([
    2,
    undefined,
    "Always",
  ]);
  for (const containers of [[], [{ ...debug, image: "j" }], [debug, { name: "main", image: "i" }]])
    expect((await refusal(set(...containers))).code).toBe(422);
});

behaviour("a resize changes CPU and memory, and keeps the pod's class", [], async (t) => {
  const spec = (requests, limits) => ({ containers: [{ name: "main", image: "i", resources: { requests, limits } }] });
  await createPod(t, "p", spec({ cpu: "1m", memory: "1Mi" }, { cpu: "5m", memory: "1Mi" }));
  const resize = (requests, options) =>
    t.patch(Pod, "p", { spec: spec(requests) }, { type: "strategic", subresource: "resize", ...options });
  expect(await resize({ cpu: "2m" })).toMatchObject({
    metadata: { generation: 2 },
    spec: spec({ cpu: "2m" }, { cpu: "5m" }),
  });
  expect((await refusal(resize({ cpu: "5m" }))).message).toContain("QOS Class may not change");
  expect((await refusal(resize({ "ephemeral-storage": "1Mi" }))).message).toContain("only cpu and memory");
  expect((await refusal(resize({ cpu: "3m" }, { subresource: undefined }))).message).toContain(
    "pod updates may not change",
  );
});

behaviour("while gates hold a pod, its choice of nodes can only be narrowed", [], async (t) => {
  await createPod(t, "p", { schedulingGates: [{ name: "gate" }], nodeSelector: { a: "1" } });
  const change = (spec) => t.patch(Pod, "p", { spec });
  expect((await change({ nodeSelector: { b: "2" } })).spec.nodeSelector).toEqual({ a: "1", b: "2" });
  expect((await refusal(change({ nodeSelector: { a: null } }))).code).toBe(422);
  await change({ schedulingGates: null });
  expect((await refusal(change({ nodeSelector: { c: "3" } }))).code).toBe(422);
});
