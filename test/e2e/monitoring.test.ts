// Debian's Prometheus scrapes a real cluster, set up by the commands and the configuration in docs/monitoring.md.
import { once } from "node:events";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { attempt, CHECKOUT, newCluster, run } from "../support/cluster.ts";
import { eventually, webDeployment } from "../support/host.ts";
import { sumIn } from "../support/metrics.ts";
import { startProgram } from "../support/programs.ts";

const MANUAL = readFileSync(join(CHECKOUT, "docs/monitoring.md"), "utf8");
const exampleWith = (words) =>
  MANUAL.split("```")
    .find((block) => /^\w+\n/.test(block) && block.includes(words))
    .replace(/.*\n/, "");
const NODE_PATHS = ["/metrics", "/metrics/cadvisor", "/metrics/resource"];
/** Prometheus takes seconds to find its targets, and each look at them costs CPU. */
const SLOWLY = { timeout: 120_000, interval: 500 };
const cluster = newCluster();
const file = (name) => join(cluster.scratch, name);
let status, token, prometheus;

/** Resolves to the status code and the body. */
async function curl(url, bearer?, within = []) {
  const header = bearer ? ["-H", `Authorization: Bearer ${bearer}`] : [];
  const output = await run([
    ...within,
    "curl",
    "-sS",
    "--cacert",
    file("ca.crt"),
    "-w",
    "%{http_code}",
    ...header,
    url,
  ]);
  return { code: Number(output.slice(-3)), body: output.slice(0, -3) };
}
const viaServer = (path) => `${status.api}/api/v1/nodes/node-1/proxy${path}`;
const scrape = async (url) => (await curl(url, token)).body;

beforeAll(async () => {
  await cluster.start("--nodes", "2");
  status = await cluster.status();
  await run(["sh", "-ec", exampleWith("oc create token")], { cwd: cluster.scratch, env: cluster.env });
  token = readFileSync(file("token"), "utf8").trim();
  copyFileSync(join(cluster.dir, "ca.crt"), file("ca.crt"));
  copyFileSync(join(CHECKOUT, "monitoring/rules.yaml"), file("rules.yaml"));
  const config = exampleWith("scrape_configs").replaceAll("127.0.0.1:6443", new URL(status.api).host);
  writeFileSync(file("prometheus.yaml"), config.replaceAll("30s", "5s"));
  prometheus = startProgram([
    "prometheus",
    `--config.file=${file("prometheus.yaml")}`,
    `--storage.tsdb.path=${file("data")}`,
    "--web.listen-address=127.0.0.1:0",
  ]);

  const limits = { cpu: "500m", memory: "64Mi" };
  const web = webDeployment("web", 1, "hello", {
    resources: { limits },
    volumeMounts: [{ name: "data", mountPath: "/data" }],
    readinessProbe: { httpGet: { port: 8080 } },
  });
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  Object.assign(web.spec.template.spec, { volumes, nodeSelector: { "kubernetes.io/hostname": "node-1" } });
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
  const nowhere = { nodeSelector: { no: "where" }, containers: [{ name: "main", image: "none" }] };
  await cluster.apply(
    { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "data" }, spec: claim },
    web,
    { apiVersion: "v1", kind: "Pod", metadata: { name: "stuck" }, spec: nowhere },
  );
  await cluster.kubectl("rollout", "status", "deployment/web");
});
afterAll(async () => {
  await prometheus?.stop();
  await cluster.dispose();
});

test("the server tells of its scheduler, its controllers and what waits", async () => {
  const unschedulable = { kind: "Pod", reason: "Unschedulable" };
  await eventually(async () => sumIn(await scrape(`${status.api}/metrics`), "underway_waits", unschedulable)).toBe(1);
  const metrics = await scrape(`${status.api}/metrics`);
  expect(sumIn(metrics, "underway_oldest_wait_seconds", unschedulable)).toBeGreaterThan(0);
  expect(sumIn(metrics, "scheduler_pending_pods", { queue: "unschedulable" })).toBe(1);
  expect(sumIn(metrics, "scheduler_schedule_attempts_total", { result: "scheduled" })).toBe(1);
  expect(sumIn(metrics, "scheduler_schedule_attempts_total", { result: "unschedulable" })).toBeGreaterThan(0);
  expect(sumIn(metrics, "scheduler_pod_scheduling_sli_duration_seconds_count")).toBe(1);
  expect(sumIn(metrics, "workqueue_work_duration_seconds_count", { name: "deployment-controller" })).toBeGreaterThan(0);
  expect(sumIn(metrics, "apiserver_storage_objects", { resource: "nodes" })).toBe(2);
  expect(sumIn(metrics, "underway_certificate_ttl_seconds", { certificate: "server" })).toBeGreaterThan(30 * 86_400);
});

