import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { mountsUnder } from "../../linux/mount.ts";
import { run } from "../../linux/run.ts";
import { systemClock as clock } from "../../model/clock.ts";
import { driverSuite } from "../driver.suite.ts";
import { blockDriver } from "../drivers.ts";
import { Resident } from "../resident.ts";

const dir = mkdtempSync(join(tmpdir(), "block-driver-"));
const hostDir = join(dir, "host");
mkdirSync(hostDir);
const { signal } = new AbortController();
let server = new AbortController();
afterAll(() => {
  server.abort();
  rmSync(dir, { recursive: true });
});

/** Only the latest one keeps watch over the exports, as only one server runs at a time. */
function openController(address = "127.0.0.1") {
  server.abort();
  server = new AbortController();
  return blockDriver.openController({ dir: hostDir, address, clock, log: console, signal: server.signal });
}
const openNode = () => blockDriver.openNode({ clock });

driverSuite(blockDriver, () => ({ dir, parameters: {}, openController, openNode }));

async function staged(name) {
  const [controller, node] = [await openController(), await openNode()];
  const request = { name, capacityBytes: 32 * 2 ** 20, parameters: {} };
  const volume = { ...(await controller.create(request, signal)), mountOptions: [] };
  const path = join(dir, name, "mount");
  mkdirSync(path, { recursive: true });
  const staging = { volume, path, publishContext: await controller.publish(volume, "node-1", signal) };
  const exporter = new Resident(join(hostDir, name), "nbdkit", clock);
  onTestFinished(async () => {
    await exporter.end(signal);
    await node.unstage(staging, signal);
    const last = await openController();
    for (const nodeName of ["node-1", "node-2"]) await last.unpublish(volume, nodeName, signal);
  });
  return { controller, node, volume, staging, exporter, files: await node.stage(staging, signal) };
}

const writeSynced = (file, input) => run("dd", [`of=${file}`, "conv=fsync", "status=none"], { input });

test("a synced write passes every cache, and the size is a limit", async () => {
  const { files, staging } = await staged("durable");
  const [{ source }] = await mountsUnder(staging.path);
  const setting = (name) => readFileSync(`/sys/block/${basename(source)}/${name}`, "utf8").trim();
  expect(["loop/dio", "loop/autoclear", "queue/write_cache"].map(setting)).toEqual(["1", "1", "write back"]);
  const image = join(hostDir, "durable", "disk.img");
  expect(statSync(image).blocks * 512).toBeLessThan(8 * 2 ** 20);
  await writeSynced(join(files, "log"), "a line to look for");
  expect(readFileSync(image).includes("a line to look for")).toBe(true);
  await expect(writeSynced(join(files, "large"), Buffer.alloc(32 * 2 ** 20))).rejects.toThrow("No space left");
});

test("an export admits neither an earlier epoch, nor a wrong key, nor plain text, and serves one node", async () => {
  const { controller, node, volume, staging } = await staged("epochs");
  await expect(controller.publish(volume, "node-2", signal)).rejects.toThrow("still attached to node node-1");
  await expect(controller.delete(volume, signal)).rejects.toThrow("still attached to node node-1");
  await controller.unpublish(volume, "node-1", signal);
  const next = await (await openController()).publish(volume, "node-2", signal);
  expect(next.epoch).toBe("2");
  const { key, epoch } = staging.publishContext;
  for (const publishContext of [
    { ...next, key, epoch },
    { ...next, key },
  ]) {
    await expect(node.stage({ ...staging, publishContext }, signal)).rejects.toThrow("cannot connect to its export");
  }
  await expect(run("nbdinfo", [`nbd://${next.host}:${next.port}`])).rejects.toThrow("server replied with error");
  await node.stage({ ...staging, publishContext: next }, signal);
});

test("an export that crashes comes back, and staging again replaces the dead mount", async () => {
  const { node, staging, exporter, files } = await staged("crash");
  await writeSynced(join(files, "kept"), "data");
  const first = exporter.pid();
  process.kill(-first, "SIGKILL");
  await expect.poll(() => exporter.pid() ?? first).not.toBe(first);
  // nbdkit writes this file once it listens. The last one's is removed before the new one starts.
  await expect.poll(() => existsSync(join(hostDir, "crash", "nbdkit.pid"))).toBe(true);
  await node.stage(staging, signal);
  expect(readFileSync(join(files, "kept"), "utf8")).toBe("data");
  await writeSynced(join(files, "later"), "data");
});

test("unstaging from a frozen server ends, and frees the writer that hangs", async () => {
  const { node, staging, exporter, files } = await staged("frozen");
  writeFileSync(join(files, "unsynced"), "data");
  process.kill(-exporter.pid(), "SIGSTOP");
  const writer = writeSynced(join(files, "hung"), "data").catch((error) => error.code);
  await node.unstage(staging, signal);
  expect(await writer).toBe("EXIT");
  expect(await mountsUnder(staging.path)).toEqual([]);
});

test("a volume of another host is not taken to be fenced, and a handle names no other directory", async () => {
  const controller = await openController();
  const elsewhere = { handle: "absent", attributes: { host: "127.0.0.2" } };
  await expect(controller.unpublish(elsewhere, "node-1", signal)).rejects.toThrow("on storage host 127.0.0.2");
  await expect(controller.delete({ handle: "..", attributes: {} }, signal)).rejects.toThrow("plain name");
});
