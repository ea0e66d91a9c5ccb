// Each step runs from the request to the watch event that shows its result.
import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "../../src/client/client.ts";
import type { Informers } from "../../src/client/informers.ts";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { ConfigMap, Namespace, Pod, type PodSpec, Secret, Service } from "../../src/model/generated/core-v1.ts";
import type { KubeObject, Resource } from "../../src/model/object.ts";
import { isPodReady } from "../../src/model/pod.ts";
import type { ReadonlyTable } from "../../src/model/table.ts";
import { BUSYBOX } from "../../test/support/images.ts";
import { type Sample, timed } from "./measures.ts";
import { rootOf, usageOf } from "./usage.ts";

interface Cluster {
  readonly client: Client;
  readonly informers: Informers;
  readonly cgroup: string;
}

const DEADLINE_MS = 180_000;
const namespace = "default";
const names = (prefix: string, count: number): string[] => Array.from({ length: count }, (_, n) => `${prefix}-${n}`);

/** Random gaps keep the samples out of step with any timer of the platform. */
const gap = (): Promise<void> => delay(Math.random() * 500);

function sleeper(word: string): PodSpec {
  return {
    containers: [
      { name: "main", image: BUSYBOX, command: ["sh", "-c", "trap 'exit 0' TERM; sleep 3600 & wait", word] },
    ],
  };
}

async function until<T extends KubeObject>(
  { informers }: Cluster,
  resource: Resource<T>,
  holds: (table: ReadonlyTable<T>) => boolean,
): Promise<void> {
  const informer = informers.of(resource);
  await informer.until(() => informer.state.loaded && holds(informer.table), DEADLINE_MS);
  if (!holds(informer.table))
    throw new Error(`the ${resource.plural} did not get there within ${DEADLINE_MS / 1000} s`);
}

async function start(cluster: Cluster, pods: readonly string[], specOf = sleeper, isThere = isPodReady): Promise<void> {
  await Promise.all(
    pods.map((name) => cluster.client.create(Pod, { metadata: { namespace, name }, spec: specOf(name) })),
  );
  await until(cluster, Pod, (table) =>
    pods.map((name) => table.get(`${namespace}/${name}`)).every((pod) => pod && isThere(pod)),
  );
}

async function remove(cluster: Cluster, pods: readonly string[]): Promise<void> {
  await Promise.all(pods.map((name) => cluster.client.delete(Pod, { namespace, name })));
  await until(cluster, Pod, (table) => pods.every((name) => !table.get(`${namespace}/${name}`)));
}

export async function* firstPod(cluster: Cluster, beganMs: number): AsyncGenerator<Sample> {
  await start(cluster, ["first"], sleeper, (pod) => pod.status?.phase === "Running");
  yield ["coldStart", performance.now() - beganMs];
  await remove(cluster, ["first"]);
}

/** Three rounds give over a hundred starts, so that the 99th percentile is not the maximum. */
export async function* singlePods(cluster: Cluster): AsyncGenerator<Sample> {
  for (const group of names("single", 9)) {
    const pods = names(group, 4);
    for (const name of pods) {
      await gap();
      yield ["podReady", await timed(() => start(cluster, [name]))];
    }
    await gap();
    yield ["podGone", await timed(() => remove(cluster, pods.slice(0, 1)))];
    await remove(cluster, pods.slice(1));
  }
}

export async function* burst(cluster: Cluster): AsyncGenerator<Sample> {
  const pods = names("burst", 100);
  const before = usageOf(cluster.cgroup);
  yield ["burstReady", (await timed(() => start(cluster, pods))) / 1000];
  await delay(10_000);
  yield ["podPss", (usageOf(cluster.cgroup).pssMiB - before.pssMiB) / pods.length];
  await remove(cluster, pods);
}

export async function* namespaces(cluster: Cluster): AsyncGenerator<Sample> {
  const { client } = cluster;
  const metadata = { namespace: "doomed", name: "web" };
  const labels = { app: "web" };
  await client.create(Namespace, { metadata: { name: metadata.namespace }, spec: {} });
  for (const name of names("settings", 2)) await client.create(ConfigMap, { metadata: { ...metadata, name } });
  await client.create(Secret, { metadata });
  await client.create(Service, { metadata, spec: { selector: labels, ports: [{ port: 80 }] } });
  const template = { metadata: { labels }, spec: sleeper("web") };
  await client.create(Deployment, { metadata, spec: { replicas: 2, selector: { matchLabels: labels }, template } });
  await until(cluster, Pod, (table) => table.all().filter(isPodReady).length === 2);
  await until(cluster, Namespace, (table) => table.get(metadata.namespace) !== undefined);
  await gap();
  const deletion = async (): Promise<void> => {
    await client.delete(Namespace, { name: metadata.namespace });
    await until(cluster, Namespace, (table) => !table.get(metadata.namespace));
  };
  yield ["namespaceGone", await timed(deletion)];
}

/**
 * Each file is read through its container's root, at intervals of 2 ms or a hundredth of the wait so far. Upstream takes
 * over a minute, on a timer, so other steps go on `meanwhile`, from a second after the last update.
 */
export async function* fileUpdates(cluster: Cluster, meanwhile: AsyncIterable<Sample>): AsyncGenerator<Sample> {
  const { client, cgroup } = cluster;
  const pods = names("reader", 3);
  for (const name of pods) await client.create(ConfigMap, { metadata: { namespace, name }, data: { value: "old" } });
  await start(cluster, pods, (name) => ({
    containers: sleeper(name).containers.map((each) => ({ ...each, volumeMounts: [{ name, mountPath: "/config" }] })),
    volumes: [{ name, configMap: { name } }],
  }));
  const update = async (name: string, index: number): Promise<Sample> => {
    const file = `${rootOf(cgroup, name)}/config/value`;
    await delay(5000 + index * 1000);
    const tookMs = await timed(async () => {
      await client.patch(ConfigMap, { namespace, name }, { data: { value: "new" } });
      const deadline = AbortSignal.timeout(DEADLINE_MS);
      const sentMs = performance.now();
      while (readFileSync(file, "utf8") !== "new")
        await delay(Math.max(2, (performance.now() - sentMs) / 100), undefined, { signal: deadline });
    });
    return ["fileUpdated", tookMs];
  };
  const updates = Promise.all(pods.map(update));
  updates.catch(() => {}); // It is thrown below, where the cluster is still removed.
  await delay(5000 + pods.length * 1000);
  yield* meanwhile;
  yield* await updates;
  await remove(cluster, pods);
}
