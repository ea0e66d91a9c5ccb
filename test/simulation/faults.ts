// What goes wrong in a seed. Every fault ends by itself.
import { sleep } from "../../src/model/clock.ts";
import { Node, Pod } from "../../src/model/generated/core-v1.ts";
import { UNREACHABLE } from "../../src/model/nodes.ts";
import { find } from "../promises/view.ts";
import type { Hang } from "./fakes/hang.ts";
import type { Random } from "./random.ts";
import type { Stage } from "./stage.ts";
import { assertFence, type Deed, drawn, writeLedger } from "./workloads.ts";

/** After a partition, a connection that was being made has yet to time out. */
const RECONNECT_MS = 12_000;
/** Clients try again at least each second. */
const RETURN_MS = 2000;
const WATCHED = ["pods", "pods", "nodes", "leases", "configmaps", "persistentvolumeclaims", "volumeattachments"];

/** The more pods and volumes a node has, the likelier a fault is to strike it. */
function nodeOf({ cluster, view }: Stage, draw: number) {
  const names = [...view.containers, ...view.writers, ...view.writers].map(({ node }) => node);
  return drawn(
    [...cluster.nodes, ...[...names, ...names].map((name) => cluster.nodes.find((node) => node.name === name))],
    draw,
  );
}

const machineOf = ({ cluster }: Stage, draw: number) => drawn([cluster.server, cluster.server, ...cluster.nodes], draw);
const wait = ({ cluster }: Stage, ms: number) => sleep(cluster.user.clock, ms);

/** Keeps a machine from counting as calm while the fault is at work, and for `afterMs` more. */
async function disturbing(stage: Stage, machine, afterMs: number, fault: () => unknown): Promise<void> {
  const end = stage.view.disturb(machine.name);
  try {
    await fault();
  } finally {
    await wait(stage, afterMs);
    end();
  }
}

async function lasting(stage: Stage, ms: number, end: () => void): Promise<void> {
  await wait(stage, ms);
  end();
}

/** The process dies at one of its next writes, or after a while if it makes too few. */
async function crash(stage: Stage, machine, writes: number, downMs: number): Promise<void> {
  const { process } = machine;
  process.writesLeft = writes;
  if (machine === stage.cluster.server) writeLedger(stage, `before ${process.timeline.nowMs}`).catch(() => {});
  if (process.isAlive)
    await Promise.race([wait(stage, 5000), new Promise((resolve) => onDeath(stage, process, resolve))]);
  process.kill();
  await wait(stage, downMs);
  stage.cluster.start(machine);
}

const onDeath = ({ cluster }: Stage, process, callback) =>
  process.onDeath.add(() => cluster.user.clock.after(0, callback));

async function powerCut(stage: Stage, node, downMs: number, isFenced: boolean): Promise<void> {
  if (!node.isOn) return;
  node.losePower();
  await wait(stage, downMs / 2);
  if (isFenced) await assertFence(stage, node.name).catch(() => {});
  await wait(stage, downMs / 2);
  node.isOn = true;
  stage.cluster.start(node);
}

async function partitionMany(stage: Stage, nodes, forMs: number): Promise<void> {
  // One that had been silent before did not fall silent with the others.
  const together = nodes.map(({ name }) => name).filter((name) => stage.view.calmMs(name) > 0);
  const isHeld = together.length >= 2 && stage.view.cutOffTogether.size === 0;
  if (isHeld) {
    stage.view.cutOffTogether = new Set(together);
    void lasting(stage, forMs, () => stage.view.cutOffTogether.clear());
  }
  await Promise.all(nodes.map((node) => partition(stage, node, forMs)));
}

const partition = (stage: Stage, node, forMs: number) =>
  disturbing(stage, node, RECONNECT_MS, () => lasting(stage, forMs, node.link.cut()));

/** A hang shows only once something has to get past it, so a pod with a claim is deleted as it begins. */
async function hangUnderAPod(stage: Stage, draw: number, forMs: number, hangOf: (node) => Hang): Promise<void> {
  const hasClaim = ({ spec }) => spec.nodeName && spec.volumes?.some((volume) => volume.persistentVolumeClaim);
  const pod = drawn(stage.view.list("pods").filter(hasClaim), draw);
  if (!pod) return;
  const end = hangOf(stage.cluster.nodes.find(({ name }) => name === pod.spec.nodeName)).begin();
  await stage.client.delete(Pod, pod.metadata).catch(() => {});
  await lasting(stage, forMs, end);
}

