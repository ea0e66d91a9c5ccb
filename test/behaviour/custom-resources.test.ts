import { request } from "node:https";
import { json } from "node:stream/consumers";
import { expect } from "vitest";
import { pathOf } from "../../src/client/client.ts";
import { CustomResourceDefinition as Definition } from "../../src/model/generated/apiextensions-v1.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import { causesOf, define, INTEGER, listOf, OPEN, STRING, struct, version } from "../support/custom-resources.ts";

const withSpec = (spec, rest) => ({ versions: [version("v1", struct({ spec, status: OPEN }), rest)] });
const PORTS = listOf(struct({ name: STRING, port: INTEGER }, { required: ["name"] }), {
  "x-kubernetes-list-type": "map",
  "x-kubernetes-list-map-keys": ["name"],
});
const SET = listOf(STRING, { "x-kubernetes-list-type": "set" });

function apply({ patch }, resource, body, options) {
  const object = {
    apiVersion: `${resource.group}/v1`,
    kind: resource.kind,
    ...body,
    metadata: { name: "one", ...body.metadata },
  };
  return patch(resource, object, object, {
    type: "apply",
    fieldManager: "test",
    fieldValidation: "Strict",
    ...options,
  });
}

behaviour(
  "a watch of a custom kind sees each change, and outlives a change to the definition's labels",
  [32],
  async (tools) => {
    const { client, create, patch, remove, signal } = tools;
    const Widget = await define(tools, { scope: "Cluster" });
    const { resourceVersion } = (await client.list(Widget)).metadata;
    const events = client
      .watch(Widget, { resourceVersion, fieldSelector: "metadata.name=one", signal })
      [Symbol.asyncIterator]();
    await create(Widget, { metadata: { name: "other" } });
    await create(Widget, { metadata: { name: "one" }, size: 1 });
    expect((await events.next()).value).toMatchObject({ type: "ADDED", object: { size: 1 } });
    await patch(Definition, Widget.name, { metadata: { labels: { touched: "yes" } } });
    await patch(Widget, "one", { size: 2 });
    await remove(Widget, "one");
    expect((await events.next()).value).toMatchObject({ type: "MODIFIED", object: { size: 2 } });
    expect((await events.next()).value).toMatchObject({ type: "DELETED", object: { metadata: { name: "one" } } });
  },
);

behaviour("defaults apply to requests and to what is stored", [36], async (tools) => {
  const { create, eventually, get, patch } = tools;
  const Widget = await define(tools, withSpec(struct({ a: STRING, b: STRING })));
  const redefine = (fields) => patch(Definition, Widget.name, { spec: withSpec(struct(fields)) });
  await create(Widget, { metadata: { name: "early" }, spec: {} });
  await redefine({ a: { ...STRING, default: "A" }, b: STRING });
  await eventually(async () => expect((await get(Widget, "early")).spec).toEqual({ a: "A" }));
  expect((await create(Widget, { metadata: { name: "late" }, spec: { a: null } })).spec).toEqual({ a: "A" });
  await redefine({ a: STRING, b: { ...STRING, default: "B" } });
  await eventually(async () => expect((await get(Widget, "early")).spec).toEqual({ b: "B" }));
  expect((await get(Widget, "late")).spec).toEqual({ a: "A", b: "B" });
});

behaviour("unknown fields and nulls are pruned, except where the schema keeps them", [], async (tools) => {
  const fields = {
    gone: STRING,
    kept: { ...STRING, nullable: true },
    open: { ...OPEN, properties: { closed: struct({ a: STRING }) } },
  };
  const Widget = await define(tools, withSpec(struct(fields)));
  const warnings = [];
  const spec = { gone: null, kept: null, extra: 1, open: { any: { deep: null }, closed: { a: "a", b: "b" } } };
  const client = tools.clientWith({ onWarning: (warning) => warnings.push(warning) });
  const created = await client.create(Widget, { metadata: { namespace: tools.namespace, name: "one" }, spec });
  expect(created.spec).toEqual({ kept: null, open: { any: { deep: null }, closed: { a: "a" } } });
  expect(warnings).toEqual(['unknown field "spec.extra"', 'unknown field "spec.open.closed.b"']);
});

