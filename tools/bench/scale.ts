// Clusters of fake nodes, filled with pods: what each size costs, and how well it answers.
import { writeFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { FAKE_NODES, SERVER } from "../../src/cluster/settings.ts";
import { Lease } from "../../src/model/generated/coordination-v1.ts";
import { ConfigMap, Namespace, Pod } from "../../src/model/generated/core-v1.ts";
import { NODE_LEASE_NAMESPACE } from "../../src/model/nodes.ts";
import type { ObjectKey } from "../../src/model/object.ts";
import { fakeNodeName } from "../../src/node/fake/node.ts";
import { createProject, deploy, ON_FAKE_NODES } from "./apps.ts";
import { fanOut, WATCHERS } from "./fan-out.ts";
import { timed } from "./measures.ts";
import { plot, type Series } from "./plot.ts";
import { percentile, printHead, printRow } from "./report.ts";
import { inParallel, onRig, type Rig } from "./rig.ts";
import { schedulingRate } from "./scheduling.ts";

/** There is one Deployment of this size for each node. */
const PODS_PER_NODE = 30;
const DEPLOYMENTS_PER_PROJECT = 100;
const DEPLOYMENTS_AT_ONCE = 16;
const CHURN = { seconds: 20, podsPerSecond: 10, requestsPerSecond: 100, patched: 99 };

const ROWS = {
  pods: "Pods",
  rate: "Pods created, scheduled and Ready a second",
  cpuSeconds: "Server's CPU time for that, s",
  cpuPerPod: "The same for each pod, ms",
  writes: "Writes for each pod, with the nodes' heartbeats",
  fakeCpuPerPod: "Fake nodes' CPU time for each pod, ms",
  memory: "Server's resident memory, MiB",
  median: "Single-object request under churn, median, ms",
  p99: "The same, 99th percentile",
  churnCpu: "Server's CPU under churn, % of a core",
  fanOut: `One change to the last of ${WATCHERS.toLocaleString("en")} watchers, median, ms`,
  scheduling: "Pods scheduled a second, from a backlog",
  answers: "From `kill -9` of the server to its first answer, s",
  recovers: "From `kill -9` to a new Deployment Ready, s",
} as const;

type Figures = Partial<Record<keyof typeof ROWS, number>>;

const projectOf = (deployment: number): string => `scale-${Math.floor(deployment / DEPLOYMENTS_PER_PROJECT)}`;

export async function scale(sizes: number[], plotFile: string, interrupted: AbortSignal): Promise<string | undefined> {
  const results = new Map<number, Figures>();
  const failures: string[] = [];
  for (const nodes of sizes) {
    if (interrupted.aborted) break;
    const figures: Figures = {};
    results.set(nodes, figures);
    const minutes = 10 + Math.ceil(nodes / 100);
    const failure = await onRig({ minutes, fakeNodes: nodes, interrupted }, async (rig) => {
      for (const step of [fill, churn, watchers, scheduling]) Object.assign(figures, await step(rig, nodes));
      await restart(rig, figures);
    });
    if (failure) failures.push(`at ${nodes} nodes, ${failure}`);
  }

  printHead("Nodes", ...results.keys());
  for (const [row, label] of Object.entries(ROWS))
    printRow(label, ...[...results.values()].map((figures) => figures[row as keyof Figures]));
  const filled = [...results].filter(([, { rate }]) => rate !== undefined);
  if (filled.length > 1) {
    const series = (label: string, row: keyof Figures): Series => ({
      label,
      points: filled.map(([nodes, figures]) => [nodes, figures[row] ?? NaN] as const),
    });
    const panels = [series("Server's CPU time to fill it, s", "cpuSeconds"), series(ROWS.memory, "memory")];
    writeFileSync(plotFile, plot(`Nodes, with ${PODS_PER_NODE} pods each`, panels));
    console.log(`\nThe plot is in ${plotFile}.`);
  }
  return failures.join("; nor ") || undefined;
}

async function fill(rig: Rig, nodes: number): Promise<Figures> {
  const pods = nodes * PODS_PER_NODE;
  for (let n = 0; n < nodes; n += DEPLOYMENTS_PER_PROJECT) await createProject(rig, projectOf(n));
  const revision = async (): Promise<number> => Number((await rig.client.list(Namespace)).metadata.resourceVersion);
  const before = { revision: await revision(), server: rig.footprint(SERVER), fakes: rig.footprint(FAKE_NODES) };
  const tookMs = await timed(() =>
    inParallel([0, nodes], DEPLOYMENTS_AT_ONCE, (n) => {
      if (n % 500 === 0) rig.begin(`filling ${nodes} nodes, from pod ${n * PODS_PER_NODE} on`);
      return deploy(rig, { namespace: projectOf(n), name: `app-${n}` }, PODS_PER_NODE, ON_FAKE_NODES);
    }),
  );
  const server = rig.footprint(SERVER);
  if (server.pid !== before.server.pid) throw new Error("the server has restarted");
  const cpuSeconds = server.cpuSeconds - before.server.cpuSeconds;
  return {
    pods,
    rate: (pods * 1000) / tookMs,
    cpuSeconds,
    cpuPerPod: (cpuSeconds * 1000) / pods,
    writes: ((await revision()) - before.revision) / pods,
    fakeCpuPerPod: ((rig.footprint(FAKE_NODES).cpuSeconds - before.fakes.cpuSeconds) * 1000) / pods,
    memory: server.residentMiB,
  };
}

/** Requests leave on schedule, so a server that stalls is charged for every one that it keeps waiting. */
async function churn(rig: Rig, nodes: number): Promise<Figures> {
  rig.begin("measuring requests under churn");
  const { client } = rig;
  const { seconds, podsPerSecond, requestsPerSecond } = CHURN;
  const namespace = projectOf(0);
  const { items } = await client.list(Pod, { namespace, limit: seconds * podsPerSecond + 1 });
  const [kept = { name: "" }, ...doomed] = items.map(({ metadata }) => metadata);
  const settings = (n: number): ObjectKey => ({ namespace, name: `settings-${n % CHURN.patched}` });
  await inParallel([0, CHURN.patched], 16, (n) => client.create(ConfigMap, { metadata: settings(n) }));
  const requests: ((n: number) => Promise<unknown>)[] = [
    () => client.get(Pod, kept),
    (n) => client.patch(ConfigMap, settings(n), { data: { n: String(n) } }),
    (n) => client.get(Lease, { namespace: NODE_LEASE_NAMESPACE, name: fakeNodeName(1 + (n % nodes)) }),
    (n) => client.create(ConfigMap, { metadata: { namespace, name: `made-${n}` } }),
  ];
  const samples: number[] = [];
  const sample = async (request: () => Promise<unknown> | undefined): Promise<number> =>
    samples.push(await timed(async () => request()));
  const before = rig.footprint(SERVER);
  const tookMs = await timed(() =>
    Promise.all([
      rig.steadily(doomed.length, 1000 / podsPerSecond, (n) =>
        sample(() => doomed[n] && client.delete(Pod, doomed[n])),
      ),
      rig.steadily(seconds * requestsPerSecond, 1000 / requestsPerSecond, (n) =>
        sample(() => requests[n % requests.length]?.(n)),
      ),
    ]),
  );
  const churnCpu = ((rig.footprint(SERVER).cpuSeconds - before.cpuSeconds) * 1000 * 100) / tookMs;
  return { median: percentile(samples, 50), p99: percentile(samples, 99), churnCpu };
}

async function watchers(rig: Rig): Promise<Figures> {
  rig.begin("measuring the fan-out to watchers");
  return { fanOut: percentile(await fanOut(rig), 50) };
}

async function scheduling(rig: Rig, nodes: number): Promise<Figures> {
  rig.begin("timing the scheduler");
  return { scheduling: await schedulingRate(rig, nodes) };
}

async function restart(rig: Rig, figures: Figures): Promise<void> {
  rig.begin("restarting the server");
  const isAnswered = (): Promise<unknown> => rig.client.get(Namespace, { name: "default" }).catch(() => false);
  const beganMs = performance.now();
  const seconds = (): number => (performance.now() - beganMs) / 1000;
  process.kill(rig.footprint(SERVER).pid, "SIGKILL");
  while (!(await isAnswered())) await delay(20, undefined, { signal: rig.signal });
  figures.answers = seconds();
  await deploy(rig, { namespace: projectOf(0), name: "afterwards" }, PODS_PER_NODE, ON_FAKE_NODES);
  figures.recovers = seconds();
}
