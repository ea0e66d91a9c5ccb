import { expect } from "vitest";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { ConfigMap, PodTemplate } from "../../src/model/generated/core-v1.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";

const configMap = (data) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "c" }, data });
const deployment = (container, spec) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name: "d" },
  spec: {
    // A paused Deployment starts no pods.
    paused: true,
    selector: { matchLabels: { app: "d" } },
    template: { metadata: { labels: { app: "d" } }, spec: podSpec(container) },
    ...spec,
  },
});
const env = (names) => [...names].map((name) => ({ name, value: name }));
const envNames = ({ spec }) => spec.containers[0].env.map(({ name }) => name).join("");
const as = (fieldManager, options) => ({ type: "apply", fieldManager, ...options });
const fieldsOf = ({ metadata }, manager) => metadata.managedFields.find((entry) => entry.manager === manager)?.fieldsV1;

behaviour("appliers share, dispute and give up fields", [], async ({ patch }) => {
  const apply = (manager, data, options) => patch(ConfigMap, "c", configMap(data), as(manager, options));
  await apply("ann", { a: "1", shared: "1" });
  const shared = await apply("bob", { b: "1", shared: "1" });
  expect(fieldsOf(shared, "ann")).toEqual({ "f:data": { "f:a": {}, "f:shared": {} } });
  expect(fieldsOf(shared, "bob")).toEqual({ "f:data": { "f:b": {}, "f:shared": {} } });

  expect(await refusal(apply("bob", { a: "2" }))).toMatchObject({
    code: 409,
    message: 'Apply failed with 1 conflict: conflict with "ann": .data.a',
    details: { causes: [{ reason: "FieldManagerConflict", field: ".data.a" }] },
  });
  const forced = await apply("bob", { a: "2" }, { force: true });
  expect(forced.data).toEqual({ a: "2", shared: "1" });
  expect(fieldsOf(forced, "ann")).toEqual({ "f:data": { "f:shared": {} } });
  expect((await apply("ann", undefined)).data).toEqual({ a: "2" });
});

behaviour("an apply claims no defaults, and repeating it writes nothing", [], async ({ patch, eventually }) => {
  const spec = podSpec({ ports: [{ containerPort: 80 }], resources: { limits: { cpu: 0.5 } } });
  const template = { apiVersion: "v1", kind: "PodTemplate", metadata: { name: "t" }, template: { spec } };
  const first = await patch(PodTemplate, "t", template, as("ann"));
  const container = {
    ".": {},
    "f:command": {},
    "f:image": {},
    "f:name": {},
    "f:ports": { 'k:{"containerPort":80,"protocol":"TCP"}': { ".": {}, "f:containerPort": {} } },
    "f:resources": { "f:limits": { "f:cpu": {} } },
  };
  expect(fieldsOf(first, "ann")).toEqual({
    "f:template": { "f:spec": { "f:containers": { 'k:{"name":"main"}': container } } },
  });
  await eventually(() => expect(Date.now()).toBeGreaterThan(Date.parse(first.metadata.managedFields[0].time) + 1000));
  expect(await patch(PodTemplate, "t", template, as("ann"))).toEqual(first);
});

behaviour("appliers each keep their own items of a list", [], async ({ patch }) => {
  const apply = async (manager, names) =>
    envNames((await patch(Deployment, "d", deployment({ env: env(names) }), as(manager))).spec.template);
  await apply("ann", "ABC");
  expect(await apply("bob", "XB")).toBe("AXBC");
  expect(await apply("ann", "C")).toBe("XBC");
});

behaviour("an update owns what it changes, and cleared entries stay so until an apply", [], async (tools) => {
  const { create, patch } = tools;
  await create(ConfigMap, configMap({ a: "1", b: "1" }), { fieldManager: "ann" });
  const patched = await patch(ConfigMap, "c", { data: { b: "2" } }, { type: "merge", fieldManager: "bob" });
  expect(fieldsOf(patched, "ann")).toEqual({ "f:data": { ".": {}, "f:a": {} } });
  expect(fieldsOf(patched, "bob")).toEqual({ "f:data": { "f:b": {} } });

  await patch(ConfigMap, "c", { metadata: { managedFields: [{}] } }, { type: "merge" });
  expect((await patch(ConfigMap, "c", { data: { b: "3" } }, { type: "merge" })).metadata.managedFields).toBeUndefined();
  const { message } = await refusal(patch(ConfigMap, "c", configMap({ a: "2" }), as("cat")));
  expect(message).toContain('conflict with "before-first-apply" using v1: .data.a');
});

