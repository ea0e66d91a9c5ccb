// The controller against a real API server. Only the adapters' metrics APIs are played by the test.
import { expect, onTestFinished, test, vi } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { Client } from "../../client/client.ts";
import { ManualClock } from "../../model/clock.ts";
import { findCondition } from "../../model/conditions.ts";
import { Deployment } from "../../model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler } from "../../model/generated/autoscaling-v2.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { runController } from "../../reconcile/loop.ts";
import { autoscalerController } from "./controller.ts";

const namespace = "default";
const web = { namespace, name: "web" };
const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 10 });
const target = { type: "AverageValue", averageValue: "10" };
const metric = { name: "load", selector: { matchLabels: { kind: "http" } } };

async function setUp(answers) {
  const clock = new ManualClock();
  const { client, loopEnvironment, stop } = await startTestApi({ clock });
  onTestFinished(stop);
  const asked = [];
  const send = async (request) => {
    if (!Object.hasOwn(answers, request.path)) return client.request(request);
    asked.push(request);
    return answers[request.path];
  };
  const environment = { ...loopEnvironment, client: new Client({ send }) };
  runController(autoscalerController(environment), environment);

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
    asked,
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

const served = (group, version, path, items) => ({
  [`/apis/${group}`]: { preferredVersion: { version } },
  [`/apis/${group}/${version}/namespaces/default/${path}`]: { items },
});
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
    answers: served("custom.metrics.k8s.io", "v1beta2", "pods/*/load", [{ describedObject: web, value: "30" }]),
    query: { labelSelector: "app=web", metricLabelSelector: "kind=http" },
  },
  {
    source: {
      type: "Object",
      object: { metric, target, describedObject: { apiVersion: "apps/v1", kind: "Deployment", name: "web" } },
    },
    answers: served("custom.metrics.k8s.io", "v1beta1", "deployments.apps/web/load", [{ value: "30" }]),
    query: { metricLabelSelector: "kind=http" },
  },
  { source: QUEUE, answers: queueOf("10", "20000m"), query: { labelSelector: "kind=http" } },
])("a metric of type $source.type is read from its API", async ({ source, answers, query }) => {
  const { autoscale, untilReplicas, asked } = await setUp(answers);
  await autoscale(source);
  await untilReplicas(3);
  expect(asked.at(-1).query).toEqual(query);
});

test("a metrics API that nothing serves is an explained wait, which ends when something does", async () => {
  const answers = {};
  const { autoscale, clock, untilCondition, untilReplicas } = await setUp(answers);
  await autoscale(QUEUE);
  await untilCondition("ScalingActive", { status: "False", reason: "FailedGetExternalMetric" });
  clock.advance(5000);
  await untilCondition("Waiting", { message: expect.stringContaining("no APIService serves external.metrics.k8s.io") });
  Object.assign(answers, queueOf("20"));
  clock.advance(15_000);
  await untilReplicas(2);
  await untilCondition("Waiting", undefined);
});

test("an autoscaler leaves alone the pods that another also selects", async () => {
  const { autoscale, untilCondition } = await setUp(queueOf("10"));
  await autoscale(QUEUE);
  await untilCondition("ScalingActive", { status: "True" });
  await autoscale(QUEUE, "second");
  await untilCondition("ScalingActive", { status: "False", reason: "AmbiguousSelector" }, "second");
});
