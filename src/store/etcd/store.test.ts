import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { startEtcd, startProxy } from "../../../test/support/etcd.ts";
import { ManualClock, systemClock } from "../../model/clock.ts";
import { silentLog } from "../../model/log.ts";
import { RECORD_BOUNDS, SETTLE_MS } from "../deletions.ts";
import { contents, drop, put, storeSuite, thing } from "../store.suite.ts";
import { ObjectTooLarge, Overtaken, RevisionConflict, StoreUnavailable } from "../store.ts";
import { importIntoEtcd } from "./import.ts";
import { agreeOn, EPOCH, FORMAT, FORMAT_VERSION, HEAD, KEYS, OBJECTS, RECORDS } from "./layout.ts";
import { under } from "./messages.ts";
import { rotateEtcdKey } from "./rotate.ts";
import { COMPACT_EVERY_MS, openEtcdStore } from "./store.ts";

vi.setConfig({ testTimeout: 120_000, hookTimeout: 120_000 });
const eventually = (read) => expect.poll(read, { timeout: 60_000 });

let etcd;
beforeAll(async () => {
  etcd = await startEtcd();
});
// A call fails when etcd is slow to sync.
beforeEach(() => etcd.client.persist(etcd.empty));
afterAll(() => etcd.stop());

async function open({ clock = systemClock, onLost = () => {}, ...settings } = {}) {
  const store = await openEtcdStore({ ...etcd.settings, ...settings }, { clock, log: silentLog, onLost });
  onTestFinished(() => store.close());
  return store;
}

async function behindProxy(options) {
  const proxy = await startProxy(etcd.port);
  onTestFinished(() => proxy.stop());
  const store = await open({ urls: [proxy.url], ...options });
  const seen = [];
  await store.follow((changes) => seen.push(...changes.map(({ revision }) => revision)));
  return { proxy, store, seen };
}

const setKey = (key, value) => etcd.client.persist(() => etcd.client.transact({ changes: new Map([[key, value]]) }));
const record = (name) => ({ object: { namespace: "n", name, uid: name }, resource: "things", lastState: thing(name) });

storeSuite("etcd", () => (clock) => open({ clock }));

test("a follower has had another server's write after catching up, and after losing to it", async () => {
  const other = await open();
  const { proxy, store, seen } = await behindProxy();
  proxy.hold("answers");
  const first = await put(other, thing("a"));
  proxy.drop();
  await store.catchUp();
  expect(seen).toEqual([first]);

  proxy.hold("answers");
  const second = await put(other, thing("b"));
  proxy.drop();
  await expect(put(store, thing("b"))).rejects.toBeInstanceOf(RevisionConflict);
  expect(seen).toEqual([first, second]);
});

test("a write whose answer is lost is reported as the success that it was, once", async () => {
  const { proxy, store, seen } = await behindProxy();
  proxy.hold("answers");
  const writing = put(store, thing("a"));
  await eventually(() => etcd.client.get(`${OBJECTS}things/a`)).toBeDefined();
  proxy.drop();
  expect([await writing]).toEqual(seen);
});

test("a member that falls silent is left for the next", async () => {
  const silent = await startProxy(etcd.port);
  onTestFinished(() => silent.stop());
  const store = await open({ urls: [silent.url, ...etcd.settings.urls] });
  silent.hold("requests");
  await put(store, thing("a"));
  expect(Object.keys(await contents(store))).toEqual(["a"]);
});

test("a write that was held up is sent again, and its first copy cannot bring a deleted object back", async () => {
  const { proxy, store, seen } = await behindProxy();
  proxy.hold("requests");
  const writing = put(store, thing("a"));
  await eventually(proxy.keptText).toContain("things/a");
  proxy.drop();
  const created = await writing;
  const removed = await drop(store, "a", created);
  proxy.release();
  const later = await put(store, thing("b"));
  expect(await etcd.client.get(EPOCH)).toBeDefined();
  expect(seen).toEqual([created, removed, later]);
});

test("writes and the watch lose and repeat nothing while connections keep breaking", async () => {
  const { proxy, store, seen } = await behindProxy();
  const revisions = [];
  const lane = async (name) => {
    for (let n = 0, revision = 0; n < 30; n++) {
      revision = await put(store, thing(name, { n }), revision);
      if (revisions.push(revision) % 17 === 0) setImmediate(proxy.drop);
    }
  };
  await Promise.all(["a", "b", "c", "d", "e", "f"].map(lane));
  expect(seen).toEqual(revisions.toSorted((a, b) => a - b));
});

test("a guarded write is overtaken by another server's, and never by this server's own", async () => {
  const [one, two] = [await open(), await open()];
  const { revision } = await one.follow(() => {});
  const guarded = (store, key, seen) =>
    store.write({ collection: "things", key, expectedRevision: 0, object: thing(key), guards: new Map([["g", seen]]) });
  const written = await Promise.all(["a", "b", "c"].map((key) => guarded(one, key, revision)));
  await expect(guarded(two, "d", revision)).rejects.toBeInstanceOf(Overtaken);
  await guarded(two, "e", Math.max(...written));
  expect(Object.keys(await contents(one))).toEqual(["a", "b", "c", "e"]);
});

