// One story in which every built-in alert fires and clears, on a real API. Prometheus' rules are then given the metrics of
// that story, and must tell it the same way.
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { startAlerts } from "../src/controllers/alerts/start.ts";
import { Alert } from "../src/model/alerts.ts";
import { ManualClock, timestamp } from "../src/model/clock.ts";
import { Node, Pod, Secret, ServiceAccount } from "../src/model/generated/core-v1.ts";
import { ClusterOperator } from "../src/model/generated/openshift-config-v1.ts";
import { exposition, Registry } from "../src/model/prometheus.ts";
import { DEFAULT_CERTIFICATE } from "../src/model/routes.ts";
import { createAuthority } from "../src/model/x509.ts";
import { startTestApi } from "./support/api.ts";
import { attempt } from "./support/commands.ts";
import { samplesIn, sumIn } from "./support/metrics.ts";
import { until } from "./support/until.ts";

const RULES = resolve("monitoring/rules.yaml");
const MINUTE_MS = 60_000;

async function expectPromtoolToPass(...args) {
  const { code, stdout, stderr } = await attempt(["promtool", ...args]);
  expect(code, stdout + stderr).toBe(0);
}

/** The alerts' controllers on a clock of their own, scraped once in each of its minutes. */
async function startStory() {
  const server = await startTestApi();
  onTestFinished(() => server.stop());
  const [clock, metrics] = [new ManualClock(), new Registry()];
  await server.client.create(ClusterOperator, { metadata: { name: "monitoring" }, spec: {} });
  startAlerts({ ...server.loopEnvironment, clock, metrics }, {});
  const scrape = async () => exposition(await metrics.collect());
  const scrapes = [];
  const checkpoints = [];
  async function pass(minutes) {
    for (let minute = 0; minute < minutes; minute++) {
      scrapes.push(samplesIn(await scrape()));
      clock.advance(MINUTE_MS);
    }
  }
  return {
    ...server,
    clock,
    scrapes,
    checkpoints,
    pass,
    untilMetric: (name, value) => until(async () => expect(sumIn(await scrape(), name)).toBe(value)),
    /** Waits until just these alerts fire, notes that, and lets the minute end. */
    async untilFiring(...rules) {
      await until(async () => {
        const { items } = await server.client.list(Alert);
        expect(items.map(({ rule }) => rule).toSorted()).toEqual(rules);
        expect(sumIn(await scrape(), "underway_alert_firing")).toBe(rules.length);
        checkpoints[scrapes.length] = items;
      });
      await pass(1);
    },
  };
}