behaviour("values are checked, and an update answers only for what it changes", [], async (tools) => {
  const { create, eventually, patch } = tools;
  const fields = {
    size: { ...INTEGER, minimum: 1 },
    word: { ...STRING, pattern: "^([[:alpha:]]+)+$" },
    when: { ...STRING, format: "date-time" },
    mode: { ...STRING, enum: ["on"] },
    amount: { "x-kubernetes-int-or-string": true },
    ports: PORTS,
    tags: SET,
  };
  const Widget = await define(tools, withSpec(struct(fields, { required: ["mode"] })));
  const bad = {
    size: 0,
    word: `${"a".repeat(100)}!`,
    when: "noon",
    amount: true,
    ports: [{ name: "a" }, { name: "a" }],
    tags: ["x", "x"],
  };
  const status = await refusal(create(Widget, { metadata: { name: "one" }, spec: bad }));
  expect(causesOf(status)).toEqual([
    "spec.amount TypeInvalid",
    "spec.mode Required",
    "spec.ports[1] Duplicate",
    "spec.size Invalid",
    "spec.tags[1] Duplicate",
    "spec.when TypeInvalid",
    "spec.word Invalid",
  ]);
  expect(status.message).toContain(
    "spec.size: Invalid value: 0: spec.size in body should be greater than or equal to 1",
  );

  await create(Widget, { metadata: { name: "one" }, spec: { size: 2, mode: "on" } });
  await patch(Definition, Widget.name, { spec: withSpec(struct({ ...fields, size: { ...INTEGER, minimum: 5 } })) });
  await eventually(() => refusal(patch(Widget, "one", { spec: { size: 3 } }, { dryRun: "All" })));
  expect((await patch(Widget, "one", { spec: { word: "fine" } })).spec).toEqual({ size: 2, mode: "on", word: "fine" });
});

behaviour("status and scale are written apart from the spec, which alone raises the generation", [], async (tools) => {
  const { client, create, get, kubectl, patch } = tools;
  const scale = {
    specReplicasPath: ".spec.count",
    statusReplicasPath: ".status.count",
    labelSelectorPath: ".status.selector",
  };
  const Widget = await define(tools, withSpec(OPEN, { subresources: { status: {}, scale } }));
  const created = await create(Widget, { metadata: { name: "one" }, spec: { count: 1 }, status: { count: 9 } });
  expect(created.status).toBeUndefined();
  const status = { count: 1, selector: "app=one" };
  await patch(Widget, "one", { spec: { count: 7 }, status }, { subresource: "status" });
  await patch(Widget, "one", { metadata: { labels: { a: "b" } }, status: { count: 8 } });
  expect(await get(Widget, "one")).toMatchObject({ metadata: { generation: 1 }, spec: { count: 1 }, status });

  await tools.eventually(() => kubectl("scale", `${Widget.name}/one`, "--replicas=3"));
  expect((await get(Widget, "one")).metadata.generation).toBe(2);
  const seen = await client.request({ method: "GET", path: pathOf(Widget, created.metadata, "scale") });
  expect(seen).toMatchObject({ kind: "Scale", spec: { replicas: 3 }, status: { replicas: 1, selector: "app=one" } });
  expect(causesOf(await refusal(patch(Widget, "one", { spec: { count: -1 } })))).toEqual([".spec.count Invalid"]);
  expect((await refusal(patch(Widget, "one", {}, { type: "strategic" }))).code).toBe(415);
});

