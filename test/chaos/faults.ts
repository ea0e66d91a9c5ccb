// What goes wrong. Every fault ends by itself, and sooner if the run is cut short.
import { Pod } from "../../src/model/generated/core-v1.ts";
import { claimsOf, find, isReady } from "../promises/view.ts";

/** After a partition, a connection that was being made has yet to time out. */
const RECONNECT_MS = 12_000;
/** Clients try again at least each second. */
const RETURN_MS = 2000;
const RECOVER_WITHIN_MS = 120_000;

/** Too short to be noticed, long enough for a node to be silent, or long enough for its pods to move. */
const lengthMs = (random) =>
  random.between(
    ...random.pick([
      [1000, 15_000],
      [15_000, 30_000],
      [30_000, 50_000],
    ]),
  );
const namesOf = ({ machine }) => machine.nodes.map(({ name }) => name);

/** Keeps a component from counting as calm while the fault is at work, and for `afterMs` more. */
async function disturbing(run, component, afterMs, fault) {
  const end = run.observer.disturb(component);
  await fault();
  end(afterMs);
}

function kill(run, component) {
  const { machine, observer } = run;
  const pid = machine.pidOf(component);
  // A node without power has no agent.
  if (!pid || observer.poweredOff.has(component)) return undefined;
  run.noteFault(component === "server" ? "server kills" : "agent kills", `kill -9 ${component}`);
  return disturbing(run, component, RETURN_MS, async () => {
    process.kill(pid, "SIGKILL");
    const isBack = () => ![pid, undefined].includes(machine.pidOf(component));
    await run.insist(RECOVER_WITHIN_MS, () => (isBack() ? [] : [`${component} has not started again`]));
  });
}

function cutPower(run, node, forMs) {
  run.noteFault("power cuts", `cut the power of ${node} for ${forMs} ms`);
  return disturbing(run, node, RETURN_MS, async () => {
    run.observer.poweredOff.add(node);
    await run.cluster.underway("node", "kill", node);
    await run.pause(forMs);
    await run.cluster.underway("node", "start", node);
    run.observer.poweredOff.delete(node);
  });
}

/** Until every node is Ready and has been heard from anew. */
function untilRecovered(run) {
  const { list } = run.observer;
  const beatOf = ({ metadata }) =>
    find({ list }, "leases.coordination.k8s.io", metadata.name, "kube-node-lease").spec.renewTime;
  const earlier = list("nodes").map(beatOf);
  return run.insist(RECOVER_WITHIN_MS, () =>
    list("nodes")
      .filter((node) => !isReady(node) || node.spec.taints?.length || earlier.includes(beatOf(node)))
      .map(({ metadata }) => `${metadata.name} has not recovered`),
  );
}

async function partition(run, nodes, forMs) {
  const { cluster, observer } = run;
  // One that is still silent from an earlier fault would not fall silent with the others.
  if (nodes.length > 1) await untilRecovered(run);
  run.noteFault(
    nodes.length > 1 ? "partitions of several nodes" : "partitions of one node",
    `partition ${nodes} for ${forMs} ms`,
  );
  const ends = nodes.map((node) => observer.disturb(node));
  const onAll = (verb) => Promise.all(nodes.map((node) => cluster.underway("node", verb, node)));
  await onAll("partition");
  if (nodes.length > 1) observer.cutOffTogether = new Set(nodes);
  await run.pause(forMs);
  observer.cutOffTogether = new Set();
  await onAll("heal");
  for (const end of ends) end(RECONNECT_MS);
}

/** A hang shows best when something has to get past it, so a pod with a claim may be deleted as it begins. */
async function freeze(run, random) {
  const { client, machine, observer } = run;
  const [forMs, deletes] = [lengthMs(random), random.chance(0.6)];
  const pod = random.pick(observer.list("pods").filter((each) => claimsOf(each).length > 0));
  const signalExports = (signal) => {
    for (const { pid } of machine.exports()) {
      try {
        process.kill(pid, signal);
      } catch (error) {
        if (error.code !== "ESRCH") throw error;
      }
    }
  };
  run.noteFault(
    "storage freezes",
    `freeze the storage for ${forMs} ms${deletes ? `, and delete ${pod?.metadata.name}` : ""}`,
  );
  signalExports("SIGSTOP");
  try {
    if (deletes && pod) await run.attempt(() => client.delete(Pod, pod.metadata));
    await run.pause(forMs);
  } finally {
    signalExports("SIGCONT");
  }
}

function loseNodes(run, random) {
  const [node, forMs] = [random.pick(namesOf(run)), lengthMs(random)];
  const others = namesOf(run).filter((name) => name !== node);
  return random.pick([
    () => cutPower(run, node, forMs),
    () => cutPower(run, node, forMs),
    () => partition(run, [node], forMs),
    () => partition(run, [node], forMs),
    () => partition(run, others, forMs + 15_000),
    () => partition(run, namesOf(run), forMs + 15_000),
  ])();
}

/** The faults of one lane come one after another, with pauses between these bounds. The lanes run side by side. */
export const FAULT_LANES = [
  { pauseMs: [2000, 15_000], act: loseNodes },
  { pauseMs: [5000, 35_000], act: (run, random) => kill(run, random.pick(["server", "server", ...namesOf(run)])) },
  { pauseMs: [20_000, 70_000], act: freeze },
];
