// A seed's story: workloads and faults, and then the wait for the cluster to come to rest.
import { setImmediate } from "node:timers/promises";
import { sleep } from "../../src/model/clock.ts";
import { Namespace } from "../../src/model/generated/core-v1.ts";
import { StorageClass } from "../../src/model/generated/storage-v1.ts";
import { glusterDriver } from "../../src/storage/drivers.ts";
import { whatIsNotAtRest } from "../promises/rest.ts";
import { Cluster } from "./cluster.ts";
import { Killed } from "./fakes/host.ts";
import { Backing } from "./fakes/store.ts";
import { nextFault } from "./faults.ts";
import { Random } from "./random.ts";
import { Stage } from "./stage.ts";
import { Timeline } from "./timeline.ts";
import { type Deed, NAMESPACES, Workloads } from "./workloads.ts";

const START_MS = Date.UTC(2026, 0, 1);
const STORY_MS = 30_000;
/** Longer than the longest back-off. */
const REST_WITHIN_MS = 400_000;
const REST_LOOK_MS = 2000;
/** Many times what any seed takes. */
const MOST_STEPS = 500_000;

/** The store of a cluster that has run for a moment with no nodes. Every seed starts from a copy. */
export async function foundCluster(): Promise<Backing> {
  const timeline = new Timeline(0, START_MS - 60_000);
  const cluster = new Cluster(timeline, new Backing(), 0);
  const stage = new Stage(cluster);
  cluster.start(cluster.server);
  for (const name of NAMESPACES) stage.insist(0, () => cluster.client.create(Namespace, { metadata: { name } }));
  const gluster = { metadata: { name: "gluster" }, provisioner: glusterDriver.name };
  stage.insist(0, () => cluster.client.create(StorageClass, gluster));
  await timeline.run(() => timeline.nowMs > START_MS - 50_000);
  if (stage.violations.length > 0) throw new Error(`The cluster cannot be founded: ${stage.violations.join("\n")}`);
  return cluster.backing;
}

function planOf(random: Random): [atMs: number, deed: Deed][] {
  const workloads = new Workloads(random);
  const times = (count, fromMs, untilMs) =>
    Array.from({ length: count }, () => random.between(fromMs, untilMs)).toSorted((a, b) => a - b);
  const deeds = [
    ...times(random.between(2, 3), 500, 3000).map((atMs) => [atMs, workloads.create()]),
    ...times(random.between(2, 5), 3000, STORY_MS).map((atMs) => [atMs, workloads.next()]),
  ];
  // Most faults come just as something is being done, which is when they find races.
  const faultTime = () =>
    random.chance(0.7) ? random.pick(deeds)[0] + random.between(-200, 200) : random.between(500, STORY_MS);
  return [...deeds, ...Array.from({ length: random.between(2, 6) }, () => [faultTime(), nextFault(random)])];
}

/** Resolves once the cluster has been at rest for two looks, or has had its time. */
async function awaitRest(stage: Stage): Promise<void> {
  const { clock } = stage.cluster.user;
  while (stage.pending > 0) await sleep(clock, 500);
  stage.cluster.timeline.note("the faults have stopped");
  const deadlineMs = clock.nowMs() + REST_WITHIN_MS;
  for (let looksAtRest = 0; looksAtRest < 2;) {
    await sleep(clock, REST_LOOK_MS);
    const unrest = whatIsNotAtRest(stage.view);
    looksAtRest = unrest.length > 0 ? 0 : looksAtRest + 1;
    if (clock.nowMs() > deadlineMs) return stage.report("rest", unrest);
  }
}

export async function simulate(seed: number, founded: Backing) {
  const random = new Random(-seed);
  const timeline = new Timeline(seed, START_MS);
  const cluster = new Cluster(timeline, founded.copy(), random.pick([2, 3, 3]));
  const stage = new Stage(cluster);
  cluster.seesProcesses = random.chance(0.5);
  for (const machine of [cluster.server, ...cluster.nodes]) cluster.start(machine);
  for (const [atMs, { title, act }] of planOf(random))
    stage.later(atMs, () => (timeline.note(`* ${title}`), act(stage)));
  let isOver = false;
  cluster.user.clock.after(0, () => awaitRest(stage).finally(() => (isOver = true)));

  // A real process would have ended on it.
  const onRejection = (error) => error instanceof Killed || stage.report("error", [`unhandled: ${error?.stack}`]);
  process.on("unhandledRejection", onRejection);
  await timeline
    .run(() => {
      stage.check();
      if (timeline.steps > MOST_STEPS) stage.report("rest", [`it is still busy after ${MOST_STEPS} steps`]);
      return isOver || stage.violations.length > 0;
    })
    .catch(onRejection);
  await setImmediate();
  process.off("unhandledRejection", onRejection);
  return { violations: stage.violations, trace: timeline.trace, steps: timeline.steps };
}