behaviour("printer columns follow their paths, and a deprecated version warns", [], async (tools) => {
  const additionalPrinterColumns = [
    { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    { name: "Team", type: "string", jsonPath: String.raw`.metadata.labels.example\.com/team` },
    { name: "Last", type: "integer", jsonPath: ".spec.sizes[-1]", priority: 1 },
    { name: "All", type: "string", jsonPath: ".spec.sizes" },
    { name: "Absent", type: "boolean", jsonPath: ".spec.absent" },
  ];
  const Widget = await define(tools, {
    versions: [version("v1", OPEN, { additionalPrinterColumns, deprecated: true }), version("v2")],
  });
  const conditions = [
    { type: "Synced", status: "False" },
    { type: "Ready", status: "True" },
  ];
  await tools.create(Widget, {
    metadata: { name: "one", labels: { "example.com/team": "blue" } },
    spec: { sizes: [1, 2] },
    status: { conditions },
  });
  const warnings = [];
  const headers = { accept: "application/json;as=Table;v=v1;g=meta.k8s.io" };
  const client = tools.clientWith({ onWarning: (warning) => warnings.push(warning) });
  const table = (it) => client.request({ method: "GET", path: `/apis/${Widget.group}/${it}/widgets`, headers });
  expect((await table("v1")).rows[0].cells).toEqual(["one", "True", "blue", 2, "[1,2]", null]);
  expect((await table("v2")).columnDefinitions.map(({ name }) => name)).toEqual(["Name", "Age"]);
  expect(warnings).toEqual([`${Widget.group}/v1 Widget is deprecated; use ${Widget.group}/v2 Widget`]);
});

behaviour("server-side apply merges lists and maps as the schema types them", [51], async (tools) => {
  const whole = { type: "object", additionalProperties: STRING, "x-kubernetes-map-type": "atomic" };
  const Widget = await define(tools, withSpec(struct({ ports: PORTS, tags: SET, plain: listOf(STRING), whole })));
  await apply(tools, Widget, {
    spec: { ports: [{ name: "a", port: 1 }], tags: ["a"], plain: ["a"], whole: { a: "a" } },
  });
  const other = (spec) => apply(tools, Widget, { spec }, { fieldManager: "other" });
  expect((await other({ ports: [{ name: "b" }], tags: ["b"] })).spec).toMatchObject({
    ports: [{ name: "a", port: 1 }, { name: "b" }],
    tags: ["a", "b"],
  });
  const { details } = await refusal(other({ plain: ["b"], whole: { b: "b" } }));
  expect(details.causes.map(({ field }) => field).toSorted()).toEqual([".spec.plain", ".spec.whole"]);
});

behaviour("strict validation takes any field of an open kind, but none twice", [50, 53], async (tools) => {
  const Widget = await define(tools);
  expect(await apply(tools, Widget, { anything: 1, spec: { more: [2] } })).toMatchObject({
    anything: 1,
    spec: { more: [2] },
  });

  const { server, caCert: ca, cert, key, token } = tools.settings;
  const url = `${server}${pathOf(Widget, { namespace: tools.namespace, name: "two" })}?fieldManager=test&fieldValidation=Strict`;
  const headers = {
    "content-type": "application/apply-patch+yaml",
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const body = `apiVersion: ${Widget.group}/v1\nkind: Widget\nmetadata:\n  name: two\nspec:\n  size: 1\n  size: 2\n`;
  const answer = await new Promise((resolve, reject) =>
    request(url, { method: "PATCH", ca, cert, key, headers }, resolve).on("error", reject).end(body),
  );
  expect((await json(answer)).message).toContain('line 7: key "size" already set in map');
});

behaviour(
  "strict validation finds unknown fields in the body, its metadata and an embedded object's",
  [52, 55],
  async (tools) => {
    const Widget = await define(
      tools,
      withSpec(struct({ template: { ...OPEN, "x-kubernetes-embedded-resource": true } })),
    );
    const messageOf = async (body) => (await refusal(apply(tools, Widget, body))).message;
    const template = { apiVersion: "v1", kind: "Pod", metadata: { name: "inner", stray: 1 } };
    expect(await messageOf({ extra: 1 })).toContain(".extra: field not declared in schema");
    expect(await messageOf({ metadata: { stray: 1 } })).toContain(".metadata.stray: field not declared in schema");
    expect(await messageOf({ spec: { template } })).toContain(
      ".spec.template.metadata.stray: field not declared in schema",
    );

    const create = (spec, options) => tools.create(Widget, { metadata: { name: "one", stray: 1 }, spec }, options);
    expect((await refusal(create({ template }, { fieldValidation: "Strict" }))).message).toContain(
      'unknown field "metadata.stray", unknown field "spec.template.metadata.stray"',
    );
    expect(causesOf(await refusal(create({ template: {} })))).toEqual([
      "spec.template.apiVersion Required",
      "spec.template.kind Required",
    ]);
    expect((await create({ template })).spec.template.metadata).toEqual({ name: "inner" });
  },
);
