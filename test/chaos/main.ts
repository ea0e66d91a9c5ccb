// `npm run chaos` starts this in its namespaces. See ../README.md.
import { randomInt } from "node:crypto";
import { cpSync, existsSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { Client } from "../../src/client/client.ts";
import { httpTransport } from "../../src/client/http.ts";
import { readKubeconfig } from "../../src/client/kubeconfig.ts";
import { newCluster } from "../support/cluster.ts";
import { Run } from "./run.ts";

const MOST_MINUTES = 240;

function minutesIn(text: string): number {
  if (Number(text) > 0 && Number(text) <= MOST_MINUTES) return Number(text);
  throw new InvalidArgumentError(`It must be a number above 0, and at most ${MOST_MINUTES}.`);
}

function seedIn(text: string): number {
  if (/^\d{1,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number of at most 8 digits.");
}

function summaryOf(run: Run): string {
  const { faults, counts, observer } = run;
  const { looks, changes, deletions } = observer.counts;
  const total = [...faults.values()].reduce((sum, count) => sum + count, 0);
  return [
    `Faults: ${total} (${Array.from(faults, ([kind, count]) => `${kind}: ${count}`).join(", ")})`,
    `Checks: ${looks} looks, ${changes} changes, ${deletions} deletions, ${counts.acknowledged} acknowledged writes to the API, ` +
      `${counts.synced} synced writes to volumes, ${counts.rests} times at rest`,
    `Load: ${counts.deeds} deeds; the Service answered ${run.requests("answered")} requests and failed ${run.requests("failed")}; ` +
      `the checkers' clock ran at ${Math.round(observer.clock.pace * 100)}%`,
    `Violations: ${observer.violations.size}`,
  ].join("\n");
}

function keepEvidence(cluster, run: Run | undefined): void {
  const kept = mkdtempSync(join(tmpdir(), "underway-chaos-"));
  for (const [name, from] of Object.entries({ logs: cluster.dir, receipts: cluster.scratch }))
    if (existsSync(join(from, name))) cpSync(join(from, name), join(kept, name), { recursive: true });
  if (run) {
    const items = run.objectsAtViolation ?? run.observer.objects();
    writeFileSync(join(kept, "objects.json"), JSON.stringify({ apiVersion: "v1", kind: "List", items }, undefined, 2));
    writeFileSync(join(kept, "timeline.txt"), `${run.timeline.join("\n")}\n`);
  }
  console.log(`The logs are in ${kept}`);
}

const { minutes, seed } = new Command("npm run chaos --")
  .option("--minutes <number>", "how long the faults go on", minutesIn, 30)
  .option("--seed <number>", "decides the faults", seedIn, randomInt(1e6))
  .parse()
  .opts();

const interrupted = new AbortController();
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => interrupted.abort());
// A reader that has gone must not keep the cluster from being removed.
process.stdout.on("error", () => interrupted.abort());

const cluster = newCluster();
let client, run;
let hasFailed = true;
try {
  console.log(`Chaos for ${minutes} min, with --seed ${seed}`);
  await cluster.start("--nodes", "3");
  client = new Client(httpTransport(await readKubeconfig(cluster.kubeconfig)));
  run = new Run(cluster, client, interrupted.signal);
  await run.play(seed, minutes * 60_000);
  hasFailed = run.observer.violations.size > 0;
} finally {
  try {
    client?.close();
    if (run) console.log(summaryOf(run));
    if (interrupted.signal.aborted) console.log("The run was interrupted.");
    if (hasFailed) keepEvidence(cluster, run);
  } finally {
    await cluster.dispose();
  }
}
process.exitCode = hasFailed || interrupted.signal.aborted ? 1 : 0;
