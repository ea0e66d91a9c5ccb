// Prometheus and Traefik watch a changing cluster, each under a service account. `npm run soak` starts this in its namespaces.
import assert from "node:assert/strict";
import { cpSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Client } from "../../src/client/client.ts";
import { httpTransport } from "../../src/client/http.ts";
import { readKubeconfig } from "../../src/client/kubeconfig.ts";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Node, Pod } from "../../src/model/generated/core-v1.ts";
import { isPodReady } from "../../src/model/pod.ts";
import { newCluster } from "../../test/support/cluster.ts";
import { kubeconfigWithToken, startProgram, WATCH_ERROR } from "../../test/support/programs.ts";
import { prometheus } from "./prometheus.mjs";
import { traefik } from "./traefik.mjs";
import { APP, deploymentOf, NAMESPACE, readerOf, service } from "./workload.mjs";

const ROUND_MS = 20_000;
const AGREEMENT_DEADLINE_MS = 180_000;
const ROUNDS_PER_REPORT = 15;

const minutes = Number(parseArgs({ options: { minutes: { type: "string", default: "60" } } }).values.minutes);
if (!(minutes > 0 && minutes <= 1440)) throw new Error("--minutes must be a number above 0, and at most 1440.");

const interrupted = new AbortController();
for (const name of ["SIGINT", "SIGTERM"]) process.on(name, () => interrupted.abort());
const pause = (ms) => delay(Math.max(ms, 0), undefined, { signal: interrupted.signal });

const cluster = newCluster();
const running = [];

async function startWatcher(watcher) {
  const { name, reads, definitions = [], objects } = watcher;
  await cluster.apply(...definitions, ...readerOf(name, reads));
  if (objects.length > 0) await cluster.apply(...objects);
  const token = await cluster.kubectl("create", "token", name, `--duration=${Math.ceil(minutes) + 30}m`);
  const kubeconfig = join(cluster.scratch, `${name}.kubeconfig`);
  writeFileSync(kubeconfig, kubeconfigWithToken(cluster.kubeconfig, token));
  const options = { cwd: cluster.scratch, env: { KUBECONFIG: kubeconfig } };
  running.push({ watcher, program: startProgram(watcher.command(cluster.scratch, kubeconfig), options) });
}

const sorted = (lists) => Object.fromEntries(Object.entries(lists).map(([name, list]) => [name, list.toSorted()]));

/** Throws unless the round's pods are all that there are, and each watcher sees exactly those. */
async function checkAgreement(client, { spec }) {
  const [{ items: pods }, { items: nodes }] = await Promise.all([client.list(Pod), client.list(Node)]);
  assert.deepEqual(
    pods.map((pod) => isPodReady(pod) && !pod.metadata.deletionTimestamp && pod.metadata.annotations.version),
    Array(spec.replicas).fill(spec.template.metadata.annotations.version),
    "The rollout has not finished.",
  );
  for (const { watcher } of running) {
    assert.deepEqual(sorted(await watcher.sees()), sorted(watcher.shouldSee({ pods, nodes })));
  }
}

async function playRound(client, round) {
  const deployment = deploymentOf(round);
  const key = { namespace: NAMESPACE, name: APP };
  await client.patch(Deployment, key, deployment, { type: "apply", fieldManager: "soak", force: true });
  for (const deadline = performance.now() + AGREEMENT_DEADLINE_MS; ;) {
    await pause(2000);
    const dead = running.find(({ program }) => !program.isRunning);
    if (dead) throw new Error(`${dead.watcher.name} ended.`);
    try {
      return await checkAgreement(client, deployment);
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
  }
}

/** Resident memory, and the process ids, which a restart would change. */
async function footprint() {
  const { components } = await cluster.status();
  const mebibytes = (pid) => Math.round(/^VmRSS:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024);
  return {
    pids: components.map(({ pid }) => pid),
    text: components.map(({ name, pid }) => `${name} ${mebibytes(pid)} MiB`).join(", "),
  };
}

async function soak(client) {
  await playRound(client, 0);
  const first = await footprint();
  console.log(`Resident at the start: ${first.text}`);
  const beganMs = performance.now();
  const elapsed = () => `${((performance.now() - beganMs) / 60_000).toFixed(1)} min`;
  let rounds = 0;
  while (performance.now() - beganMs < minutes * 60_000) {
    await playRound(client, ++rounds);
    await pause(beganMs + rounds * ROUND_MS - performance.now());
    if (rounds % ROUNDS_PER_REPORT === 0) console.log(`${elapsed()}: ${rounds} changes; ${(await footprint()).text}`);
  }
  const last = await footprint();
  console.log(`Resident at the end: ${last.text}`);
  console.log(`${rounds} changes in ${elapsed()}; after each, every watcher agreed with the API`);
  const faults = [];
  for (const { watcher, program } of running) {
    const { counts, errors } = await watcher.tally(program);
    const all = new Set([...errors, ...program.lines(WATCH_ERROR)]);
    const figures = Object.entries({ ...counts, errors: all.size }).map(([name, count]) => `${count} ${name}`);
    console.log(`${watcher.name}: ${figures.join(", ")}`);
    faults.push(...all);
  }
  assert.deepEqual(faults, []);
  assert.deepEqual(last.pids, first.pids, "A component of the cluster restarted.");
}

let client;
try {
  await cluster.start();
  client = new Client(httpTransport(await readKubeconfig(cluster.kubeconfig)));
  await cluster.apply(service, deploymentOf(0));
  await cluster.kubectl("rollout", "status", `deployment/${APP}`, "--timeout=180s");
  for (const watcher of [prometheus, traefik]) await startWatcher(watcher);
  await soak(client);
} finally {
  client?.close();
  const kept = mkdtempSync(join(tmpdir(), "underway-soak-"));
  for (const { watcher, program } of running) {
    await program.stop();
    writeFileSync(join(kept, `${watcher.name}.log`), program.output);
  }
  if (running.length > 0) cpSync(join(cluster.dir, "logs"), kept, { recursive: true });
  console.log(`The logs are in ${kept}`);
  await cluster.dispose();
}
