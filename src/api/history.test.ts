// What happens as time passes, on a clock that the test moves.
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { until } from "../../test/support/until.ts";
import { Informer } from "../client/informer.ts";
import { ManualClock } from "../model/clock.ts";
import { ConfigMap, Event, Namespace, Pod, Secret } from "../model/generated/core-v1.ts";
import { Project } from "../model/generated/openshift-project-v1.ts";
import { Waits } from "../model/waits.ts";
import { HISTORY_BOUNDS } from "../store/cache.ts";

const namespace = "default";

async function setUp() {
  const clock = new ManualClock(Date.now());
  const server = await startTestApi({ clock });
  onTestFinished(server.stop);
  const client = server.overHttp();
  const add = (name, resource = ConfigMap) => client.create(resource, { metadata: { namespace, name } });
  /** History is compacted by the first write after it has aged. */
  async function compact() {
    clock.advance(HISTORY_BOUNDS.ageMs + 1);
    await add(`later-${clock.nowMs()}`, Secret);
  }
  return { ...server, clock, client, add, compact };
}

test("a watch from a version that was compacted away gets a 410, but a quiet kind's does not", async () => {
  const { client, add, compact } = await setUp();
  const first = await add("a");
  const second = await add("b");
  await compact();
  await add("c");

  const from = ({ metadata: { resourceVersion } }) => client.watch(ConfigMap, { namespace, resourceVersion }).next();
  await expect(from(first)).rejects.toMatchObject({ status: { code: 410, reason: "Expired" } });
  expect((await from(second)).value).toMatchObject({ type: "ADDED", object: { metadata: { name: "c" } } });
});

test("a list whose snapshot was compacted away offers to go on from the latest state", async () => {
  const { client, add, compact } = await setUp();
  for (const name of ["a", "b", "d"]) await add(name);
  const first = await client.list(ConfigMap, { namespace, limit: 1 });
  await add("c");
  await compact();

  const { status } = await client
    .list(ConfigMap, { namespace, continue: first.metadata.continue })
    .catch((error) => error);
  expect(status.code).toBe(410);
  const rest = await client.list(ConfigMap, { namespace, continue: status.metadata.continue });
  expect(rest.items.map(({ metadata }) => metadata.name)).toEqual(["b", "c", "d"]);
});

test("the pages of a long list show one revision, whatever is written or listed between them", async () => {
  const { client, add } = await setUp();
  const names = Array.from({ length: 520 }, (_, n) => `n-${String(n).padStart(3, "0")}`);
  await Promise.all(names.map((name) => add(name)));
  const listed = [];
  let token, between;
  for (const page of [0, 1, 2]) {
    const { items, metadata } = await client.list(ConfigMap, { namespace, limit: 200, continue: token });
    listed.push(...items.map((item) => item.metadata.name));
    token = metadata.continue;
    await add(`z-${page}`);
    await client.delete(ConfigMap, { namespace, name: names.at(-1 - page) });
    if (page === 1) between = await client.list(ConfigMap, { namespace });
  }
  expect({ listed, token }).toEqual({ listed: names, token: undefined });
  expect(between.items.at(-1).metadata.name).toBe("z-1");
});

test("a watch of one node's pods, or of those with none, sees them come and go, and no others", async () => {
  const { client } = await setUp();
  const { resourceVersion } = (await client.list(Pod)).metadata;
  const follow = async (node) => {
    const events = client.watch(Pod, { fieldSelector: `spec.nodeName=${node}`, resourceVersion });
    const seen = [];
    for await (const { type, object } of events) if (seen.push(`${type} ${object.metadata.name}`) === 2) return seen;
  };
  const watches = Promise.all([follow("a"), follow("")]);
  const metrics = () => client.request({ method: "GET", path: "/metrics" });
  await until(async () => expect(await metrics()).toContain('resource="pods"} 2'));
  const containers = [{ name: "main", image: "main" }];
  await client.create(Pod, { metadata: { namespace, name: "other" }, spec: { containers, nodeName: "b" } });
  const { metadata } = await client.create(Pod, { metadata: { namespace, name: "web" }, spec: { containers } });
  await client.post(Pod, metadata, "binding", { metadata: { name: "web" }, target: { kind: "Node", name: "a" } });
  expect((await client.list(Pod, { fieldSelector: "spec.nodeName=a" })).items).toHaveLength(1);
  await client.delete(Pod, metadata, { gracePeriodSeconds: 0 });
  const both = ["ADDED web", "DELETED web"];
  expect(await watches).toEqual([both, both]);
});