test("an agent tells of its pods, their containers and their claims", async () => {
  // The node learns from the API that it has reported its pod as running.
  await eventually(async () =>
    sumIn(await scrape(viaServer("/metrics")), "kubelet_pod_start_duration_seconds_count"),
  ).toBe(1);
  const [own, cadvisor, resource] = await Promise.all(NODE_PATHS.map((path) => scrape(viaServer(path))));
  expect(sumIn(own, "kubelet_running_pods")).toBe(1);
  expect(sumIn(own, "kubelet_running_containers", { container_state: "running" })).toBe(1);
  expect(sumIn(own, "kubelet_runtime_operations_total", { operation_type: "start_container" })).toBe(1);
  const claim = { namespace: "default", persistentvolumeclaim: "data" };
  const capacity = sumIn(own, "kubelet_volume_stats_capacity_bytes", claim);
  expect(capacity).toBeGreaterThan(sumIn(own, "kubelet_volume_stats_used_bytes", claim));

  const container = { container: "web", image: "localhost/busybox:1", namespace: "default" };
  expect(sumIn(cadvisor, "container_spec_memory_limit_bytes", container)).toBe(64 * 2 ** 20);
  expect(sumIn(cadvisor, "container_spec_cpu_quota", container)).toBe(50_000);
  for (const name of ["cpu_usage_seconds_total", "cpu_cfs_periods_total", "memory_working_set_bytes", "threads"])
    expect(sumIn(cadvisor, `container_${name}`, container), name).toBeGreaterThan(0);
  // The readiness probe has crossed its link.
  for (const name of ["receive_bytes", "transmit_packets"])
    expect(sumIn(cadvisor, `container_network_${name}_total`, { container: "" }), name).toBeGreaterThan(0);
  expect(sumIn(resource, "container_memory_working_set_bytes", { container: "web" })).toBeGreaterThan(0);
});

test("promtool passes every endpoint", async () => {
  for (const url of [`${status.api}/metrics`, ...NODE_PATHS.map(viaServer)]) {
    const input = await scrape(url);
    expect(input).toMatch(/^# HELP /);
    expect(await attempt(["promtool", "check", "metrics"], { input }), url).toEqual({
      code: 0,
      stdout: "",
      stderr: "",
    });
  }
});

test("only those with the right get metrics, from the server or straight from an agent", async () => {
  const unprivileged = (await cluster.kubectl("create", "token", "default")).trim();
  const codes = async (url, within?) => {
    const answers = await Promise.all(
      [undefined, "wrong", unprivileged, token].map((bearer) => curl(url, bearer, within)),
    );
    return answers.map(({ code }) => code);
  };
  for (const url of [`${status.api}/metrics`, `${status.api}/metrics/nodes`, viaServer("/metrics")])
    expect(await codes(url), url).toEqual([403, 401, 403, 200]);

  const { pid, address } = status.components.find(({ name }) => name === "node-1");
  const { Port } = (await cluster.get("node", "node-1")).status.daemonEndpoints.kubeletEndpoint;
  const onNode = ["nsenter", `--net=/proc/${pid}/ns/net`];
  // An agent gives the API only seconds to answer, and says 503 after that.
  await eventually(() => codes(`https://${address}:${Port}/metrics/cadvisor`, onNode)).toEqual([401, 401, 403, 200]);
  expect((await curl(`https://${address}:${Port}/pods`, token, onNode)).code).toBe(401);
});

test("an alert reaches Prometheus, which scrapes every target, and the server sends it on or says why not", async () => {
  const listening = /"Listening on" address=(\S+)/;
  await eventually(() => prometheus.output).toMatch(listening);
  const ask = async (path) =>
    (await (await fetch(`http://${listening.exec(prometheus.output)[1]}/api/v1/${path}`)).json()).data;
  const heard = [];
  const refusing = createServer(async (request, response) => {
    heard.push(await text(request));
    response.writeHead(503).end("no room");
  }).listen(0, "127.0.0.1");
  await once(refusing, "listening");
  onTestFinished(() => void refusing.close());
  const example = exampleWith("additionalAlertmanagerConfigs");
  const input = example.replace(/\[alerts\.example[^]*/, `["127.0.0.1:${refusing.address().port}"]`);
  await cluster.kubectl("create", "namespace", "openshift-monitoring");
  await cluster.kubectl("apply", "-f", "-", { input });
  await cluster.kubectl("label", "node", "node-2", "--overwrite", "kubernetes.io/hostname=node-1");

  // On a busy machine some scrapes run out of time, so each target has to be up only once.
  const outcomes = {};
  await vi.waitFor(async () => {
    for (const { labels, health, lastError } of (await ask("targets")).activeTargets) {
      const name = labels.node ? labels.node + labels.metrics_path : labels.job;
      if (outcomes[name] !== "up") outcomes[name] = lastError || health;
    }
    const names = ["apiserver", ...["node-1", "node-2"].flatMap((node) => NODE_PATHS.map((path) => node + path))];
    expect(outcomes, prometheus.lines(/level=(warn|error)/).join("\n")).toEqual(
      Object.fromEntries(names.map((name) => [name, "up"])),
    );
  }, SLOWLY);
  const rules = async () =>
    (await ask("rules")).groups[0].rules.map(({ name, health, state }) => (state === "inactive" ? health : name));
  await vi.waitFor(
    async () => expect(await rules()).toEqual(["HostnameLabelCollision", ...Array(6).fill("ok")]),
    SLOWLY,
  );

  await eventually(() => heard.at(-1)).toMatch(/"cluster":"east","alertname":"HostnameLabelCollision"/);
  await eventually(async () => (await cluster.tryUnderway("status")).stdout).toMatch(
    /Alerts cannot be sent to .*: it answered 503: no room[^]*HostnameLabelCollision +critical/,
  );
});
