import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { definitionOf } from "../../test/support/custom-resources.ts";
import { samplesIn, sumIn } from "../../test/support/metrics.ts";
import { until } from "../../test/support/until.ts";
import { timestamp } from "../model/clock.ts";
import { CustomResourceDefinition } from "../model/generated/apiextensions-v1.ts";
import { ConfigMap, Node, Secret, Service } from "../model/generated/core-v1.ts";
import { ClusterRoleBinding } from "../model/generated/rbac-v1.ts";

let server, admin;
const METRICS = { method: "GET", path: "/metrics" };
const scrape = () => server.client.request(METRICS);
const sum = async (name, labels?) => sumIn(await scrape(), name, labels);
const codeOf = (client, request) =>
  client.request({ method: "GET", ...request }).then(
    () => 200,
    ({ status }) => status.code,
  );

beforeAll(async () => {
  server = await startTestApi();
  admin = server.overHttp();
});
afterAll(() => server.stop());

test("a node's watches are counted while they are open, for those who may see that", async () => {
  const node = server.overHttp(server.issue("system:node:a", "system:nodes"));
  const counted = async () => (await scrape()).match(/.*node="a".*/g);
  const stops = [new AbortController(), new AbortController()];
  for (const { signal } of stops) await node.watch(Service, { signal }).next();
  expect(await counted()).toEqual(['underway_open_watches{node="a",resource="services"} 2']);
  expect(await sum("apiserver_longrunning_requests", { resource: "services", verb: "WATCH" })).toBe(2);
  for (const stop of stops) stop.abort();
  await until(async () => expect(await counted()).toBeNull());
  await until(async () => expect(await sum("apiserver_longrunning_requests")).toBe(0));
  expect(await codeOf(server.overHttp(server.issue("ann")), METRICS)).toBe(403);
});

test("requests are counted and timed under upstream's labels", async () => {
  const key = { namespace: "default", name: "counted" };
  const before = await sum("apiserver_storage_objects", { resource: "configmaps" });
  await admin.create(ConfigMap, { metadata: key }, { dryRun: "All" });
  await admin.create(ConfigMap, { metadata: key });
  await expect(admin.create(ConfigMap, { metadata: key })).rejects.toThrow("already exists");
  const applied = { apiVersion: "v1", kind: "ConfigMap", metadata: key };
  await admin.patch(ConfigMap, key, applied, { type: "apply", fieldManager: "test" });
  await admin.list(ConfigMap, { namespace: "default" });
  await admin.list(ConfigMap);

  const text = await admin.request(METRICS);
  const counts = samplesIn(text)
    .filter(({ name, labels }) => name === "apiserver_request_total" && labels.resource === "configmaps")
    .map(({ labels: { verb, scope, code, dry_run }, value }) => [verb, scope, code, dry_run, value].join());
  expect(counts.toSorted()).toEqual([
    "APPLY,resource,200,,1",
    "LIST,cluster,200,,1",
    "LIST,namespace,200,,1",
    "POST,resource,201,,1",
    "POST,resource,201,All,1",
    "POST,resource,409,,1",
  ]);
  const posts = { resource: "configmaps", verb: "POST" };
  expect(sumIn(text, "apiserver_request_duration_seconds_bucket", { ...posts, le: "+Inf" })).toBe(3);
  expect(sumIn(text, "apiserver_request_duration_seconds_sum", posts)).toBeGreaterThan(0);
  expect(sumIn(text, "apiserver_request_sli_duration_seconds_count", posts)).toBe(2);
  // The scrape itself.
  expect(sumIn(text, "apiserver_current_inflight_requests", { request_kind: "readOnly" })).toBe(1);
  expect(sumIn(text, "apiserver_current_inflight_requests", { request_kind: "mutating" })).toBe(0);
  expect(sumIn(text, "apiserver_storage_objects", { resource: "configmaps" })).toBe(before + 1);
});

