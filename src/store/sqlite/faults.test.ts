// What can happen to the store's file: time, a later release, damage and a full disk.
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { smallDisk } from "../../../test/support/disks.ts";
import { ManualClock } from "../../model/clock.ts";
import { ConfigMap } from "../../model/generated/core-v1.ts";
import { silentLog } from "../../model/log.ts";
import { RECORD_BOUNDS, SETTLE_MS } from "../deletions.ts";
import { contents, drop, put, recordOf, thing } from "../store.suite.ts";
import { FORMAT_VERSION, openDatabase } from "./database.ts";
import { openSqliteStore } from "./store.ts";

function newPath() {
  const dir = mkdtempSync(join(tmpdir(), "underway-store-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return join(dir, "store.db");
}

const open = (path, clock = new ManualClock()) => openSqliteStore(path, { clock, log: silentLog });

test("a record past its age is erased once the clock has held for an hour", async () => {
  const clock = new ManualClock();
  const store = open(newPath(), clock);
  onTestFinished(() => store.close());
  for (const [name, laterMs] of Object.entries({ old: RECORD_BOUNDS.ageMs + 1, young: SETTLE_MS, last: 0 })) {
    await drop(store, name, await put(store, thing(name)), recordOf(thing(name)));
    clock.advance(laterMs);
  }
  expect(store.allRecords().map(({ record }) => record.object.name)).toEqual(["young", "last"]);
});

// A killed process loses nothing that the kernel has, so only a power cut would show this otherwise.
test("each commit is synced", () => {
  const database = openDatabase(newPath());
  onTestFinished(() => database.close());
  expect(database.pragma("synchronous"), "FULL").toBe(2);
});

test("a later release's store is refused untouched after a crash too, with its log", async () => {
  const [path, crashed] = [newPath(), newPath()];
  await open(path).close();
  const later = new DatabaseSync(path);
  later.exec(`PRAGMA user_version = ${FORMAT_VERSION + 1}; PRAGMA journal_mode = WAL; CREATE TABLE new (thing)`);
  for (const ending of ["", "-wal"]) copyFileSync(path + ending, crashed + ending);
  later.close();
  const files = () => ["", "-wal"].map((ending) => readFileSync(crashed + ending, "hex"));
  const before = files();
  // A connection that had read the file would keep its lock, and fold the log in whenever it was collected.
  for (let n = 0; n < 2; n++) expect(() => open(crashed)).toThrow(`it has format ${FORMAT_VERSION + 1}`);
  expect(files()).toEqual(before);
});

test.for([
  ["cut short", (bytes) => bytes.subarray(0, bytes.length / 2)],
  ["with a page of zeros", (bytes) => bytes.fill(0, bytes.length - 8192, bytes.length - 4096)],
  ["without its header", (bytes) => bytes.fill(0, 0, 100)],
])("a file %s is refused untouched, with the remedy", async ([, damage]) => {
  const path = newPath();
  const store = open(path);
  await Promise.all(Array.from({ length: 100 }, (_, n) => put(store, thing(`t${n}`, { filler: "x".repeat(900) }))));
  await store.close();
  const damaged = damage(readFileSync(path));
  writeFileSync(path, damaged);
  expect(() => open(path)).toThrow(/^The store \S+ cannot be opened: .* go back to a backup with "underway restore"/);
  expect(readFileSync(path).equals(damaged)).toBe(true);
});

test("an object whose text is damaged is named", async () => {
  const path = newPath();
  const first = open(path);
  await put(first, thing("a"));
  await first.close();
  writeFileSync(path, readFileSync(path, "latin1").replace('"Thing"', '"Thing?'), "latin1");
  const store = open(path);
  onTestFinished(() => store.close());
  await expect(contents(store)).rejects.toThrow("things/a is damaged");
});

test("a store that a crash has left opens on a full disk, and a new one says what it lacks", async () => {
  const [path, disk] = [newPath(), await smallDisk("1m")];
  const running = open(path);
  await put(running, thing("a"));
  const before = await contents(running);
  for (const ending of ["", "-wal"]) copyFileSync(path + ending, join(disk, `store.db${ending}`));
  await running.close();
  expect(() => writeFileSync(join(disk, "ballast"), Buffer.alloc(2 ** 21))).toThrow("ENOSPC");
  expect(() => open(join(disk, "new.db"))).toThrow("its disk is full; make room there");
  const log = () => readFileSync(join(disk, "store.db-wal"));
  const logBefore = log();
  const store = open(join(disk, "store.db"));
  expect(log().equals(logBefore), "opening writes nothing").toBe(true);
  expect(await contents(store)).toEqual(before);
  rmSync(join(disk, "ballast"));
  await put(store, thing("b"));
  await store.close();
});

test("on a full disk writes are refused by name and reads go on, and nothing acknowledged is lost", async () => {
  const path = join(await smallDisk("6m"), "store.db");
  const ballast = join(dirname(path), "ballast");
  let environment;
  const openStore = (_path, given) => openSqliteStore(path, (environment = given));
  const { client, stop } = await startTestApi({ log: silentLog, openStore });
  const acknowledged = [];
  const create = async (name) => {
    await client.create(ConfigMap, { metadata: { namespace: "default", name }, data: { a: "x".repeat(200_000) } });
    acknowledged.push(`default/${name}`);
  };
  await create("before");
  expect(() => writeFileSync(ballast, Buffer.alloc(2 ** 23))).toThrow("ENOSPC");
  const createUntilRefused = async () => {
    for (let n = 0; ; n++) await create(`meanwhile-${n}`);
  };
  await expect(createUntilRefused()).rejects.toThrow(/the store could not commit: database or disk is full/);
  expect((await client.list(ConfigMap, { namespace: "default" })).items).toHaveLength(acknowledged.length);
  rmSync(ballast);
  await create("after");

  // As a crash would leave it.
  const copy = newPath();
  for (const ending of ["", "-wal"]) copyFileSync(path + ending, copy + ending);
  await stop();
  const store = openSqliteStore(copy, environment);
  onTestFinished(() => store.close());
  const stored = [...(await store.follow(() => {})).objects].filter(({ collection }) => collection === "configmaps");
  expect(
    stored
      .map(({ key }) => key)
      .filter((key) => key.startsWith("default/"))
      .toSorted(),
  ).toEqual(acknowledged.toSorted());
});
