// On the directories of clusters that never ran. test/e2e/recovery.test.ts has one that does.
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { run } from "../../../test/support/commands.ts";
import { smallDisk } from "../../../test/support/disks.ts";
import { systemClock } from "../../model/clock.ts";
import { silentLog } from "../../model/log.ts";
import { packTar } from "../../node/images/archive.ts";
import { generateStoreKey } from "../../store/keyring.ts";
import { openSqliteStore } from "../../store/sqlite/store.ts";
import { contents, put, thing } from "../../store/store.suite.ts";
import { ClusterDir } from "../directory.ts";
import { writeRecord } from "../files.ts";
import { newSettings } from "../settings.ts";
import { writeBackupFile } from "./file.ts";
import { restoreBackup } from "./restore.ts";
import { takeBackup } from "./take.ts";

const VOLUME = "nodes/node-1/storage/local.underway.dev/data";
const wishes = { say() {}, signal: new AbortController().signal };
const keys = [generateStoreKey()];
const openStore = (dir) => openSqliteStore(dir.store, { clock: systemClock, log: silentLog, keys });

async function setUp(settings = {}) {
  const scratch = mkdtempSync(join(tmpdir(), "underway-backup-"));
  onTestFinished(() => rmSync(scratch, { recursive: true }));
  const [dir, target] = ["cluster", "new/cluster"].map((name) => new ClusterDir(join(scratch, name)));
  for (const path of [dirname(dir.store), join(dir.path, VOLUME)]) mkdirSync(path, { recursive: true });
  writeRecord(dir.settings, { ...newSettings(), ...settings });
  writeRecord(dir.credentials, { storeKeys: keys });
  const store = openStore(dir);
  await put(store, thing("kept"));
  await store.close();
  const file = join(scratch, "backup");
  return {
    scratch,
    dir,
    target,
    file,
    take: (more = {}, to = file) => takeBackup(dir, to, { ...wishes, ...more }),
    restore: (more = {}, into = target) => restoreBackup(into, file, { ...wishes, ...more }),
  };
}

test("a volume comes back with its owners, modes, times, links, attributes, names and holes", async () => {
  const { dir, target, file, take, restore } = await setUp();
  const inVolume = ({ path }, script) => run(["bash", "-ec", script], { cwd: join(path, VOLUME) });
  await inVolume(
    dir,
    `echo a >program; chown 1000680000:7 program; chmod 6750 program; ln program twin; ln -s /etc/passwd link
     setfattr -n user.note -v 0xff00 program
     setfattr -n security.capability -v 0x0100000200040000000000000000000000000000 program
     mkfifo pipe; mknod whiteout c 0 0; mkdir -m 2500 dir; echo b >$'dir/\\xff\\n-x'; chown 9:9 .; chmod 1777 .
     setfattr -n system.posix_acl_access -v 0sAgAAAAEABgD/////AgAEAAkAAAAEAAQA/////xAABAD/////IAAEAP////8= dir/*
     truncate -s 1G sparse; echo c >>sparse`,
  );
  await take();
  await restore();
  const LISTING = `find . -printf '%p %y %m %U:%G %n %T@ %l\\n' | sort; cat program dir/*; tail -c2 sparse
    find . -print0 | sort -z | xargs -0 getfattr -h -d -m - -e hex; stat -c '%s %b' sparse`;
  expect(await inVolume(target, LISTING)).toBe(await inVolume(dir, LISTING));
  expect(statSync(file)).toMatchObject({ mode: 0o100600, size: expect.toSatisfy((size) => size < 2 ** 20) });
});

test("a store that is open is saved with its log, and gives out no version twice after a restore", async () => {
  const { dir, target, take, restore } = await setUp();
  const store = openStore(dir);
  await put(store, thing("logged"));
  const saved = await contents(store);
  expect(await take()).toEqual({ objects: 2, volumes: 1 });
  const later = await put(store, thing("later"));
  await store.close();

  await restore();
  const restored = openStore(target);
  onTestFinished(() => restored.close());
  expect(await contents(restored)).toEqual(saved);
  expect(await put(restored, thing("other"))).toBeGreaterThan(later);
});

test("a backup that is cut short, changed, of a later format or none is refused, and nothing is made", async () => {
  const { target, file, take, restore } = await setUp();
  await take();
  const whole = readFileSync(file);
  const flipped = (at) => whole.map((byte, index) => (index === at ? byte ^ 1 : byte));
  for (const [bytes, fault] of [
    ...[20, 70, 1024, whole.length - 1].map((length) => [whole.subarray(0, length), "is damaged or cut short"]),
    ...[43, 5000, whole.length - 1].map((at) => [flipped(at), "is damaged or cut short"]),
    [Buffer.from('underway-backup {"version":2}\n'), "was written by a later release"],
    [Buffer.alloc(0), "is not a backup"],
  ]) {
    writeFileSync(file, bytes);
    await expect(restore()).rejects.toThrow(`${file} ${fault}`);
    expect(existsSync(dirname(target.path))).toBe(false);
  }
});