test("no label repeats what a client has made up", async () => {
  const stranger = server.overHttp({ cert: undefined, key: undefined });
  const paths = [
    "/zzz",
    "/api/zzz/pods",
    "/apis/zzz/v1/pods",
    "/api/v1/zzz",
    "/api/v1/nodes/a/zzz",
    "/api/v1/nodes/%zzz",
  ];
  for (const client of [admin, stranger]) {
    for (const path of paths) expect(await codeOf(client, { path })).toBeGreaterThanOrEqual(400);
    await codeOf(client, { method: "ZZZ", path: "/api/v1/nodes", query: { dryRun: "zzz" } });
  }
  const key = { namespace: "default", name: "zzz" };
  for (const client of [admin, server.client]) {
    await client.create(Secret, { metadata: key });
    await client.delete(Secret, key, { cause: { reason: client === admin ? "Zzz" : "Replaced", message: "zzz" } });
  }
  const text = await scrape();
  expect(text).not.toMatch(/zzz/i);
  expect(sumIn(text, "apiserver_request_total", { verb: "other" })).toBe(2);
  expect(text.match(/^underway_deletions_total.*"secrets".*/gm)).toEqual([
    'underway_deletions_total{reason="Requested",resource="secrets"} 1',
    'underway_deletions_total{reason="Replaced",resource="secrets"} 1',
  ]);
});

test("waits are counted by kind, reason and age, under a bounded number of reasons", async () => {
  const waitFor = async (name, ...waits) => {
    const conditions = waits.map(([reason, seconds], at) => {
      const lastTransitionTime = timestamp(Date.now() - seconds * 1000);
      return { type: `Test${at}Waiting`, status: "True", reason, lastTransitionTime };
    });
    await server.client.create(Node, { metadata: { name }, status: { conditions } });
  };
  onTestFinished(() => server.client.deleteAll(Node, {}));
  await waitFor("old", ["Silent", 7200], ["Silent", 700], ["not a word", 7200]);
  const text = await scrape();
  expect(text.match(/^underway_waits.*/gm).toSorted()).toEqual([
    'underway_waits{age="10m-1h",kind="Node",reason="Silent"} 1',
    'underway_waits{age="1h+",kind="Node",reason="Other"} 1',
    'underway_waits{age="1h+",kind="Node",reason="Silent"} 1',
  ]);
  expect(sumIn(text, "underway_oldest_wait_seconds", { reason: "Silent" })).toBeGreaterThanOrEqual(7200);
  await waitFor("odd", ...Array.from({ length: 150 }, (_, at) => [`Reason${at}`, 0]));
  expect((await scrape()).match(/^underway_oldest_wait_seconds/gm)).toHaveLength(101);
  expect(await sum("underway_waits")).toBe(153);
});

test("a custom kind's series end with it", async () => {
  const { metadata } = await admin.create(CustomResourceDefinition, definitionOf("example.com"));
  await until(() => admin.request({ method: "GET", path: "/apis/example.com/v1/widgets" }));
  expect(await sum("apiserver_request_total", { group: "example.com", resource: "widgets", code: "200" })).toBe(1);
  await admin.delete(CustomResourceDefinition, metadata);
  await admin.patch(CustomResourceDefinition, metadata, { metadata: { finalizers: null } });
  await until(async () => expect(await scrape()).not.toContain("widgets"));
});

test("a scraper gets through the proxy to the agents' metrics, and to nothing else", async () => {
  await admin.create(ClusterRoleBinding, {
    metadata: { name: "scraper" },
    roleRef: { apiGroup: ClusterRoleBinding.group, kind: "ClusterRole", name: "underway:scraper" },
    subjects: [{ kind: "User", name: "scraper" }],
  });
  await admin.create(Node, { metadata: { name: "real" } });
  await admin.create(Node, { metadata: { name: "fake", labels: { "underway.dev/fake": "true" } } });
  const scraper = server.overHttp(server.issue("scraper"));
  const targets = await scraper.request({ method: "GET", path: "/metrics/nodes" });
  expect(targets).toMatchObject(
    Array(3).fill({ targets: [new URL(server.http.server).host], labels: { node: "real" } }),
  );
  // The node has no address, which only those who are let through find out.
  for (const { __metrics_path__: path } of targets.map(({ labels }) => labels)) {
    expect(await codeOf(scraper, { path })).toBe(503);
    expect(await codeOf(scraper, { path, method: "POST" })).toBe(403);
    expect(await codeOf(server.overHttp(server.issue("ann")), { path })).toBe(403);
  }
  for (const rest of [
    "real/proxy/pods",
    "real/proxy/metrics/../pods",
    "real/proxy/metricsx",
    "real:9100/proxy/metrics",
  ])
    expect(await codeOf(scraper, { path: `/api/v1/nodes/${rest}` }), rest).toBe(403);
});
