// One round: the same steps, through the same client, on a fresh cluster of either platform.
import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "../../src/client/client.ts";
import { Informer } from "../../src/client/informer.ts";
import { systemClock } from "../../src/model/clock.ts";
import { Pod } from "../../src/model/generated/core-v1.ts";
import { isPodReady } from "../../src/model/pod.ts";
import { BUSYBOX } from "../../test/support/images.ts";
import type { Platform } from "./platforms.ts";
import { usageOf } from "./usage.ts";

export const MEASURES = {
  coldStart: { label: "Cold start to first pod Running", unit: "ms" },
  idlePss: { label: "Idle memory, PSS", unit: "MiB" },
  idleRss: { label: "Idle memory, RSS", unit: "MiB" },
  idleCpu: { label: "Idle CPU", unit: "% of a core" },
  podReady: { label: "Pod create to Ready", unit: "ms" },
  podGone: { label: "Pod delete to gone", unit: "ms" },
} as const;

export type Sample = readonly [measure: keyof typeof MEASURES, value: number];

const SETTLE_MS = 5000;
const IDLE_MS = 20_000;
const PODS = 10;
const STEP_DEADLINE_MS = 60_000;

export async function* round(platform: Platform, dir: string, imageArchive: string): AsyncGenerator<Sample> {
  const beganMs = performance.now();
  const { client, cgroup } = await platform.start(dir, imageArchive);
  const stopped = new AbortController();
  try {
    const pods = podsOf(client, stopped.signal);
    await pods.start("first", (pod) => pod.status?.phase === "Running");
    yield ["coldStart", performance.now() - beganMs];
    await pods.remove("first");

    await delay(SETTLE_MS);
    const before = usageOf(cgroup);
    await delay(IDLE_MS);
    const after = usageOf(cgroup);
    yield ["idlePss", after.pssMiB];
    yield ["idleRss", after.rssMiB];
    yield ["idleCpu", ((after.cpuSeconds - before.cpuSeconds) * 1000 * 100) / IDLE_MS];

    for (let n = 0; n < PODS; n++) {
      // Random gaps keep the samples out of step with any timer of the platform.
      await delay(Math.random() * 500);
      yield ["podReady", await timed(() => pods.start(`pod-${n}`, isPodReady))];
      await delay(Math.random() * 500);
      yield ["podGone", await timed(() => pods.remove(`pod-${n}`))];
    }
  } finally {
    stopped.abort();
    client.close();
    await platform.remove(dir);
  }
}

async function timed(step: () => Promise<void>): Promise<number> {
  const beganMs = performance.now();
  await step();
  return performance.now() - beganMs;
}

interface Pods {
  start(name: string, isThere: (pod: Pod) => boolean): Promise<void>;
  remove(name: string): Promise<void>;
}

/** Each step runs from the request to the watch event that shows its result. */
function podsOf(client: Client, signal: AbortSignal): Pods {
  const namespace = "default";
  const informer = new Informer(Pod, { client, clock: systemClock, signal }, { namespace });
  async function until(name: string, condition: (pod: Pod | undefined) => boolean): Promise<void> {
    const holds = (): boolean => condition(informer.table.get(`${namespace}/${name}`));
    await informer.until(holds, STEP_DEADLINE_MS);
    if (!holds()) throw new Error(`the pod ${name} did not get there within ${STEP_DEADLINE_MS / 1000} s`);
  }
  return {
    async start(name, isThere) {
      const command = ["sh", "-c", "trap 'exit 0' TERM; sleep 3600 & wait"];
      await client.create(Pod, {
        metadata: { namespace, name },
        spec: { containers: [{ name, image: BUSYBOX, command }] },
      });
      await until(name, (pod) => pod !== undefined && isThere(pod));
    },
    async remove(name) {
      await client.delete(Pod, { namespace, name });
      await until(name, (pod) => pod === undefined);
    },
  };
}
