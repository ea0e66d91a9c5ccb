// The controller against a real API server. The test plays the adapters, behind real APIServices.
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { startTlsServer } from "../../../test/support/webhook.ts";
import { until } from "../../../test/support/until.ts";
import { ManualClock } from "../../model/clock.ts";
import { findCondition, isConditionTrue } from "../../model/conditions.ts";
import { APIService } from "../../model/generated/apiregistration-v1.ts";
import { Deployment } from "../../model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler } from "../../model/generated/autoscaling-v2.ts";
import { Pod, Service } from "../../model/generated/core-v1.ts";
import { runController } from "../../reconcile/loop.ts";
import { autoscalerController } from "./controller.ts";

const namespace = "default";
const web = { namespace, name: "web" };
const target = { type: "AverageValue", averageValue: "10" };
const metric = { name: "load", selector: { matchLabels: { kind: "http" } } };

async function setUp() {
  const clock = new ManualClock();
  const { client, loopEnvironment, stop } = await startTestApi({ clock });
  onTestFinished(stop);
  runController(autoscalerController(loopEnvironment), loopEnvironment);

  const labels = { app: "web" };
  const spec = { containers: [{ name: "main", image: "web" }] };
  const template = { metadata: { labels }, spec };
  await client.create(Deployment, { metadata: web, spec: { selector: { matchLabels: labels }, template } });
  await client.create(Pod, { metadata: { ...web, labels }, spec });
  await client.patch(Pod, web, { status: { phase: "Running" } }, { subresource: "status" });
  const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name: "web" };
  return {
    client,
    clock,
    serve: (adapter) => serveAdapter(adapter, client, loopEnvironment.signal),
    autoscale: (source, name = "web") =>
      client.create(HorizontalPodAutoscaler, {
        metadata: { namespace, name },
        spec: { scaleTargetRef, maxReplicas: 9, metrics: [source] },
      }),
    untilReplicas: (replicas) =>
      until(async () => expect((await client.get(Deployment, web)).spec.replicas).toBe(replicas)),
    untilCondition: (type, expected, name = "web") =>
      until(async () => {
        const { status } = await client.get(HorizontalPodAutoscaler, { namespace, name });
        expect({ found: findCondition(status?.conditions, type) }).toMatchObject({ found: expected });
      }),
  };
}

/** Registers an adapter that has one metric. Resolves to the queries that it is sent. */
async function serveAdapter({ group, version, path, items }, client, signal) {
  const queries = [];
  const root = `/apis/${group}/${version}`;
  const { port } = await startTlsServer(signal, (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "https://adapter");
    const isMetric = pathname === `${root}/namespaces/default/${path}`;
    if (isMetric) queries.push(Object.fromEntries(searchParams));
    response.writeHead(isMetric || pathname === root ? 200 : 404, { "content-type": "application/json" });
    response.end(JSON.stringify(isMetric ? { items } : { kind: "APIResourceList", resources: [] }));
  });
  const key = { namespace, name: "adapter" };
  await client.create(Service, { metadata: key, spec: { type: "ExternalName", externalName: "localhost" } });
  const priorities = { groupPriorityMinimum: 100, versionPriority: 100 };
  const spec = { group, version, ...priorities, insecureSkipTLSVerify: true, service: { ...key, port } };
  const { metadata } = await client.create(APIService, { metadata: { name: `${version}.${group}` }, spec });
  await until(async () =>
    expect(isConditionTrue((await client.get(APIService, metadata)).status?.conditions, "Available")).toBe(true),
  );
  return queries;
}

const served = (group, version, path, items) => ({ group, version, path, items });
const QUEUE = { type: "External", external: { metric, target } };
const queueOf = (...values) =>
  served(
    "external.metrics.k8s.io",
    "v1beta1",
    "load",
    values.map((value) => ({ value })),
  );

test.each([
  {
    source: { type: "Pods", pods: { metric, target } },
    adapter: served("custom.metrics.k8s.io", "v1beta2", "pods/*/load", [{ describedObject: web, value: "30" }]),
    query: { labelSelector: "app=web", metricLabelSelector: "kind=http" },
  },
  {
    source: {
      type: "Object",
      object: { metric, target, describedObject: { apiVersion: "apps/v1", kind: "Deployment", name: "web" } },
    },
    adapter: served("custom.metrics.k8s.io", "v1beta1", "deployments.apps/web/load", [{ value: "30" }]),
    query: { metricLabelSelector: "kind=http" },
  },
  { source: QUEUE, adapter: queueOf("10", "20000m"), query: { labelSelector: "kind=http" } },
])("a metric of type $source.type is read from its API", async ({ source, adapter, query }) => {
  const { autoscale, untilReplicas, serve } = await setUp();
  const queries = await serve(adapter);
  await autoscale(source);
  await untilReplicas(3);
  expect(queries.at(-1)).toEqual(query);
});

test("a metrics API that nothing serves is an explained wait, which ends when something does", async () => {
  const { autoscale, client, clock, untilCondition, serve } = await setUp();
  await autoscale(QUEUE);
  await untilCondition("ScalingActive", { status: "False", reason: "FailedGetExternalMetric" });
  clock.advance(5000);
  await untilCondition("Waiting", { message: expect.stringContaining("no APIService serves external.metrics.k8s.io") });
  await serve(queueOf("20"));
  // The API is still checking the adapter. One leap could pass that check's deadline, and no retry would ever fall due.
  await until(async () => {
    clock.advance(200);
    expect((await client.get(Deployment, web)).spec.replicas).toBe(2);
  });
  await untilCondition("Waiting", undefined);
});

test("an autoscaler leaves alone the pods that another also selects", async () => {
  const { autoscale, untilCondition, serve } = await setUp();
  await serve(queueOf("10"));
  await autoscale(QUEUE);
  await untilCondition("ScalingActive", { status: "True" });
  await autoscale(QUEUE, "second");
  await untilCondition("ScalingActive", { status: "False", reason: "AmbiguousSelector" }, "second");
});