test("with a passphrase, the file shows no key, and a wrong one is told from damage", async () => {
  const { target, file, take, restore } = await setUp();
  const passphrase = "correct horse";
  await take({ passphrase });
  expect(readFileSync(file, "latin1")).not.toContain(keys[0]);
  await expect(restore()).rejects.toThrow("is encrypted; give its passphrase");
  await expect(restore({ passphrase: "wrong" })).rejects.toThrow("The passphrase is not that of");
  await restore({ passphrase });
  expect(readFileSync(target.credentials, "utf8")).toContain(keys[0]);
});

test("neither command replaces what is not its own", async () => {
  const { scratch, dir, target, take, restore } = await setUp();
  await take();
  await expect(restore({}, dir)).rejects.toThrow("holds a cluster; name a new directory");
  const thesis = join(target.path, "thesis.txt");
  mkdirSync(target.path, { recursive: true });
  writeFileSync(thesis, "years of work");
  await expect(restore()).rejects.toThrow("holds other files");
  for (const path of [thesis, scratch]) await expect(take({}, path)).rejects.toThrow("exists and is not a backup");
  await expect(take({}, join(dir.path, "backup"))).rejects.toThrow("would be deleted with the cluster");
  expect([readdirSync(target.path), readFileSync(thesis, "utf8")]).toEqual([["thesis.txt"], "years of work"]);
});

test("a damaged store or a full disk fails the command, and leaves the last backup as it was", async () => {
  const { dir, file, take, restore } = await setUp();
  const disk = await smallDisk("640k");
  const small = join(disk, "backup");
  await take({}, small);
  const before = readFileSync(small);
  writeFileSync(join(dir.path, VOLUME, "large"), Buffer.alloc(2 ** 20, 1));
  await expect(take({}, small)).rejects.toThrow(`${small} cannot be written: its disk is full`);
  await take({}, file);
  await expect(restore({}, new ClusterDir(join(disk, "cluster")))).rejects.toThrow(/cannot be unpacked[^]*large/);

  rmSync(join(dir.path, VOLUME, "large"));
  writeFileSync(dir.store, readFileSync(dir.store).fill(7, 8192));
  await expect(take({}, small)).rejects.toThrow(`No backup was made. The store ${dir.store}`);
  expect([readdirSync(disk), readFileSync(small).equals(before)]).toEqual([["backup"], true]);
});

test("no archive writes outside the directory", async () => {
  const { scratch, dir, file, restore } = await setUp();
  const outside = join(scratch, "outside");
  mkdirSync(outside);
  const settings = { name: "underway.json", content: readFileSync(dir.settings) };
  const link = (name, linkname) => ({ name, type: "symlink", linkname });
  const store = readFileSync(dir.store);
  for (const archives of [
    [[{ name: "../../../outside/file", content: "x" }]],
    [[{ name: join(outside, "file"), content: "x" }]],
    [[link("door", outside)], [{ name: "door/file", content: "x" }]],
    [[link("door", "../../../outside"), link("hall", "door"), { name: "hall/file", content: "x" }]],
    [[{ name: "store/cluster.db", type: "link", linkname: dir.store }]],
    [[link("store", dirname(dir.store))]],
    [[link("store/cluster.db", dir.store)]],
  ]) {
    await writeBackupFile(file, { takenAtMs: 0, owner: statSync(scratch) }, async (append) => {
      for (const entries of [[settings], ...archives]) await append([await packTar(entries)]);
    });
    await expect(restore()).rejects.toThrow(/The backup (cannot be unpacked|has no store)/);
    expect([readdirSync(outside), readFileSync(dir.store).equals(store)]).toEqual([[], true]);
  }
});

test("a server on etcd says how its objects are saved, and saves the rest when asked", async () => {
  const { target, take, restore } = await setUp({ etcd: { urls: ["https://192.0.2.1:2379"] } });
  await expect(take()).rejects.toThrow(/objects are in etcd, at https:\/\/192.0.2.1:2379.*etcdctl snapshot save/);
  expect(await take({ withoutStore: true })).toEqual({ volumes: 1 });
  await restore();
  expect(readdirSync(target.path)).toEqual(["credentials.json", "nodes", "underway.json"]);
});
