// What the API does alike for every kind.
import { expect } from "vitest";
import { pathOf } from "../../src/client/client.ts";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { SelfSubjectAccessReview } from "../../src/model/generated/authorization-v1.ts";
import { ConfigMap } from "../../src/model/generated/core-v1.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";

const TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io";

/** Paused and with no replicas, so that no controller has anything to do. */
const deployment = (name) => ({
  metadata: { name },
  spec: {
    replicas: 0,
    paused: true,
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: podSpec() },
  },
});

behaviour("the server reports its version", [95], async ({ client }) => {
  expect(await client.request({ method: "GET", path: "/version" })).toMatchObject({
    major: "1",
    minor: "34",
    gitVersion: expect.stringMatching(/^v1\.34\.\d/),
  });
});

behaviour(
  "discovery lists each group with a preferred version, and each version's resources",
  [48, 49],
  async ({ client }) => {
    const get = (path) => client.request({ method: "GET", path });
    const { groups } = await get("/apis");
    for (const { name } of groups.filter((group) => /^(apps|batch|autoscaling|policy)$/.test(group.name))) {
      const { versions, preferredVersion } = await get(`/apis/${name}/`);
      expect(versions).toContainEqual(preferredVersion);
    }
    expect((await get("/apis/autoscaling")).preferredVersion.version).toBe("v2");
    expect((await get("/api")).versions).toEqual(["v1"]);
    const core = (await get("/api/v1")).resources;
    expect(core).toContainEqual(
      expect.objectContaining({ name: "pods", kind: "Pod", namespaced: true, shortNames: ["po"], categories: ["all"] }),
    );
    expect((await get("/apis/apps/v1")).resources).toContainEqual(
      expect.objectContaining({
        name: "deployments/scale",
        group: "autoscaling",
        version: "v1",
        kind: "Scale",
        verbs: ["get", "patch", "update"],
      }),
    );
    expect((await refusal(get("/apis/apps/v9"))).code).toBe(404);
  },
);

behaviour("objects can be had as a table or as metadata, but a review cannot", [85], async (t) => {
  await t.create(ConfigMap, { metadata: { name: "c" }, data: { a: "1", b: "2" } });
  const as = (accept) =>
    t.client.request({
      method: "GET",
      path: pathOf(ConfigMap, { namespace: t.namespace, name: "c" }),
      headers: { accept },
    });

  const table = await as(TABLE);
  expect(table.columnDefinitions.map(({ name }) => name)).toEqual(["Name", "Data", "Age"]);
  expect(table.rows).toMatchObject([
    { cells: ["c", 2, expect.any(String)], object: { kind: "PartialObjectMetadata", metadata: { name: "c" } } },
  ]);
  expect(Object.keys(await as("application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io")).toSorted()).toEqual([
    "apiVersion",
    "kind",
    "metadata",
  ]);
  expect(await as("application/yaml")).toMatch(/^ {2}a: "1"$/m);
  expect((await refusal(as("text/html"))).code).toBe(406);

  const body = { spec: { nonResourceAttributes: { path: "/", verb: "get" } } };
  const review = t.client.request({
    method: "POST",
    path: pathOf(SelfSubjectAccessReview),
    headers: { accept: TABLE },
    body,
  });
  expect((await refusal(review)).code).toBe(406);
});

behaviour("an unknown or repeated field is a warning, or under strict validation a refusal", [54, 56], async (t) => {
  const draft = deployment("web");
  const wrong = {
    metadata: { ...draft.metadata, namespace: t.namespace, colour: "red" },
    spec: { ...draft.spec, copies: 2 },
  };
  const { code, message } = await refusal(t.client.create(Deployment, wrong, { fieldValidation: "Strict" }));
  expect([code, message]).toEqual([
    400,
    expect.stringContaining('strict decoding error: unknown field "metadata.colour", unknown field "spec.copies"'),
  ]);

  const twice = JSON.stringify({ apiVersion: "apps/v1", kind: "Deployment", ...draft }).replace(
    '"replicas":0',
    '"replicas":1,"replicas":0',
  );
  const path = `${pathOf(Deployment, { namespace: t.namespace })}?fieldValidation=Strict`;
  await expect(t.kubectl("create", "--raw", path, "-f", "-", { input: twice })).rejects.toThrow(
    'duplicate field "spec.replicas"',
  );

  const warnings = [];
  const created = await t.clientWith({ onWarning: (text) => warnings.push(text) }).create(Deployment, wrong);
  expect(warnings).toEqual(['unknown field "metadata.colour"', 'unknown field "spec.copies"']);
  expect(created.spec.copies).toBeUndefined();
});

