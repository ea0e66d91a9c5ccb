// What every Store must do. An implementation's test calls `storeSuite` with a way to open one.
import { describe, expect, onTestFinished, test } from "vitest";
import { ManualClock } from "../model/clock.ts";
import { RECORD_BOUNDS } from "./deletions.ts";
import { RevisionConflict } from "./store.ts";

export const thing = (name, more = {}, namespace = "n") => ({
  apiVersion: "v1",
  kind: "Thing",
  metadata: { namespace, name, uid: `uid-${name}` },
  ...more,
});

export const put = (store, object, expectedRevision = 0, record = undefined) =>
  store.write({ collection: "things", key: object.metadata.name, expectedRevision, object, record });

export const drop = (store, name, expectedRevision, record = undefined) =>
  store.write({ collection: "things", key: name, expectedRevision, object: undefined, record });

export function recordOf(object, more = {}) {
  const { namespace, name, uid } = object.metadata;
  return {
    object: { apiVersion: "v1", kind: "Thing", namespace, name, uid },
    resource: "things",
    requestedBy: "someone",
    requestedAt: "2026-01-01T00:00:00Z",
    cause: { reason: "Requested", message: "asked" },
    lastState: object,
    ...more,
  };
}

export async function contents(store) {
  const { objects } = await store.follow(() => {});
  return Object.fromEntries([...objects].map(({ key, object }) => [key, object]));
}

