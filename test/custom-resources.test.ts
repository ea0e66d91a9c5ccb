// What the behaviour tests cannot show through a kubeconfig alone: races, restarts, records, and real projects' definitions.
import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { startApi } from "../src/api/server.ts";
import { definitionCleaner } from "../src/controllers/custom-resource-definition/controller.ts";
import { isConditionTrue } from "../src/model/conditions.ts";
import { CustomResourceDefinition as Definition } from "../src/model/generated/apiextensions-v1.ts";
import { ClusterRole } from "../src/model/generated/rbac-v1.ts";
import { runController } from "../src/reconcile/loop.ts";
import { startTestApi } from "./support/api.ts";
import { definitionOf, version } from "./support/custom-resources.ts";

let server;
beforeAll(async () => {
  server = await startTestApi();
  void server.loopEnvironment.informers.kinds; // As the garbage collector does, to follow discovery.
  runController(definitionCleaner, server.loopEnvironment);
});
afterAll(() => server.stop());

const isEstablished = ({ status }) => isConditionTrue(status.conditions, "Established");
const widgetsOf = (group) => ({ group, version: "v1", kind: "Widget", plural: "widgets", namespaced: true });
const one = { namespace: "default", name: "one" };

async function removeDefinition(name) {
  const informer = server.loopEnvironment.informers.of(Definition);
  const { metadata } = await server.client.delete(Definition, { name });
  await informer.until(() => informer.hasSeen(metadata.resourceVersion) && !informer.table.get(name));
}

test("of definitions that ask for one kind at the same moment, one gets it", async () => {
  const drafts = ["as", "bs", "cs", "ds"].map((plural) => definitionOf("race.example.com", { names: { plural } }));
  const created = await Promise.all(drafts.map((draft) => server.client.create(Definition, draft)));
  expect(created.filter(isEstablished)).toHaveLength(1);
});

test("a kind is served as soon as its definition is acknowledged, and by the next start", async () => {
  const first = await startTestApi();
  const Widget = widgetsOf("start.example.com");
  await first.client.create(Definition, definitionOf(Widget.group));
  const created = await first.client.create(Widget, { metadata: one, size: 1 });
  const { settings, clock, log, dial, signal } = first.api.context;
  const second = await startApi({ store: first.store, settings, clock, log, dial, signal });
  expect(await second.context.client.get(Widget, one)).toEqual(created);
  await first.stop();
});

test("the record of an object that went with its definition says so", async () => {
  const Widget = widgetsOf("record.example.com");
  const { metadata } = await server.client.create(Definition, definitionOf(Widget.group));
  await server.client.create(Widget, { metadata: one });
  await removeDefinition(metadata.name);
  const records = await server.store.deletionRecords({ namespace: "default" });
  expect(records.map(({ cause }) => cause)).toMatchObject([
    { reason: "DefinitionDeleted", causedBy: { name: metadata.name } },
  ]);
});

test("a definition that is made again is emptied again, though its storage version is not the preferred one", async () => {
  const Widget = widgetsOf("again.example.com");
  const {
    client,
    loopEnvironment: { informers },
  } = server;
  for (let round = 0; round < 2; round++) {
    const { metadata } = await client.create(
      Definition,
      definitionOf(Widget.group, { versions: [version("v1"), version("v2")] }),
    );
    expect((await client.list(Widget)).items).toEqual([]);
    await client.create(Widget, { metadata: one });
    await removeDefinition(metadata.name);
    // The cleaner's informer has found the kind gone, and rests.
    await expect.poll(() => informers.started(Widget).isResting).toBe(true);
  }
});

test("a definition with a built-in resource's name neither replaces nor empties it", async () => {
  const { client } = server;
  const { items } = await client.list(ClusterRole);
  const { metadata, spec } = definitionOf(ClusterRole.group, {
    scope: "Cluster",
    names: { plural: ClusterRole.plural },
  });
  const annotations = { "api-approved.kubernetes.io": "unapproved" };
  const finalizers = ["customresourcecleanup.apiextensions.k8s.io"];
  const created = await client.create(Definition, { metadata: { ...metadata, annotations, finalizers }, spec });
  expect(created.status.conditions[0]).toMatchObject({ status: "False", reason: "PluralConflict" });
  const forged = { status: { conditions: [{ type: "Established", status: "True" }] } };
  await expect(client.patch(Definition, metadata, forged, { subresource: "status" })).rejects.toThrow("built-in");
  await removeDefinition(metadata.name);
  expect((await client.list(ClusterRole)).items).toEqual(items);
});

test("keys such as __proto__ are data", async () => {
  const Widget = widgetsOf("keys.example.com");
  const schema = JSON.parse('{"type":"object","properties":{"__proto__":{"type":"string","default":"a"}}}');
  const versions = [
    {
      name: "v1",
      served: true,
      storage: true,
      schema: { openAPIV3Schema: { type: "object", properties: { spec: schema } } },
    },
  ];
  await server.client.create(Definition, definitionOf(Widget.group, { versions }));
  const { spec } = await server.client.create(Widget, { metadata: one, spec: { constructor: 1 } });
  expect(JSON.stringify(spec)).toBe('{"__proto__":"a"}');
});

const CORPUS = join(import.meta.dirname, "../../shared/corpus");

test.skipIf(!existsSync(CORPUS))(
  "real definitions install by server-side apply, even those too large for client-side",
  async () => {
    const kubectl = (...args) =>
      promisify(execFile)("kubectl", ["--kubeconfig", server.kubeconfig, "--cache-dir", server.dir, ...args]);
    const setup = join(CORPUS, "kube-prometheus/setup");
    await expect(kubectl("apply", "-f", join(setup, "0prometheusCustomResourceDefinition.yaml"))).rejects.toThrow(
      "metadata.annotations: Too long",
    );
    await kubectl(
      "apply",
      "--server-side",
      "-f",
      setup,
      "-f",
      join(CORPUS, "cert-manager/cert-manager.io_certificates.yaml"),
    );
    const argo = parseAllDocuments(readFileSync(join(CORPUS, "argo-cd/install.yaml"), "utf8")).map((it) => it.toJS());
    for (const definition of argo.filter((it) => it?.kind === Definition.kind))
      await server.client.patch(Definition, definition.metadata, definition, { type: "apply", fieldManager: "test" });
    await kubectl(
      "wait",
      "--for=condition=Established",
      "crd/applicationsets.argoproj.io",
      "crd/prometheuses.monitoring.coreos.com",
    );
    expect((await kubectl("explain", "certificate.spec.secretName")).stdout).toMatch(
      /DESCRIPTION:\s+Name of the Secret/,
    );
  },
);
