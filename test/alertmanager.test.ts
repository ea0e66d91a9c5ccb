// Sending alerts: to Debian's Alertmanager, and to a stand-in where the test has to see each request or move the clock.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { get } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { hashSync } from "bcryptjs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { Informers } from "../src/client/informers.ts";
import { alertSender } from "../src/controllers/alerts/sending/controller.ts";
import { clusterOperatorController } from "../src/controllers/cluster-operator/controller.ts";
import { Alert } from "../src/model/alerts.ts";
import { ManualClock, systemClock } from "../src/model/clock.ts";
import { findCondition } from "../src/model/conditions.ts";
import { ConfigMap, Endpoints, Namespace, Node, Secret, Service } from "../src/model/generated/core-v1.ts";
import { ClusterOperator } from "../src/model/generated/openshift-config-v1.ts";
import { silentLog } from "../src/model/log.ts";
import { MONITORING_CONFIG } from "../src/model/monitoring.ts";
import { runController } from "../src/reconcile/loop.ts";
import { startTestApi } from "./support/api.ts";
import { attempt } from "./support/commands.ts";
import { eventually } from "./support/host.ts";
import { startProgram } from "./support/programs.ts";
import { until } from "./support/until.ts";

let server, client;
const { namespace } = MONITORING_CONFIG;
const from = (key) => ({ name: "access", key });
const raise = (rule) =>
  client.create(Alert, { metadata: { name: rule.toLowerCase() }, rule, severity: "warning", message: `${rule} fires` });
const apply = (resource, metadata, rest) =>
  client.patch(
    resource,
    metadata,
    { apiVersion: "v1", kind: resource.kind, metadata, ...rest },
    { type: "apply", fieldManager: "test" },
  );
const setSecret = (stringData) => apply(Secret, { namespace, name: "access" }, { stringData });
const configure = (...additionalAlertmanagerConfigs) => {
  const prometheusK8s = { externalLabels: { cluster: "east" }, additionalAlertmanagerConfigs };
  return apply(ConfigMap, MONITORING_CONFIG, { data: { "config.yaml": stringify({ prometheusK8s }) } });
};
async function complaint() {
  const { status } = await client.get(ClusterOperator, { name: "monitoring" });
  const degraded = findCondition(status?.conditions, "Degraded");
  return degraded?.status === "False" ? "none" : `${degraded?.reason}: ${degraded?.message}`;
}

/** Runs the sender until the test ends. */
function startSender(clock, dial = server.api.context.dial) {
  const stopped = new AbortController();
  const { signal } = stopped;
  const informers = new Informers({ client, clock: systemClock, signal });
  const environment = { ...server.loopEnvironment, informers, clock, log: silentLog, signal };
  runController(alertSender({ ...environment, dial }), environment);
  onTestFinished(async () => {
    stopped.abort();
    await client.deleteAll(Alert, {});
    await client.deleteAll(ConfigMap, { namespace });
  });
}

beforeAll(async () => {
  server = await startTestApi();
  client = server.client;
  runController(clusterOperatorController(), server.loopEnvironment);
  await client.create(ClusterOperator, { metadata: { name: "monitoring" }, spec: {} });
  await client.create(Namespace, { metadata: { name: namespace } });
  await client.create(Node, { metadata: { name: "a" }, status: { conditions: [{ type: "Ready", status: "True" }] } });
});
afterAll(() => server.stop());

/** It wants a client's certificate and a password. Resolves to its address. */
async function startAlertmanager() {
  const write = (name, content) => {
    writeFileSync(join(server.dir, name), typeof content === "string" ? content : JSON.stringify(content));
    return join(server.dir, name);
  };
  const { cert, key } = server.issue("alertmanager");
  const tls_server_config = {
    cert_file: write("am.crt", cert),
    key_file: write("am.key", key),
    client_ca_file: join(server.dir, "ca.crt"),
    client_auth_type: "RequireAndVerifyClientCert",
  };
  const program = startProgram([
    "prometheus-alertmanager",
    `--config.file=${write("am.json", { route: { receiver: "none" }, receivers: [{ name: "none" }] })}`,
    `--web.config.file=${write("web.json", { tls_server_config, basic_auth_users: { ann: hashSync("sesame", 4) } })}`,
    `--storage.path=${join(server.dir, "am")}`,
    "--web.listen-address=127.0.0.1:0",
    "--cluster.listen-address=",
  ]);
  onTestFinished(() => program.stop());
  const listening = /"Listening on" address=(\S+)/;
  await eventually(() => program.output).toMatch(listening);
  return listening.exec(program.output)[1];
}

