// One round: the same steps, through the same client, on a fresh cluster of either platform.
import { setTimeout as delay } from "node:timers/promises";
import { Client } from "../../src/client/client.ts";
import { httpTransport } from "../../src/client/http.ts";
import { Informers } from "../../src/client/informers.ts";
import { systemClock } from "../../src/model/clock.ts";
import type { Sample } from "./measures.ts";
import type { Platform } from "./platforms.ts";
import { requests } from "./requests.ts";
import { usageOf } from "./usage.ts";
import { burst, fileUpdates, firstPod, namespaces, singlePods } from "./workloads.ts";

/** Runtimes compact their heaps once, within half a minute of a start, and that is no part of idling. */
const SETTLE_MS = 40_000;
const IDLE_MS = 20_000;

export async function* round(platform: Platform, dir: string, imageArchive: string): AsyncGenerator<Sample> {
  const beganMs = performance.now();
  const { http, cgroup } = await platform.start(dir, imageArchive);
  const client = new Client(httpTransport(http));
  const stopped = new AbortController();
  const cluster = { client, cgroup, informers: new Informers({ client, clock: systemClock, signal: stopped.signal }) };
  try {
    yield* firstPod(cluster, beganMs);
    yield* idle(cgroup);
    yield* namespaces(cluster);
    yield* fileUpdates(cluster, singlePods(cluster));
    yield* burst(cluster);
    stopped.abort();
    yield* requests(http);
  } finally {
    stopped.abort();
    client.close();
    await platform.remove(dir);
  }
}

async function* idle(cgroup: string): AsyncGenerator<Sample> {
  await delay(SETTLE_MS);
  const before = usageOf(cgroup);
  await delay(IDLE_MS);
  const after = usageOf(cgroup);
  yield ["idlePss", after.pssMiB];
  yield ["idleCpu", ((after.cpuSeconds - before.cpuSeconds) * 1000 * 100) / IDLE_MS];
}
