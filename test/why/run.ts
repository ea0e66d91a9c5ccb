// Causes each scenario's fault for real, and checks the answer live and from a dump. See README.md.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { parseArgs } from "node:util";
import { UNCONSTRAINED } from "../../src/model/projects.ts";
import { attempt, CHECKOUT, newCluster, run } from "../support/cluster.ts";
import { ask, expectedOf, readScenarios, replay, UNDERWAY, writeExpected, writeFiles } from "./scenario.ts";
import { trimDump } from "./trim.ts";

const { values: options, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: {
    update: { type: "boolean" },
    replay: { type: "boolean" },
    peer: { type: "string" },
    jobs: { type: "string", default: "1" },
    patience: { type: "string", default: "180" },
  },
});

const PEER = join(CHECKOUT, "tools/peer/upstream");
const RETRY_MS = 3000;

const PRELUDE = `
  set -eu
  await() { until eval "$*" >/dev/null 2>&1; do ((SECONDS < ${Number(options.patience)})) || { echo "never: $*" >&2; exit 1; }; sleep 2; done; SECONDS=0; }
  shows() { kubectl get -o yaml "\${@:2}" | tr -s ' \\n' ' ' | grep -E -- "$1"; }
  why() { underway why "$@" || true; }
`;

const OWN_NAMESPACE = `
  cp "$CLUSTER_KUBECONFIG" "$KUBECONFIG"
  kubectl config set-context --current --namespace "$NS"
  echo '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "'$NS'", "labels": {"${UNCONSTRAINED}": "true"}}}' |
    kubectl apply -f -
  await kubectl get serviceaccount/default configmap/kube-root-ca.crt
`;

async function startCluster(setting, isShared) {
  const [kind, ...flags] = setting.split(" ");
  if (kind === "underway") {
    const cluster = newCluster();
    await cluster.start("--offline", ...flags).catch(async (error) => {
      await cluster.dispose();
      throw error;
    });
    return { ...cluster, within: [] };
  }
  if (kind !== "peer") throw new Error(`A cluster is "peer" or "underway", not "${kind}"`);
  const isBorrowed = options.peer && isShared && flags.length === 0;
  const dir = isBorrowed ? options.peer : mkdtempSync(join(tmpdir(), "underway-peer-"));
  if (!isBorrowed) await run([PEER, "up", dir, ...flags]);
  const dispose = async () => isBorrowed || run([PEER, "down", dir]).then(() => rmSync(dir, { recursive: true }));
  return { within: [PEER, "run", dir], kubeconfig: join(dir, "kubeconfig"), env: { PEER_DIR: dir }, dispose };
}

/** Repeats the question while the fault is still taking shape. */
async function askUntil(isFinal, question) {
  const deadlineMs = Date.now() + Math.min(60, Number(options.patience)) * 1000;
  for (;;) {
    const answer = await question();
    if (isFinal(answer) || Date.now() > deadlineMs || answer.endsWith("[exit 2]\n")) return answer;
    await pause(RETRY_MS);
  }
}

async function play(scenario, cluster, others) {
  const { name, sections } = scenario;
  const cwd = join(scratch, name);
  const dump = join(cwd, "dump");
  mkdirSync(cwd);
  writeFiles(
    [...sections].filter(([section]) => section.includes(".")),
    cwd,
  );
  const variables = {
    ...cluster.env,
    NS: name,
    CLUSTER_KUBECONFIG: cluster.kubeconfig,
    KUBECONFIG: join(cwd, "kubeconfig"),
    PATH: [dirname(UNDERWAY), dirname(process.execPath), process.env.PATH].join(delimiter),
  };
  const within = [...cluster.within, "env", ...Object.entries(variables).map((pair) => pair.join("="))];
  async function shell(script, where = cwd) {
    const { code, stdout, stderr } = await attempt([...within, "bash", "-c", PRELUDE + script], { cwd: where });
    if (code !== 0) throw new Error(`A script ended with ${code}:\n${stdout}${stderr}`);
  }
  const isFinal = (source) => (answer) =>
    options.update ? /\[exit [13]\]\n$/.test(answer) : answer === expectedOf(scenario, source);
  try {
    await shell(OWN_NAMESPACE + sections.get("run"));
    const live = await askUntil(isFinal("live"), () => ask(scenario, { within, cwd }));
    const dumped = await askUntil(options.update ? Boolean : isFinal("dump"), async () => {
      rmSync(dump, { recursive: true, force: true });
      mkdirSync(dump);
      // `oc adm inspect` fails for every container that has no log yet. The answer shows whether a dump is good.
      await shell(`set +e; ${scenario.dump}; true`, dump);
      return ask(scenario, { from: ["dump"], cwd });
    });
    if (!options.update) return compare(scenario, { live, dump: dumped });
    writeFileSync(scenario.savedDump, trimDump(dump, name, others));
    writeExpected(scenario, live, dumped);
    const trimmed = await replay(scenario, scratch);
    if (trimmed !== dumped) throw new Error(`Trimming the dump changed the answer to:\n${trimmed}`);
  } finally {
    if (sections.has("undo")) await shell(sections.get("undo"));
  }
}

function compare(scenario, answers) {
  for (const [source, answer] of Object.entries(answers)) {
    const expected = expectedOf(scenario, source);
    if (answer !== expected) throw new Error(`The ${source} answer should be:\n${expected}\nbut is:\n${answer}`);
  }
}

async function replayOne(scenario) {
  const dump = await replay(scenario, scratch);
  if (!options.update) return compare(scenario, { dump });
  writeExpected(scenario, scenario.sections.has("expect from the dump") ? expectedOf(scenario, "live") : dump, dump);
}

async function report(name, work) {
  const error = await work.then(
    () => undefined,
    (reason) => reason,
  );
  console.log(error ? `FAILED ${name}\n${error.message}` : `${options.update ? "updated" : "ok"} ${name}`);
  if (error) process.exitCode = 1;
}

async function playTogether(group) {
  const cluster = await startCluster(group[0].cluster, !group[0].apart);
  const othersOf = ({ name }) => readScenarios().flatMap((other) => (other.name === name ? [] : other.name));
  await Promise.all(group.map((scenario) => report(scenario.name, play(scenario, cluster, othersOf(scenario)))));
  await cluster.dispose();
}

const scenarios = readScenarios(filters);
if (scenarios.length === 0) throw new Error(`No scenario matches ${filters.join(" or ")}.`);
const scratch = mkdtempSync(join(tmpdir(), "underway-scenarios-"));
const groups = new Map();
for (const scenario of scenarios) {
  const key = scenario.apart ? scenario.name : scenario.cluster;
  groups.set(key, [...(groups.get(key) ?? []), scenario]);
}
const queue = [...groups.values()];
// Ctrl-C ends the scripts. This process stays to remove the clusters.
process.on("SIGINT", () => queue.splice(0));

async function work() {
  for (let group = queue.shift(); group; group = queue.shift()) {
    if (options.replay) for (const scenario of group) await report(scenario.name, replayOne(scenario));
    else await playTogether(group).catch((error) => report(group[0].cluster, Promise.reject(error)));
  }
}
await Promise.all(Array.from({ length: Number(options.jobs) }, work));
rmSync(scratch, { recursive: true, force: true });