test("an Alertmanager hears of an alert and of its end, and the operator says what keeps it from hearing", async () => {
  const address = await startAlertmanager();
  const identity = { ...server.issue("sender"), ca: server.authority.cert };
  const shown = async () =>
    json((await once(get(`https://${address}/api/v2/alerts`, { ...identity, auth: "ann:sesame" }), "response"))[0]);
  let isCut = false;
  startSender(systemClock, (...args) =>
    isCut ? Promise.reject(new Error("no route")) : server.api.context.dial(...args),
  );
  const basicAuth = { username: from("username"), password: from("password") };
  const tlsConfig = { cert: from("cert"), key: from("key") };
  const settings = { scheme: "https", staticConfigs: [address], basicAuth };

  // Nothing fires yet, and each mistake shows all the same.
  await configure({ ...settings, tlsConfig, apiVersion: "v1" });
  await eventually(complaint).toMatch(/^InvalidMonitoringConfig: .*\[0].apiVersion: Unsupported value: "v1"/);
  await configure({ ...settings, tlsConfig });
  await eventually(complaint).toContain("Secret openshift-monitoring/access does not exist");
  await setSecret({ ...identity, username: "ann", password: "wrong" });
  await eventually(complaint).toMatch(
    /^AlertsNotDelivered: .* https:\/\/127.0.0.1:\d+\/api\/v2\/alerts: .*certificate/,
  );
  await configure({ ...settings, tlsConfig: { ...tlsConfig, ca: from("ca"), serverName: "other.test" } });
  await eventually(complaint).toContain("does not match");
  await configure({ ...settings, tlsConfig: { ...tlsConfig, ca: from("ca") } });
  await eventually(complaint).toContain("it answered 401: Unauthorized");
  await setSecret({ ...identity, username: "ann", password: "sesame\n" });
  await eventually(complaint).toBe("none");

  const { metadata } = await raise("NodeDiskFilling");
  await eventually(shown).toMatchObject([
    {
      labels: { alertname: "NodeDiskFilling", severity: "warning", cluster: "east" },
      annotations: { description: "NodeDiskFilling fires" },
      startsAt: new Date(metadata.creationTimestamp).toISOString(),
      status: { state: "active" },
    },
  ]);

  // No object changes when the way is open again, so only a retry can bring the news.
  isCut = true;
  await client.delete(Alert, metadata);
  await raise("WaitOverdue");
  await eventually(complaint).toContain("no route");
  isCut = false;
  await eventually(complaint).toBe("none");
  await until(async () => expect(await shown()).toMatchObject([{ labels: { alertname: "WaitOverdue" } }]));
});

test("each endpoint of a Service is told, again every minute, and one that hangs holds up no other", async () => {
  const heard = [];
  const standIn = createServer(async (request, response) => {
    heard.push({ path: request.url, ...request.headers, alerts: await json(request) });
    response.end();
  }).listen(0, "127.0.0.1");
  await once(standIn, "listening");
  onTestFinished(() => void standIn.close());
  const metadata = { namespace, name: "am" };
  await client.create(Service, { metadata, spec: { ports: [{ name: "web", port: 80 }] } });
  const addresses = [{ ip: "10.128.0.1" }, { ip: "10.128.0.2" }];
  await client.create(Endpoints, { metadata, subsets: [{ addresses, ports: [{ name: "web", port: 9093 }] }] });
  await setSecret({ token: "secret\n" });
  const alert = await raise("DeletionBurst");
  const staticConfigs = [`am.${namespace}.svc.cluster.local`];
  await configure({ staticConfigs, pathPrefix: "/am/", timeout: "90s", bearerToken: from("token") });

  const clock = new ManualClock(Date.now());
  const dialled = new Set();
  startSender(clock, async (host, port, signal) => {
    dialled.add(`${host}:${port}`);
    if (host === "10.128.0.2") return server.api.context.dial("127.0.0.1", standIn.address().port, signal);
    await once(signal, "abort");
    throw signal.reason;
  });
  const endOf = (at) => Date.parse(heard.at(at).alerts[0].endsAt);
  await eventually(() => heard).toMatchObject([
    { path: "/am/api/v2/alerts", host: staticConfigs[0], authorization: "Bearer secret", alerts: [{}] },
  ]);
  expect([...dialled]).toEqual(["10.128.0.1:9093", "10.128.0.2:9093"]);

  const passUntil = (check) =>
    until(() => {
      clock.advance(1000);
      return check();
    });
  await passUntil(() => expect(heard.length).toBeGreaterThan(1));
  expect(endOf(1) - endOf(0)).toBeGreaterThanOrEqual(60_000);
  await passUntil(async () => expect(await complaint()).toContain("at 10.128.0.1:9093: it did not finish within 90 s"));
  await client.delete(Alert, alert.metadata);
  await until(() => expect(endOf(-1)).toBeLessThanOrEqual(clock.nowMs()));
});

test("a setting that has no effect, or is wrong, gets a warning", async () => {
  onTestFinished(() => client.deleteAll(ConfigMap, { namespace }));
  const text = "enableUserWorkload: true\nprometheusK8s: {retention: 1d, additionalAlertmanagerConfigs: [{}]}";
  const command = [
    "kubectl",
    "create",
    "configmap",
    "-n",
    namespace,
    MONITORING_CONFIG.name,
    `--from-literal=config.yaml=${text}`,
  ];
  const { stderr } = await attempt(command, {
    env: { KUBECONFIG: server.kubeconfig, KUBECACHEDIR: join(server.dir, "cache") },
  });
  expect(stderr.trim().split("\n")).toEqual([
    expect.stringMatching(/\[0].staticConfigs: Required value.*no alerts are sent/),
    "Warning: enableUserWorkload: has no effect in Underway",
    "Warning: prometheusK8s.retention: has no effect in Underway",
  ]);
});