test("a quiet watch gets a bookmark with the latest version every minute", async () => {
  const { client, add, clock } = await setUp();
  await add("a");
  const events = client.watch(ConfigMap, { namespace, allowWatchBookmarks: true });
  expect((await events.next()).value.type).toBe("ADDED");
  const { metadata } = await add("elsewhere", Secret);
  clock.advance(60_000);
  expect((await events.next()).value).toEqual({
    type: "BOOKMARK",
    object: { kind: "ConfigMap", apiVersion: "v1", metadata: { resourceVersion: metadata.resourceVersion } },
  });
});

/** In process, nothing is read ahead of whoever asks for the next event. The watch has begun, and is up to date. */
async function stalledWatch({ api }, resource) {
  const client = api.clientFor({ name: "admin", groups: ["system:masters"] }, "test");
  const options = { sendInitialEvents: true, resourceVersionMatch: "NotOlderThan", allowWatchBookmarks: true };
  const events = client.watch(resource, options);
  while ((await events.next()).value.type !== "BOOKMARK");
  return events;
}

test("a watch of objects, of projects or of waits ends with a 410 once 32 MiB wait for it", async () => {
  const server = await setUp();
  const watches = await Promise.all([Namespace, Project, Waits].map((resource) => stalledWatch(server, resource)));
  const client = server.api.clientFor({ name: "admin", groups: ["system:masters"] }, "test");
  const { metadata } = await client.create(Namespace, {
    metadata: { name: "a", annotations: { a: "x".repeat(250_000) } },
  });
  for (let n = 0; n < 135; n++) await client.patch(Namespace, metadata, { metadata: { labels: { n: `${n}` } } });
  const status = { code: 410, message: expect.stringContaining(`${32 * 2 ** 20} bytes`) };
  for (const events of watches) await expect(events.next()).rejects.toMatchObject({ status });
});

test("a watch ends after the 10,000 changes that wait for it, and its client resumes from there", async () => {
  const server = await setUp();
  const events = await stalledWatch(server, Secret);
  const write = (name) => {
    const object = { apiVersion: "v1", kind: "Secret", metadata: { namespace, name, uid: name } };
    return server.store.write({ collection: "secrets", key: `${namespace}/${name}`, expectedRevision: 0, object });
  };
  await Promise.all(Array.from({ length: 10_010 }, (_, n) => write(`n-${n}`)));
  const seen = [];
  for await (const { object } of events) if (seen.push(object.metadata) === 10_010) break;
  expect(seen.length).toBeLessThan(10_010);
  expect(seen.length).toBeGreaterThanOrEqual(10_000);
  const { name, resourceVersion } = seen.at(-1);
  const { value } = await server.client.watch(Secret, { namespace, resourceVersion }).next();
  expect(value.object.metadata.name).toBe(`n-${Number(name.slice(2)) + 1}`);
});

test("an Event goes an hour after its last write", async () => {
  const { client, clock, loopEnvironment } = await setUp();
  const events = new Informer(Event, loopEnvironment);
  for (const name of ["old", "renewed"])
    await client.create(Event, { metadata: { namespace, name }, involvedObject: { namespace } });
  clock.advance(30 * 60_000);
  await client.patch(Event, { namespace, name: "renewed" }, { count: 2 });
  await events.until(() => events.table.size === 2);
  clock.advance(31 * 60_000);
  await events.until(() => events.table.size < 2);
  expect((await client.list(Event)).items.map(({ metadata }) => metadata.name)).toEqual(["renewed"]);
});