behaviour("status and scale have owners of their own", [], async ({ patch, kubectl }) => {
  const wanted = deployment({}, { replicas: 1 });
  const applied = await patch(Deployment, "d", { ...wanted, status: { replicas: 9 } }, as("ann"));
  expect([applied.status?.replicas, fieldsOf(applied, "ann")["f:status"]]).toEqual([undefined, undefined]);

  const status = { collisionCount: 3 };
  const reported = await patch(Deployment, "d", { ...wanted, status }, as("bob", { subresource: "status" }));
  expect(fieldsOf(reported, "bob")).toEqual({ "f:status": { "f:collisionCount": {} } });

  await kubectl("scale", "deployment/d", "--replicas=0");
  expect((await patch(Deployment, "d", wanted, as("ann"))).spec.replicas).toBe(1);
  await kubectl("scale", "deployment/d", "--replicas=2");
  const { message } = await refusal(patch(Deployment, "d", wanted, as("ann")));
  expect(message).toContain('conflict with "kubectl" with subresource "scale" using apps/v1: .spec.replicas');
});

behaviour("an apply refuses unknown fields and duplicate items", [], async ({ patch }) => {
  const messageFor = async (container) =>
    (await refusal(patch(Deployment, "d", deployment(container), as("a")))).message;
  expect(await messageFor({ imag: "x" })).toContain('.containers[name="main"].imag: field not declared in schema');
  expect(await messageFor({ env: env("AA") })).toContain('.env: duplicate entries for key [name="A"]');
});

behaviour("kubectl applies on the client, and then moves to the server", [], async ({ kubectl, get }) => {
  const apply = async (object, ...flags) => {
    await kubectl("apply", "-f", "-", ...flags, { input: JSON.stringify(object) });
    return get(Deployment, "d");
  };
  await apply(deployment({ env: env("ABC") }));
  await kubectl("set", "env", "deployment/d", "X=other");
  const reapplied = await apply(deployment({ env: env("CDA") }, { replicas: 0, strategy: { type: "Recreate" } }));
  expect([envNames(reapplied.spec.template), reapplied.spec.strategy]).toEqual(["CXDA", { type: "Recreate" }]);

  const moved = await apply(deployment({ env: env("CD") }, { replicas: 2 }), "--server-side");
  expect([envNames(moved.spec.template), moved.spec.replicas]).toEqual(["CXD", 2]);
  const lastApplied = JSON.parse(moved.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]);
  expect(lastApplied.spec.replicas).toBe(2);
});

behaviour("each kind of patch treats a list in its own way", [], async ({ create, patch }) => {
  await create(PodTemplate, { metadata: { name: "t" }, template: { spec: podSpec({ env: env("AB") }) } });
  const after = async (type, body) => envNames((await patch(PodTemplate, "t", body, { type })).template);
  const withEnv = (items) => ({ template: { spec: podSpec({ env: items }) } });
  const path = "/template/spec/containers/0";
  expect(await after("strategic", withEnv([...env("C"), { name: "A", $patch: "delete" }]))).toBe("CB");
  expect(await after("merge", withEnv(env("DE")))).toBe("DE");
  const operations = [
    { op: "replace", path: `${path}/workingDir`, value: "/" },
    { op: "move", from: `${path}/env/0`, path: `${path}/env/-` },
  ];
  expect(await after("json", operations)).toBe("ED");
  const failing = [{ op: "test", path: `${path}/name`, value: "other" }];
  expect(await refusal(patch(PodTemplate, "t", failing, { type: "json" }))).toMatchObject({ code: 422 });
});
