import { expect } from "vitest";
import { findCondition, isConditionTrue } from "../../src/model/conditions.ts";
import { CustomResourceDefinition as Definition } from "../../src/model/generated/apiextensions-v1.ts";
import { ConfigMap, Namespace } from "../../src/model/generated/core-v1.ts";
import { controlledBy } from "../../src/model/object.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import {
  causesOf,
  define,
  definitionOf,
  groupOf,
  INTEGER,
  listOf,
  OPEN,
  STRING,
  struct,
  version,
} from "../support/custom-resources.ts";

const AGGREGATED = { accept: "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList" };
const HOLD = "example.com/hold";

behaviour("definitions are created, listed by label and deleted together", [33, 35], async (tools) => {
  const { client, create, namespace, until, untilList } = tools;
  for (const kind of ["Bolt", "Nut", "Screw"]) {
    const { metadata, spec } = definitionOf(groupOf(tools), { kind });
    await create(Definition, { metadata: { ...metadata, labels: { batch: namespace } }, spec });
  }
  const bolts = await until(Definition, `bolts.${groupOf(tools)}`, ({ status }) =>
    isConditionTrue(status.conditions, "Established"),
  );
  const names = { kind: "Bolt", listKind: "BoltList", plural: "bolts", singular: "bolt" };
  expect(bolts.spec).toMatchObject({ names, conversion: { strategy: "None" } });
  expect(bolts.status).toMatchObject({ acceptedNames: names, storedVersions: ["v1"] });

  const selection = { labelSelector: `batch=${namespace}` };
  expect((await client.list(Definition, selection)).items.map(({ spec }) => spec.names.kind)).toEqual([
    "Bolt",
    "Nut",
    "Screw",
  ]);
  await client.delete(Definition, bolts.metadata);
  await untilList(Definition, selection, (items) => items.length === 2);
  await client.deleteAll(Definition, selection);
  await untilList(Definition, selection, (items) => items.length === 0);
});

