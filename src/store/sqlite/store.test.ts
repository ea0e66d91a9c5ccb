import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../model/clock.ts";
import { silentLog } from "../../model/log.ts";
import { generateStoreKey } from "../keyring.ts";
import { contents, drop, put, recordOf, storeSuite, thing } from "../store.suite.ts";
import { FORMAT_VERSION, LOG_LIMIT_BYTES } from "./database.ts";
import { openSqliteStore } from "./store.ts";

function newPath() {
  const dir = mkdtempSync(join(tmpdir(), "underway-store-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return join(dir, "store.db");
}

const open = (path, clock = systemClock) => openSqliteStore(path, { clock, log: silentLog });

storeSuite("SQLite", () => {
  const path = newPath();
  return (clock) => open(path, clock);
});

test("every acknowledged write survives kill -9 of the writer", async () => {
  const path = newPath();
  const writer = `
    import { openSqliteStore } from ${JSON.stringify(new URL("store.ts", import.meta.url).href)};
    const store = openSqliteStore(process.argv[1], { clock: { nowMs: Date.now }, log: console });
    for (let lane = 0; lane < 16; lane++) void (async () => {
      for (let n = 0; n < 100000; n++) {
        const key = process.pid + "-" + lane + "-" + n;
        await store.write({ collection: "things", key, expectedRevision: 0, object: { metadata: {} } });
        console.log(key);
      }
    })();`;
  const acknowledged = [];
  for (const killAfter of [50, 700, 333]) {
    const child = spawn(process.execPath, ["--import", "tsx", "--input-type=module", "-e", writer, path], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    const closed = once(child, "close");
    let lines = 0;
    for await (const key of createInterface(child.stdout)) {
      acknowledged.push(key);
      if (++lines === killAfter) child.kill("SIGKILL");
    }
    expect((await closed)[1]).toBe("SIGKILL");
  }

  const store = open(path);
  const stored = await contents(store);
  await store.close();
  expect(acknowledged.filter((key) => !stored[key])).toEqual([]);
});

test("the file and its log stay bounded under churn, and the file shrinks when objects go", async () => {
  const path = newPath();
  const store = open(path);
  onTestFinished(() => store.close());
  const filler = "x".repeat(20_000);
  const names = Array.from({ length: 50 }, (_, n) => `t${n}`);
  let revisions = names.map(() => 0);
  for (let round = 0; round < 40; round++) {
    revisions = await Promise.all(names.map((name, n) => put(store, thing(name, { filler, round }), revisions[n])));
  }
  expect(statSync(path).size).toBeLessThan(3 * 2 ** 20);
  expect(statSync(`${path}-wal`).size).toBeLessThan(LOG_LIMIT_BYTES * 1.5);

  const more = Array.from({ length: 1000 }, (_, n) => `more${n}`);
  const added = await Promise.all(more.map((name) => put(store, thing(name, { filler }))));
  expect(statSync(path).size).toBeGreaterThan(15 * 2 ** 20);
  await Promise.all(more.map((name, n) => drop(store, name, added[n])));
  await store.close();
  expect(statSync(path).size).toBeLessThan(4 * 2 ** 20);
});

test("a store of a newer format is refused, untouched", async () => {
  const path = newPath();
  await open(path).close();
  const database = new DatabaseSync(path);
  database.exec(`PRAGMA user_version = ${FORMAT_VERSION + 1}`);
  database.close();
  const before = readFileSync(path);

  expect(() => open(path)).toThrow(`it has format ${FORMAT_VERSION + 1}`);
  expect(readFileSync(path).equals(before)).toBe(true);
});

test("a file that is no store is refused, untouched", () => {
  const path = newPath();
  writeFileSync(path, "not a database ".repeat(100));
  expect(() => open(path)).toThrow(`The store ${path} cannot be opened: file is not a database`);
  expect(readFileSync(path, "utf8")).toBe("not a database ".repeat(100));
});

test("another program's database is refused, untouched", () => {
  const path = newPath();
  tamper(path, "CREATE TABLE theirs (thing)");
  const before = readFileSync(path);
  expect(() => open(path)).toThrow("it is not an Underway store");
  expect(readFileSync(path).equals(before)).toBe(true);
});

test("one server at a time has the store, and only its owner can read it", async () => {
  const path = newPath();
  const store = open(path);
  expect(() => open(path)).toThrow("another server has it open");
  expect(statSync(path).mode & 0o777).toBe(0o600);
  await store.close();
});

const SECRET = thing("a", { data: { a: "confidential".repeat(1000) } });
const openWith = (path, ...keys) => openSqliteStore(path, { clock: systemClock, log: silentLog, keys });
const putSecret = (store, key) => store.write({ collection: "secrets", key, expectedRevision: 0, object: SECRET });
const onDisk = (path) => readFileSync(path, "latin1") + readFileSync(`${path}-wal`, "latin1");

function tamper(path, sql) {
  const database = new DatabaseSync(path);
  database.exec(sql);
  database.close();
}

test("the Secrets of a store of format 1 get encrypted, and no trace of them or of deleted ones stays", async () => {
  const path = newPath();
  const old = open(path);
  const [, expectedRevision] = [await putSecret(old, "a"), await putSecret(old, "gone")];
  await old.write({ collection: "secrets", key: "gone", expectedRevision, object: undefined });
  const before = await contents(old);
  expect(onDisk(path)).toContain("confidential");
  await old.close();
  tamper(path, "PRAGMA user_version = 1");

  const store = openWith(path, generateStoreKey());
  onTestFinished(() => store.close());
  expect(await contents(store)).toEqual(before);
  await putSecret(store, "b");
  expect(onDisk(path)).not.toContain("confidential");
});

test("a new key replaces the old, and a missing key or a Secret that was moved is refused by name", async () => {
  const [path, oldKey, newKey] = [newPath(), generateStoreKey(), generateStoreKey()];
  const first = openWith(path, oldKey);
  await putSecret(first, "a");
  await first.close();
  await openWith(path, newKey, oldKey).close();
  for (const keys of [[oldKey], []])
    expect(() => openWith(path, ...keys)).toThrow(
      /secrets\/a is encrypted with the key \w+, which is missing; restore/,
    );
  const second = openWith(path, newKey);
  expect(await contents(second)).toMatchObject({ a: SECRET });
  await second.close();

  tamper(path, "UPDATE objects SET key = 'b'");
  const third = openWith(path, newKey);
  onTestFinished(() => third.close());
  await expect(contents(third)).rejects.toThrow("secrets/b cannot be decrypted");
});

test("the limit on an object's size does not keep it from being marked for deletion", async () => {
  const store = open(newPath());
  onTestFinished(() => store.close());
  const revision = await put(store, thing("a"));
  const marked = thing("a", { filler: "x".repeat(6 * 2 ** 20) });
  await expect(put(store, marked, revision)).rejects.toThrow("the limit is 6291456");
  expect(await put(store, marked, revision, recordOf(thing("a")))).toBe(revision + 1);
});