export function nextFault(random: Random): Deed {
  const [draw, writes, coin] = [random.next(), random.between(1, 30), random.chance(0.5)];
  const ms = random.pick([random.between(100, 3000), random.between(3000, 25_000), random.between(25_000, 50_000)]);
  const shortMs = Math.min(ms, 12_000);
  const plural = random.pick(WATCHED);
  const on = (choose, afterMs, fault) => (stage) => {
    const machine = choose(stage, draw);
    stage.cluster.timeline.note(`  on ${machine.name}`);
    return disturbing(stage, machine, afterMs, () => fault(stage, machine));
  };
  const onServer = (fault) => on(({ cluster }) => cluster.server, RETURN_MS, fault);
  const crashing = on(machineOf, RETURN_MS, (stage, machine) => crash(stage, machine, writes, ms));
  const faults = {
    [`crash at write ${writes}, for ${ms} ms`]: crashing,
    [`crash at write ${writes}, and start again`]: on(machineOf, RETURN_MS, (stage, it) =>
      crash(stage, it, writes, 50),
    ),
    [`cut the power for ${ms} ms${coin ? ", and fence" : ""}`]: on(nodeOf, RETURN_MS, (stage, node) =>
      powerCut(stage, node, ms, coin),
    ),
    [`partition one node for ${ms + 25_000} ms`]: on(nodeOf, 0, (stage, node) => partition(stage, node, ms + 25_000)),
    [`partition ${coin ? "all" : "two"} nodes for ${ms + 20_000} ms`]: (stage) =>
      partitionMany(stage, stage.cluster.nodes.slice(0, coin ? undefined : 2), ms + 20_000),
    [`delete a Node, and restart its agent after ${ms} ms`]: on(nodeOf, RETURN_MS, async (stage, node) => {
      // The server cannot count the silence of a Node that is deleted before it was found to be silent.
      const { cutOffTogether } = stage.view;
      const isKnownSilent = find(stage.view, "nodes", node.name)?.spec.taints?.some(({ key }) => key === UNREACHABLE);
      if (!isKnownSilent && cutOffTogether.delete(node.name) && cutOffTogether.size < 2) cutOffTogether.clear();
      await stage.client.delete(Node, { name: node.name }).catch(() => {});
      await wait(stage, ms);
      await crash(stage, node, 1, 50);
    }),
    [`stall a process for ${ms} ms`]: on(machineOf, RETURN_MS, (stage, { process }) => {
      process.stalledUntilMs = Math.max(process.stalledUntilMs, process.timeline.nowMs + ms);
      return wait(stage, ms);
    }),
    [`jump a clock ${coin ? "ahead" : "back"} by ${ms} ms`]: on(machineOf, RETURN_MS, (stage, machine) => {
      machine.skewMs += coin ? ms : -ms;
      // A deadline that is kept as a time of day is put off by as much.
      return wait(stage, coin ? 0 : ms);
    }),
    [`hold back watches of ${plural} for ${shortMs} ms`]: onServer((stage) => {
      stage.cluster.staleUntilMs.set(plural, stage.cluster.timeline.nowMs + shortMs);
      return wait(stage, shortMs);
    }),
    [`drop a watch of ${plural}`]: ({ cluster }) => cluster.dropping.add(plural),
    "reset a node's connections": on(nodeOf, RETURN_MS, (_stage, node) => node.link.reset()),
    [`freeze the storage server for ${ms} ms`]: (stage) => lasting(stage, ms, stage.cluster.storage.freeze.begin()),
    [`freeze the storage server under a deleted pod for ${ms + 30_000} ms`]: (stage) =>
      hangUnderAPod(stage, draw, ms + 30_000, () => stage.cluster.storage.freeze),
    [`hang the unmounts of a deleted pod's node for ${ms + 30_000} ms`]: (stage) =>
      hangUnderAPod(stage, draw, ms + 30_000, (node) => node.unmounts),
    [`partition one node briefly, for ${shortMs} ms`]: on(nodeOf, 0, (stage, node) => partition(stage, node, shortMs)),
    [`hang pulls for ${ms} ms`]: (stage) => lasting(stage, ms, nodeOf(stage, draw).images.pulls.begin()),
    "break two sandboxes": (stage) => (nodeOf(stage, draw).brokenSandboxes = 2),
    "crash a container": (stage) => {
      const { containers } = nodeOf(stage, draw);
      containers.end([...containers.specs.keys()].at(coin ? 0 : -1), 1);
    },
  };
  const [title, act] = random.pick(Object.entries(faults));
  return { title: `fault: ${title}`, act };
}