/** `newBacking` makes an empty backing, and returns a function that opens a Store on it, again after a close too. */
export function storeSuite(implementation, newBacking) {
  async function setUp() {
    const clock = new ManualClock();
    const openOn = await newBacking();
    async function open() {
      const store = await openOn(clock);
      onTestFinished(() => store.close());
      return store;
    }
    return { clock, open, store: await open() };
  }

  describe(`${implementation} as a Store`, () => {
    test("gives each write the next revision, which becomes the object's version", async () => {
      const { store } = await setUp();
      const first = await put(store, thing("a"));
      const second = await put(store, thing("a", { n: 2 }), first);
      expect(second).toBeGreaterThan(first);
      expect((await contents(store)).a).toMatchObject({ n: 2, metadata: { resourceVersion: String(second) } });
    });

    test("refuses a write whose expected revision is not the stored one, and changes nothing", async () => {
      const { store } = await setUp();
      const old = await put(store, thing("a"));
      const current = await put(store, thing("a", { n: 2 }), old);
      for (const write of [
        () => put(store, thing("a")),
        () => put(store, thing("a"), old),
        () => drop(store, "a", old),
        () => put(store, thing("b"), old),
        () => drop(store, "b", old),
      ]) {
        await expect(write()).rejects.toBeInstanceOf(RevisionConflict);
      }
      expect(Object.keys(await contents(store))).toEqual(["a"]);
      expect((await store.follow(() => {})).revision).toBe(current);
    });

    test("lets exactly one of many racing writers win, and the losers spoil nobody else's write", async () => {
      const { store } = await setUp();
      const base = await put(store, thing("a"));
      const racers = Array.from({ length: 20 }, (_, n) => put(store, thing("a", { n }), base));
      const results = await Promise.allSettled([...racers, put(store, thing("b"))]);
      const winners = results.flatMap(({ status }, n) => (status === "fulfilled" ? [n] : []));
      expect(winners).toHaveLength(2);
      expect(await contents(store)).toMatchObject({ a: { n: winners[0] }, b: {} });
    });

    test("keeps the same key apart in different collections", async () => {
      const { store } = await setUp();
      await put(store, thing("a"));
      await store.write({ collection: "others", key: "a", expectedRevision: 0, object: thing("a") });
      expect([...(await store.follow(() => {})).objects].map(({ collection }) => collection).toSorted()).toEqual([
        "others",
        "things",
      ]);
    });

    test("tells a follower each change after its snapshot once, in order, before the writer hears", async () => {
      const { store } = await setUp();
      await put(store, thing("before"));
      const seen = [];
      const snapshot = await store.follow((changes) => seen.push(...changes));
      const revisions = await Promise.all(
        Array.from({ length: 600 }, async (_, n) => {
          const revision = await put(store, thing(`t${n}`));
          expect(seen.at(-1).revision).toBeGreaterThanOrEqual(revision);
          return revision;
        }),
      );
      const removal = await drop(store, "t0", revisions[0]);
      expect(seen.map(({ revision }) => revision)).toEqual([...revisions, removal].toSorted((a, b) => a - b));
      expect(seen[0].revision).toBeGreaterThan(snapshot.revision);
      expect(seen.at(-1)).toMatchObject({ collection: "things", key: "t0", object: undefined });
    });

    test("keeps objects and records over a restart, and never gives out a revision twice", async () => {
      const { store, open } = await setUp();
      await put(store, thing("kept", { text: "\u0000 ü 😀" }));
      const last = await drop(store, "gone", await put(store, thing("gone")), recordOf(thing("gone")));
      const before = await contents(store);
      await store.close();

      const again = await open();
      expect(await contents(again)).toEqual(before);
      expect(await again.deletionRecords({ namespace: "n" })).toEqual([recordOf(thing("gone"))]);
      expect(await put(again, thing("new"))).toBeGreaterThan(last);
    });

    test("stores a deletion's record with the deletion, or not at all", async () => {
      const { store } = await setUp();
      const revision = await put(store, thing("a"));
      await expect(drop(store, "a", revision + 1, recordOf(thing("a")))).rejects.toBeInstanceOf(RevisionConflict);
      expect(await store.deletionRecords({ namespace: "n" })).toEqual([]);
      await drop(store, "a", revision, recordOf(thing("a")));
      expect(await store.deletionRecords({ namespace: "n", resource: "things", name: "a" })).toHaveLength(1);
      expect(await store.deletionRecords({ namespace: "n", name: "b" })).toEqual([]);
      expect(await store.deletionRecords({ namespace: "other" })).toEqual([]);
    });

    test("keeps who first asked when someone else completes the deletion", async () => {
      const { store } = await setUp();
      const marked = await put(store, thing("a"), await put(store, thing("a")), recordOf(thing("a")));
      const completion = { requestedBy: "node", cause: { reason: "Finalized", message: "" }, removedBy: "node" };
      await drop(store, "a", marked, recordOf(thing("a", { n: 2 }), completion));
      expect(await store.deletionRecords({ namespace: "n" })).toEqual([
        recordOf(thing("a", { n: 2 }), { removedBy: "node" }),
      ]);
    });

    test("drops a namespace's oldest records at its size bound, and no other namespace's", async () => {
      const { store } = await setUp();
      const createAndDrop = async (object) =>
        drop(store, object.metadata.name, await put(store, object), recordOf(object));
      await createAndDrop(thing("quiet", {}, "other"));
      const filler = "x".repeat(RECORD_BOUNDS.bytesPerNamespace / 50);
      for (let n = 0; n < 60; n++) await createAndDrop(thing(`t${n}`, { filler }));

      const records = await store.deletionRecords({ namespace: "n" });
      expect(JSON.stringify(records).length).toBeLessThan(RECORD_BOUNDS.bytesPerNamespace);
      expect(records.length).toBeGreaterThan(40);
      expect(records.map(({ object }) => object.name)).toEqual(records.map((_, n) => `t${59 - n}`));
      expect(await store.deletionRecords({ namespace: "other" })).toHaveLength(1);
      expect((await store.recordedNamespaces()).toSorted()).toEqual(["n", "other"]);
    });

    test("forgets a record at its age bound", async () => {
      const { store, clock } = await setUp();
      await drop(store, "a", await put(store, thing("a")), recordOf(thing("a")));
      clock.advance(RECORD_BOUNDS.ageMs);
      expect(await store.deletionRecords({ namespace: "n" })).toHaveLength(1);
      clock.advance(1);
      expect(await store.deletionRecords({ namespace: "n" })).toEqual([]);
    });

    test("erases no record because of a clock that jumps ahead and is put right", async () => {
      const { store, clock } = await setUp();
      const createAndDrop = async (object) =>
        drop(store, object.metadata.name, await put(store, object), recordOf(object));
      await createAndDrop(thing("before"));
      clock.jump(2 * RECORD_BOUNDS.ageMs);
      // Large enough for any store to prune.
      await createAndDrop(thing("meanwhile", { filler: "x".repeat(RECORD_BOUNDS.bytesPerNamespace / 15) }));
      clock.jump(-2 * RECORD_BOUNDS.ageMs);
      await createAndDrop(thing("after"));
      expect(await store.deletionRecords({ namespace: "n" })).toHaveLength(3);
    });

    test("finishes the writes that were begun when it is closed, and takes no more", async () => {
      const { store, open } = await setUp();
      const begun = put(store, thing("a"));
      await store.close();
      await begun;
      await expect(put(store, thing("b"))).rejects.toThrow("closed");
      expect(Object.keys(await contents(await open()))).toEqual(["a"]);
    });
  });
}
