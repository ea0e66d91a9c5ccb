import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startPool } from "../../../test/support/gluster.ts";
import { processesWith } from "../../../test/support/host.ts";
import { until } from "../../../test/support/until.ts";
import { mountsUnder } from "../../linux/mount.ts";
import { run } from "../../linux/run.ts";
import { systemClock as clock } from "../../model/clock.ts";
import { driverSuite } from "../driver.suite.ts";
import { controllerDrivers, glusterDriver, nodeDrivers } from "../drivers.ts";

const MIB = 2 ** 20;
const { signal } = new AbortController();
const dir = mkdtempSync(join(tmpdir(), "gluster driver-"));
const openController = () => controllerDrivers({ dir: join(dir, "server"), clock }).open(glusterDriver.name);
const openNode = (nodeName) => nodeDrivers({ dir: join(dir, nodeName), clock }).open(glusterDriver.name);

let pool;
beforeAll(async () => {
  pool = await startPool();
  await pool.gluster("volume", "quota", "claims", "soft-timeout", "0");
  await pool.gluster("volume", "quota", "claims", "hard-timeout", "0");
  // The bricks come up, and begin to count for quotas, some time after the commands have returned.
  await until(() => create("pvc-first"));
});
afterAll(async () => {
  await pool?.stop();
  expect(processesWith("cmdline", dir)).toEqual([]);
  expect(await mountsUnder(dir)).toEqual([]);
  rmSync(dir, { recursive: true });
});

driverSuite(glusterDriver, () => ({ dir, parameters: pool.parameters, openController, openNode }));

async function create(name, parameters = {}) {
  const request = { name, capacityBytes: MIB, accessModes: [], parameters: { ...pool.parameters, ...parameters } };
  return { ...(await (await openController()).create(request, signal)), mountOptions: [] };
}

async function stage(volume) {
  const staging = { volume, path: join(mkdtempSync(join(dir, "staging-")), "mount"), publishContext: {} };
  mkdirSync(staging.path);
  const node = await openNode("node-1");
  onTestFinished(() => node.unstage(staging, signal));
  await node.stage(staging, signal);
  return { node, staging, path: staging.path };
}

const fill = (file, mebibytes) =>
  run("dd", ["if=/dev/zero", `of=${file}`, "bs=128k", `count=${8 * mebibytes}`, "oflag=sync"]);

test("a volume is on every server, is held to its size until it grows, and goes from every server", async () => {
  const volume = await create("pvc-limited");
  const { path } = await stage(volume);
  await expect(fill(join(path, "large"), 16)).rejects.toThrow("quota exceeded");
  await (await openController()).expand(volume, 32 * MIB, signal);
  await fill(join(path, "large"), 4);
  for (const { brick } of pool.servers) expect(readFileSync(join(brick, "pvc-limited/large")).length).toBe(4 * MIB);
  await (await openController()).delete(volume, signal);
  for (const { brick } of pool.servers) expect(existsSync(join(brick, "pvc-limited"))).toBe(false);
});

test("mount options take effect, and a client that was killed is replaced", async () => {
  const volume = { ...(await create("pvc-options")), mountOptions: ["noexec,nosuid", "acl", "entry-timeout=0"] };
  const { node, staging, path } = await stage(volume);
  expect(await run("findmnt", ["-no", "OPTIONS", path])).toMatch(/nosuid,nodev,noexec/);
  const [pid] = processesWith("cmdline", path);
  process.kill(pid, "SIGKILL");
  await expect.poll(() => existsSync(`/proc/${pid}`), { timeout: 60_000 }).toBe(false);
  await node.stage(staging, signal);
  await fill(join(path, "file"), 0);
  expect(await mountsUnder(path)).toHaveLength(1);
});

test("an existing volume can be mounted whole, and is never deleted", async () => {
  const volume = { ...(await create("pvc-seen")), handle: "claims" };
  expect(readdirSync((await stage(volume)).path)).toContain("pvc-seen");
  await expect((await openController()).delete(volume, signal)).rejects.toThrow("is left alone");
});

test("what the pool lacks is named, and is never taken for success", async () => {
  const volume = await create("pvc-kept");
  const controller = await openController();
  await expect(create("pvc-none", { volume: "absent" })).rejects.toThrow(/:\/absent: .*'volume file'/);
  await expect(controller.delete({ ...volume, handle: "absent/pvc-kept" }, signal)).rejects.toThrow("volume file");
  await expect(stage({ ...volume, handle: "claims/absent" })).rejects.toThrow('"/absent" is not found');
  const unserved = { ...volume, attributes: { servers: pool.clientAddress } };
  await expect(controller.delete(unserved, signal)).rejects.toThrow(pool.clientAddress);
  await expect(stage(unserved)).rejects.toThrow(pool.clientAddress);
});

describe("bad input", () => {
  test.each([
    ["servers", ""],
    ["servers", "--debug"],
    ["servers", "a;b"],
    ["volume", "claims/other"],
    ["volume", "$(true)"],
    ["quota", "yes"],
  ])("the parameter %s: %j is refused", async (key, value) => {
    await expect(create("pvc-bad", { [key]: value })).rejects.toThrow(`"${key}" must`);
  });

  test.each(["", "claims/", "claims/..", "claims/-rf", "claims/a b", "claims/a\n"])(
    "the handle %j is refused",
    async (handle) => {
      const volume = { handle, attributes: pool.parameters, mountOptions: [] };
      await expect((await openController()).delete(volume, signal)).rejects.toThrow("plain names");
      await expect(stage(volume)).rejects.toThrow("plain names");
    },
  );

  test("an unknown mount option is refused", async () => {
    const volume = { handle: "claims", attributes: pool.parameters, mountOptions: ["acl,log-file=x"] };
    await expect(stage(volume)).rejects.toThrow('no mount option "log-file=x"');
  });
});

test("a volume without quotas is used only by a class that asks for none", async () => {
  await pool.gluster("volume", "create", "plain", `${pool.servers[0].address}:/mnt/plain`);
  await pool.gluster("volume", "start", "plain");
  await expect
    .poll(() => create("pvc-plain", { volume: "plain" }).catch(String), { timeout: 60_000 })
    .toContain("quota plain enable");
  const { path } = await stage(await create("pvc-plain", { volume: "plain", quota: "false" }));
  await fill(join(path, "large"), 2);
});

test("volumes outlast one server of three; with the rest cut off, calls end and unstaging frees a writer", async () => {
  const [dead, ...rest] = pool.servers;
  await dead.stop();
  const volume = await create("pvc-degraded");
  const { node, staging, path } = await stage(volume);
  await fill(join(path, "kept"), 0.125);
  for (const { brick } of rest) expect(readFileSync(join(brick, "pvc-degraded/kept")).length).toBe(MIB / 8);

  const started = join(dirname(path), "started");
  const script = 'exec 3>"$1/file"; : >"$2"; while dd if=/dev/zero count=1 conv=fsync >&3 2>&-; do sleep 0.1; done';
  const writer = run("sh", ["-c", script, "sh", path, started], { timeoutMs: 170_000 });
  await expect.poll(() => existsSync(started), { timeout: 60_000 }).toBe(true);
  for (const server of rest) server.setReachable(false);
  await expect((await openController()).delete(volume, AbortSignal.timeout(500))).rejects.toThrow("did not answer");
  await expect(node.stage(staging, AbortSignal.timeout(500))).rejects.toThrow("did not answer");
  await node.unstage(staging, signal);
  expect(await mountsUnder(path)).toEqual([]);
  await writer;
});