async function tell({ client, clock, loopEnvironment, pass, untilFiring, untilMetric }) {
  const setStatus = (resource, key, status) => client.patch(resource, key, { status }, { subresource: "status" });
  const condition = (type, reason?) => ({ type, status: "True", reason, lastTransitionTime: timestamp(clock.nowMs()) });
  const label = (name, value) =>
    client.patch(Node, { name }, { metadata: { labels: { "kubernetes.io/hostname": value } } });
  const untilSeen = (resource, { metadata }) =>
    until(() => expect(loopEnvironment.informers.of(resource).hasSeen(metadata.resourceVersion)).toBe(true));
  async function createPod(name, status) {
    const spec = { nodeName: "a", terminationGracePeriodSeconds: 0, containers: [{ name: "main", image: "none" }] };
    const { metadata } = await client.create(Pod, { metadata: { namespace: "default", name }, spec });
    return setStatus(Pod, metadata, status);
  }
  let deleted = 0;
  async function deleteRunningPods(count) {
    const names = Array.from({ length: count }, () => `pod-${deleted++}`);
    await Promise.all(
      names.map(async (name) => client.delete(Pod, (await createPod(name, { phase: "Running" })).metadata)),
    );
    await untilMetric("underway_running_pod_deletions_total", deleted);
  }
  await client.create(ServiceAccount, { metadata: { namespace: "default", name: "default" } });
  for (const name of ["a", "b"]) await client.create(Node, { metadata: { name } }).then(() => label(name, name));
  await untilFiring();

  await label("b", "a");
  await untilFiring("HostnameLabelCollision");
  await label("b", "b");
  await untilFiring();

  for (const name of ["a", "b"])
    await setStatus(Node, { name }, { conditions: [condition("Waiting", "NodesSilentTogether")] });
  await untilFiring("NodesSilentTogether");
  await setStatus(Node, { name: "a" }, { conditions: null });
  await setStatus(Node, { name: "b" }, { conditions: [condition("DiskPressure")] });
  await untilFiring("NodeDiskFilling");
  await setStatus(Node, { name: "b" }, { conditions: null });
  await untilFiring();

  const stuck = await createPod("stuck", { conditions: [condition("Waiting", "ConfigMapMissing")] });
  await untilSeen(Pod, stuck);
  await pass(9);
  await untilFiring();
  await untilFiring("WaitOverdue");
  await setStatus(Pod, stuck.metadata, { conditions: null });
  await untilFiring();

  const notAfterMs = clock.nowMs() + 30 * 86_400_000 + MINUTE_MS;
  const { cert, key } = createAuthority("router", { notBeforeMs: clock.nowMs(), notAfterMs });
  const stringData = { "tls.crt": cert, "tls.key": key };
  await untilSeen(Secret, await client.create(Secret, { metadata: DEFAULT_CERTIFICATE, stringData }));
  await untilFiring();
  await untilFiring("CertificateExpiring");
  await client.delete(Secret, DEFAULT_CERTIFICATE);
  await untilFiring();

  await deleteRunningPods(49);
  await untilFiring();
  await pass(5);
  await deleteRunningPods(25);
  await untilFiring();
  await pass(2);
  await deleteRunningPods(25);
  await untilFiring("DeletionBurst");
  await setStatus(Pod, stuck.metadata, { conditions: [condition("UnmountForced")] });
  await untilFiring("DeletionBurst", "UnmountForced");
  await pass(55);
  await untilFiring("DeletionBurst", "UnmountForced");
  // Prometheus goes on seeing a burst until that has left its window of five minutes.
  await pass(7);
  await untilFiring();
}

test("each built-in alert fires and clears, and its rule for Prometheus does so at the same times", async () => {
  const story = await startStory();
  await tell(story);
  const { scrapes, checkpoints } = story;

  const pairs = (rules) => [...new Set(rules.map(({ rule, severity }) => `${rule} ${severity}`))].toSorted();
  const builtIn = pairs(scrapes[0].filter(({ name }) => name === "underway_alert_firing").map(({ labels }) => labels));
  const shipped = parse(readFileSync(RULES, "utf8")).groups.flatMap(({ rules }) => rules);
  expect(pairs(checkpoints.flat()), "the story has every alert").toEqual(builtIn);
  expect(pairs(shipped.map(({ alert, labels }) => ({ rule: alert, ...labels })))).toEqual(builtIn);

  const values = scrapes.map((samples) => new Map(samples.map(({ series, value }) => [series, value])));
  const facts = scrapes.flat().filter(({ name }) => name.startsWith("underway_") && name !== "underway_alert_firing");
  const input_series = [...new Set(facts.map(({ series }) => series))].map((series) => ({
    series,
    values: values.map((scraped) => scraped.get(series) ?? "stale").join(" "),
  }));
  const promql_expr_test = checkpoints.flatMap((alerts, minute) => ({
    expr: 'count without (alertstate) (ALERTS{alertstate="firing"})',
    eval_time: `${minute}m`,
    exp_samples: alerts.map(({ rule, severity }) => ({
      labels: `{alertname="${rule}",severity="${severity}"}`,
      value: 1,
    })),
  }));
  const file = join(story.dir, "story.json");
  writeFileSync(
    file,
    JSON.stringify({ rule_files: [RULES], tests: [{ interval: "1m", input_series, promql_expr_test }] }),
  );
  await expectPromtoolToPass("test", "rules", file);
});

test("the rules pass their own tests", () => expectPromtoolToPass("test", "rules", "monitoring/rules.test.yaml"));