test("a store that is cut off says so, and goes on where it was once etcd is back", async () => {
  const other = await open();
  const { proxy, store, seen } = await behindProxy({ patienceMs: 3000 });
  const outage = new Promise((resolve) => store.onOutage(resolve));
  proxy.refuse(true);
  await expect(put(store, thing("a"))).rejects.toThrow("may or may not have been stored");
  await outage;
  await expect(store.catchUp()).rejects.toBeInstanceOf(StoreUnavailable);
  const missed = await put(other, thing("b"));
  proxy.refuse(false);
  await eventually(() => store.catchUp().then(() => seen)).toEqual([missed]);
});

test("a store that has missed compacted changes, or finds etcd emptied, gives up", async () => {
  const other = await open();
  const onLost = vi.fn<(reason) => void>();
  const { proxy, store, seen } = await behindProxy({ onLost });
  const created = await put(store, thing("a"));
  proxy.refuse(true);
  await etcd.client.compact(await drop(other, "a", created));
  proxy.refuse(false);
  await eventually(() => onLost.mock.calls).toEqual([[expect.stringContaining("no longer has the changes")]]);
  await expect(store.catchUp()).rejects.toBeInstanceOf(StoreUnavailable);
  expect(seen).toEqual([created]);

  await open({ onLost });
  await setKey(HEAD, undefined);
  await eventually(() => onLost.mock.lastCall).toEqual([expect.stringContaining("emptied")]);
});

test("old history and old records leave etcd", async () => {
  const clock = new ManualClock();
  const store = await open({ clock });
  const created = await put(store, thing("a"));
  await drop(store, "a", created, record("a"));
  expect((await etcd.client.range(under(RECORDS))).entries).toHaveLength(1);
  clock.advance(RECORD_BOUNDS.ageMs + 1);
  await eventually(async () => {
    clock.advance(SETTLE_MS);
    return (await etcd.client.range(under(RECORDS))).entries;
  }).toEqual([]);
  clock.advance(COMPACT_EVERY_MS);
  await eventually(() => etcd.client.range({ key: HEAD, revision: created }).catch(String)).toContain("compacted");
});

test("an object that etcd finds too large, and a later format, are refused by name", async () => {
  const store = await open();
  for (const megabytes of [1.7, 2.5]) {
    const large = thing("a", { filler: "x".repeat(megabytes * 2 ** 20) });
    await expect(put(store, large)).rejects.toBeInstanceOf(ObjectTooLarge);
  }
  await setKey(FORMAT, JSON.stringify({ version: FORMAT_VERSION + 1 }));
  await expect(open()).rejects.toThrow("use a newer Underway");
});

test("an import replaces an unfinished one, keeps records, and goes on above the source's versions", async () => {
  await setKey(`${OBJECTS}things/stray`, "{}");
  await expect(open()).rejects.toThrow("unfinished migration");
  const objects = Array.from({ length: 250 }, (_, n) => ({
    collection: "things",
    key: `t${n}`,
    object: thing(`t${n}`),
  }));
  const records = ["z", "y"].map((name, n) => ({ writtenMs: Date.now() + n, record: record(name) }));
  const source = { revision: 1_000_000, objects, records, shared: "keys" };
  await importIntoEtcd(etcd.settings, source);

  const store = await open();
  const found = await contents(store);
  expect(Object.keys(found)).toHaveLength(250);
  const version = Number(found.t0.metadata.resourceVersion);
  expect(version).toBeGreaterThan(source.revision);
  await expect(put(store, thing("t0"), source.revision)).rejects.toBeInstanceOf(RevisionConflict);
  expect(await put(store, thing("t0"), version)).toBeGreaterThan(version);
  expect(await store.deletionRecords({ namespace: "n" })).toEqual([record("y"), record("z")]);
  expect(await agreeOn(etcd.client, "other keys")).toBe("keys");
  await expect(importIntoEtcd(etcd.settings, { ...source, revision: 2_000_000 })).rejects.toThrow(
    "already holds a cluster",
  );
});

test("Secrets of format 1 get encrypted, and a rotation reaches a server that is running", async () => {
  const secret = thing("a", { data: { a: "confidential" } });
  const stored = async (name) => (await etcd.client.get(`${OBJECTS}secrets/${name}`)).value;
  await setKey(`${OBJECTS}secrets/a`, JSON.stringify(secret));
  await setKey(HEAD, "");
  await setKey(FORMAT, '{"version":1,"revisionOffset":7}');
  const [store] = await Promise.all([open(), open()]);
  await store.reencrypt();
  const first = await stored("a");
  expect(first).toMatch(/^aes-256-gcm:/);
  expect(atob(first.split(":")[3])).not.toContain("confidential");

  for (let round = 0; round < 2; round++) await rotateEtcdKey(etcd.settings, { clock: systemClock, log: silentLog });
  const keyId = (await stored("a")).split(":")[1];
  expect(first).not.toContain(keyId);
  expect(JSON.parse((await etcd.client.get(KEYS)).value)).toHaveLength(2);
  await store.catchUp();
  const largest = thing("b", { data: { b: randomBytes(2 ** 20).toString("base64") } });
  await store.write({ collection: "secrets", key: "b", expectedRevision: 0, object: largest });
  expect((await stored("b")).split(":")[1]).toBe(keyId);
  expect(await contents(store)).toMatchObject({ a: secret, b: largest });

  await setKey(KEYS, undefined);
  await expect(open()).rejects.toThrow("etcd lacks /underway/keys");
});