behaviour("a definition's status is read, replaced and patched by itself", [34], async (tools) => {
  const { name } = await define(tools);
  const path = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${name}/status`;
  const { spec } = await tools.client.request({ method: "GET", path });
  const status = { subresource: "status" };
  const mine = { type: "Audited", status: "True", message: "replaced" };
  const replaced = await tools.edit(
    Definition,
    name,
    (it) => {
      it.status.conditions.push(mine);
      it.spec.names.shortNames = ["ignored"];
    },
    status,
  );
  expect(replaced.spec).toEqual(spec);
  expect(findCondition(replaced.status.conditions, "Audited")).toMatchObject(mine);

  const change = [{ op: "add", path: "/status/conditions", value: [{ ...mine, message: "patched" }] }];
  const patched = await tools.patch(Definition, name, change, { ...status, type: "json" });
  expect(findCondition(patched.status.conditions, "Audited").message).toBe("patched");
});

behaviour("both forms of discovery list the built-in groups", [25, 27, 37], async ({ client, kubectl }) => {
  const get = (path, headers) => client.request({ method: "GET", path, headers });
  const [core, named] = await Promise.all([get("/api", AGGREGATED), get("/apis", AGGREGATED)]);
  expect([core.kind, named.kind]).toEqual(["APIGroupDiscoveryList", "APIGroupDiscoveryList"]);
  const served = [...core.items, ...named.items].flatMap(({ metadata, versions }) =>
    versions.flatMap((it) =>
      (it.resources ?? []).map(({ resource }) => `${metadata.name ?? ""}/${it.version}/${resource}`),
    ),
  );
  const expected = [
    "/v1/namespaces",
    "apps/v1/deployments",
    "batch/v1/jobs",
    "autoscaling/v2/horizontalpodautoscalers",
    "policy/v1/poddisruptionbudgets",
    "admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "apiextensions.k8s.io/v1/customresourcedefinitions",
  ];
  expect(served).toEqual(expect.arrayContaining(expected));
  expect(await kubectl("api-resources", "--api-group=apiextensions.k8s.io")).toMatch(
    /customresourcedefinitions +crd,crds/,
  );

  const v1 = { groupVersion: "apiextensions.k8s.io/v1", version: "v1" };
  expect((await get("/apis")).groups).toContainEqual({
    name: "apiextensions.k8s.io",
    versions: [v1],
    preferredVersion: v1,
  });
  expect((await get("/apis/apiextensions.k8s.io")).versions).toEqual([v1]);
  expect((await get("/apis/apiextensions.k8s.io/v1")).resources.map(({ name }) => name)).toEqual([
    "customresourcedefinitions",
    "customresourcedefinitions/status",
  ]);
});

behaviour(
  "a custom kind enters discovery with its short names and categories, and leaves it",
  [26, 28],
  async (tools) => {
    const { client, eventually, kubectl, namespace } = tools;
    const names = { shortNames: [`w-${namespace}`], categories: [`c-${namespace}`] };
    const versions = [
      version("v1beta1"),
      version("v1", OPEN, { subresources: { status: {} } }),
      version("v2", OPEN, { served: false }),
    ];
    const Widget = await define(tools, { names, versions });
    const discovered = async () =>
      (await client.request({ method: "GET", path: "/apis", headers: AGGREGATED })).items.find(
        ({ metadata }) => metadata.name === Widget.group,
      );
    await eventually(async () =>
      expect((await discovered()).versions).toMatchObject([
        {
          version: "v1",
          resources: [
            { resource: "widgets", scope: "Namespaced", ...names, subresources: [{ subresource: "status" }] },
          ],
        },
        { version: "v1beta1", resources: [{ resource: "widgets", singularResource: "widget" }] },
      ]),
    );
    await tools.create(Widget, { metadata: { name: "one" } });
    for (const alias of [...names.shortNames, ...names.categories])
      await eventually(async () =>
        expect(await kubectl("get", alias, "-o", "name")).toBe(`widget.${Widget.group}/one\n`),
      );
    await tools.remove(Definition, Widget.name);
    await eventually(async () => expect(await discovered()).toBeUndefined());
  },
);

behaviour("a definition whose kind is taken says so, and is established once it is free", [], async (tools) => {
  const holder = await define(tools);
  const rival = await tools.create(
    Definition,
    definitionOf(holder.group, { names: { plural: "rivals", singular: "rival", listKind: "Rivals" } }),
  );
  const { status } = await tools.until(Definition, rival, (it) => it.status.conditions);
  expect(status.conditions).toMatchObject([
    { type: "NamesAccepted", status: "False", reason: "KindConflict", message: '"Widget" is already in use' },
    { type: "Established", status: "False" },
  ]);
  expect((await refusal(tools.client.list({ ...holder, plural: "rivals" }))).code).toBe(404);
  await tools.remove(Definition, holder.name);
  await tools.until(Definition, rival, (it) => isConditionTrue(it.status.conditions, "Established"));
});

behaviour("a definition that breaks the rules is refused field by field", [], async (tools) => {
  const refused = async (spec, group = groupOf(tools)) =>
    causesOf(await refusal(tools.create(Definition, definitionOf(group, spec))));
  const withSpec = (schema) => ({ versions: [version("v1", struct({ spec: schema }))] });
  const at = "spec.validation.openAPIV3Schema.properties[spec]";
  expect(await refused({ scope: "Galaxy", versions: [version("v2")] })).toEqual([
    "spec.scope NotSupported",
    "spec.versions Invalid",
    "status.storedVersions Invalid",
  ]);
  expect(await refused({}, `${tools.namespace}.k8s.io`)).toEqual([
    "metadata.annotations[api-approved.kubernetes.io] Required",
  ]);
  expect(await refused(withSpec(struct({ size: {} })))).toEqual([`${at}.properties[size].type Required`]);
  expect(await refused(withSpec({ ...STRING, pattern: "(?=a)" }))).toEqual([`${at}.pattern Invalid`]);
  expect(await refused(withSpec({ ...INTEGER, minimum: 1, default: 0 }))).toEqual([`${at}.default Invalid`]);
  expect(await refused(withSpec(struct({ a: STRING }, { default: { b: 1 } })))).toEqual([`${at}.default Invalid`]);
  expect(
    await refused(
      withSpec(
        listOf(struct({ id: STRING }), { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"] }),
      ),
    ),
  ).toEqual([`${at}.items.properties[id].default Required`]);

  const { name } = await define(tools);
  const change = { spec: { scope: "Cluster", versions: [version("v2", OPEN, { storage: true })] } };
  expect(causesOf(await refusal(tools.patch(Definition, name, change)))).toEqual([
    "spec.scope Invalid",
    "status.storedVersions[0] Invalid",
  ]);
});

behaviour("deleting a definition deletes its objects first, and takes no new ones meanwhile", [], async (tools) => {
  const { client, create, eventually, patch, remove, until, untilGone } = tools;
  const Widget = await define(tools);
  await create(Widget, { metadata: { name: "free" } });
  await create(Widget, { metadata: { name: "held", finalizers: [HOLD] } });
  const { metadata, status } = await remove(Definition, Widget.name);
  expect(metadata.finalizers).toEqual(["customresourcecleanup.apiextensions.k8s.io"]);
  expect(isConditionTrue(status.conditions, "Terminating")).toBe(true);
  await untilGone(Widget, "free");
  await until(Widget, "held", (it) => it.metadata.deletionTimestamp);
  const late = () => refusal(create(Widget, { metadata: { name: "late" } }, { dryRun: "All" }));
  expect((await eventually(late)).message).toContain(
    "create not allowed while custom resource definition is terminating",
  );

  await patch(Widget, "held", { metadata: { finalizers: null } });
  await untilGone(Definition, Widget.name);
  await eventually(async () => expect((await refusal(client.list(Widget))).code).toBe(404));
  await define(tools);
  expect((await client.list(Widget)).items).toEqual([]);
});

behaviour(
  "a definition's deletion names the object that holds it up, even with no version served",
  [],
  async (tools) => {
    const Widget = await define(tools);
    await tools.create(Widget, { metadata: { name: "held", finalizers: [HOLD] } });
    await tools.patch(Definition, Widget.name, { spec: { versions: [version("v1", OPEN, { served: false })] } });
    await tools.remove(Definition, Widget.name);
    const { status } = await tools.until(Definition, Widget.name, (it) =>
      isConditionTrue(it.status.conditions, "Waiting"),
    );
    expect(findCondition(status.conditions, "Waiting").message).toContain(
      `Widget.${Widget.group} held is held by the finalizer ${HOLD}`,
    );
    await tools.patch(Widget, "held", { metadata: { finalizers: null } });
    await tools.untilGone(Definition, Widget.name);
  },
  { underwayOnly: "upstream does not explain its waits" },
);

behaviour("custom objects own and are owned, and go with their namespace", [], async (tools) => {
  const { create, remove, untilGone } = tools;
  const Widget = await define(tools);
  const owner = await create(Widget, { metadata: { name: "owner" } });
  const middle = await create(ConfigMap, { metadata: { name: "middle", ownerReferences: [controlledBy(owner)] } });
  const leaf = await create(Widget, { metadata: { name: "leaf", ownerReferences: [controlledBy(middle)] } });
  await remove(Widget, owner);
  await untilGone(Widget, leaf);

  const namespace = await tools.createNamespace();
  await create(Widget, { metadata: { namespace, name: "resident" } });
  await remove(Namespace, namespace);
  await untilGone(Namespace, namespace);
  expect((await tools.client.list(Widget)).items).toEqual([]);
});