behaviour(
  "an update from a stale version is a conflict, and one that changes nothing keeps the version",
  [],
  async (t) => {
    const first = await t.create(ConfigMap, { metadata: { name: "c" } });
    const second = await t.client.update(ConfigMap, { ...first, data: { a: "1" } });
    expect(await refusal(t.client.update(ConfigMap, { ...first, data: { a: "2" } }))).toMatchObject({
      code: 409,
      reason: "Conflict",
    });
    expect(await refusal(t.create(ConfigMap, { metadata: { name: "c" } }))).toMatchObject({
      code: 409,
      reason: "AlreadyExists",
    });
    expect(await t.client.update(ConfigMap, second)).toEqual(second);
    expect((await refusal(t.remove(ConfigMap, "c", { preconditions: { uid: "other" } }))).code).toBe(409);
  },
);

behaviour("concurrent patches all take effect", [], async (t) => {
  await t.create(ConfigMap, { metadata: { name: "c" } });
  await Promise.all(Array.from({ length: 30 }, (_, n) => t.patch(ConfigMap, "c", { data: { [`k${n}`]: "v" } })));
  expect(Object.keys((await t.get(ConfigMap, "c")).data)).toHaveLength(30);
});

behaviour("a dry run answers as the write would, and stores nothing", [], async (t) => {
  const dry = await t.create(Deployment, deployment("web"), { dryRun: "All" });
  expect(dry.spec.strategy.type).toBe("RollingUpdate");
  expect((await refusal(t.get(Deployment, "web"))).code).toBe(404);

  const stored = await t.create(ConfigMap, { metadata: { name: "c" } });
  expect((await t.patch(ConfigMap, "c", { data: { a: "1" } }, { dryRun: "All" })).data).toEqual({ a: "1" });
  await t.remove(ConfigMap, "c", { dryRun: ["All"] });
  expect(await t.get(ConfigMap, "c")).toEqual(stored);
});

behaviour(
  "spec and status change only through their own endpoints, and only spec raises the generation",
  [],
  async (t) => {
    await t.create(Deployment, deployment("web"));
    const change = { spec: { minReadySeconds: 7 }, status: { collisionCount: 3 } };
    const viaStatus = await t.patch(Deployment, "web", change, { subresource: "status" });
    expect([viaStatus.spec.minReadySeconds, viaStatus.status.collisionCount, viaStatus.metadata.generation]).toEqual([
      undefined,
      3,
      1,
    ]);
    const direct = await t.patch(Deployment, "web", { ...change, status: { collisionCount: 9 } });
    expect([direct.spec.minReadySeconds, direct.status.collisionCount, direct.metadata.generation]).toEqual([7, 3, 2]);
  },
);

behaviour(
  "a finalizer keeps a deleted object until it is removed, and no other can be added meanwhile",
  [],
  async (t) => {
    await t.create(ConfigMap, { metadata: { name: "c", finalizers: ["example.com/a"] } });
    expect((await t.remove(ConfigMap, "c")).metadata).toMatchObject({
      deletionTimestamp: expect.any(String),
      deletionGracePeriodSeconds: 0,
    });
    const added = await refusal(
      t.patch(ConfigMap, "c", { metadata: { finalizers: ["example.com/a", "example.com/b"] } }),
    );
    expect(added.details.causes).toContainEqual(
      expect.objectContaining({ field: "metadata.finalizers", reason: "FieldValueForbidden" }),
    );
    await t.patch(ConfigMap, "c", { metadata: { finalizers: null } });
    expect((await refusal(t.get(ConfigMap, "c"))).code).toBe(404);
  },
);

behaviour("deleting a collection takes what its selector names, and nothing else", [], async (t) => {
  for (const [name, batch] of [
    ["a", "1"],
    ["b", "1"],
    ["c", "2"],
  ])
    await t.create(ConfigMap, { metadata: { name, labels: { batch } } });
  await t.client.deleteAll(ConfigMap, { namespace: t.namespace, labelSelector: "batch=1" });
  const { items } = await t.client.list(ConfigMap, { namespace: t.namespace, labelSelector: "batch" });
  expect(items.map(({ metadata }) => metadata.name)).toEqual(["c"]);
});

behaviour("bad metadata is refused with each field named", [], async (t) => {
  const { code, details } = await refusal(
    t.create(ConfigMap, {
      metadata: { name: "Not_Valid", labels: { "a b": "c" }, annotations: { big: "x".repeat(300_000) } },
    }),
  );
  expect([code, details.causes.map(({ field }) => field).toSorted()]).toEqual([
    422,
    ["metadata.annotations", "metadata.labels", "metadata.name"],
  ]);
  expect(
    (await refusal(t.create(ConfigMap, { metadata: { name: "huge" }, data: { a: "x".repeat(4 * 2 ** 20) } }))).code,
  ).toBe(413);
});
