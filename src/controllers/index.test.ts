// All the controllers against a real API server, on a clock that only the test moves: no timer helps anything along.
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { until } from "../../test/support/until.ts";
import { ManualClock } from "../model/clock.ts";
import { findCondition } from "../model/conditions.ts";
import { Deployment } from "../model/generated/apps-v1.ts";
import { Namespace, Pod, ResourceQuota } from "../model/generated/core-v1.ts";
import { startControllers } from "./index.ts";

const namespace = "shop";
const web = { namespace, name: "web" };
const podSpec = (image) => ({ containers: [{ name: "main", image }] });

async function setUp() {
  const clock = new ManualClock();
  const { client, store, authority, loopEnvironment, stop } = await startTestApi({ clock });
  onTestFinished(stop);
  startControllers(loopEnvironment, { caCert: authority.cert, caKey: authority.key, serviceCidr: "172.30.0.0/16" });
  await client.create(Namespace, { metadata: { name: namespace } });

  const labels = { app: "web" };
  const template = { metadata: { labels }, spec: podSpec("one") };
  const spec = { selector: { matchLabels: labels }, template, strategy: { type: "Recreate" } };
  return {
    client,
    clock,
    deploy: (replicas) => client.create(Deployment, { metadata: web, spec: { ...spec, replicas } }),
    untilImages: (...images) =>
      until(async () => {
        const { items } = await client.list(Pod, { namespace });
        expect(items.map(({ spec }) => spec.containers[0].image)).toEqual(images);
      }),
    /** Why each object of a kind was deleted. */
    async causes(kind) {
      const records = (await store.deletionRecords({ namespace })).filter(({ object }) => object.kind === kind);
      return records.map(({ cause }) => `${cause.reason} by ${cause.causedBy?.kind}`).toSorted();
    },
  };
}

test("every deletion by a controller is recorded with what caused it", async () => {
  const { client, deploy, untilImages, causes } = await setUp();
  await deploy(2);
  await untilImages("one", "one");
  await client.patch(Deployment, web, { spec: { replicas: 1 } });
  await untilImages("one");
  await client.patch(Deployment, web, { spec: { template: { spec: podSpec("two") } } });
  await untilImages("two");
  await client.delete(Deployment, web);
  await untilImages();
  await until(async () => expect(await causes("ReplicaSet")).toEqual(Array(2).fill("OwnerDeleted by Deployment")));

  await client.create(Pod, { metadata: web, spec: podSpec("bare") });
  await client.delete(Namespace, { name: namespace });
  await until(async () => expect(await client.find(Namespace, { name: namespace })).toBeUndefined());
  expect(await causes("Pod")).toEqual([
    "NamespaceDeleted by Namespace",
    "OwnerDeleted by ReplicaSet",
    "Rollout by Deployment",
    "ScaleDown by Deployment",
  ]);
});

test("pods that a quota refused are created as soon as it is raised", async () => {
  const { client, clock, deploy, untilImages } = await setUp();
  await client.create(ResourceQuota, { metadata: web, spec: { hard: { pods: "1" } } });
  await deploy(2);
  await until(async () => {
    clock.advance(500);
    const { status } = await client.get(Deployment, web);
    expect(findCondition(status?.conditions, "Waiting")?.reason).toBe("QuotaExceeded");
  });
  await client.patch(ResourceQuota, web, { spec: { hard: { pods: "2" } } });
  await untilImages("one", "one");
});

test("a pod whose node does not exist says when it will be deleted, and is deleted then", async () => {
  const { client, clock, untilImages, causes } = await setUp();
  await client.create(Pod, { metadata: web, spec: { ...podSpec("lost"), nodeName: "gone" } });
  const deadlineMs = await until(async () => {
    clock.advance(500);
    const { message } = findCondition((await client.get(Pod, web)).status.conditions, "NodeWaiting");
    return Date.parse(/^Node gone does not exist\. .* deleted at (\S+)$/.exec(message)[1]);
  });
  clock.advance(deadlineMs - clock.nowMs());
  await untilImages();
  expect(await causes("Pod")).toEqual(["NodeDeleted by Node"]);
});
