// The drivers' suite reads and writes files, so here its files, mounts and programs are those of a fake disk.
import { vi } from "vitest";
import { driverSuite } from "../../../src/storage/driver.suite.ts";
import { blockDriver, glusterDriver } from "../../../src/storage/drivers.ts";
import { Hang } from "./hang.ts";
import { StorageServer } from "./storage.ts";

const disk = await vi.hoisted(async () => new (await import("./disk.ts")).Disk());
const server = new StorageServer();

vi.mock("node:fs", () => {
  let count = 0;
  const mkdtempSync = (prefix) => (disk.writes.mkdirSync(prefix + ++count), prefix + count);
  return { ...disk.reads, ...disk.writes, mkdtempSync };
});
vi.mock("../../../src/linux/mount.ts", () => ({ mountsUnder: async (path) => disk.mountsUnder(path) }));
vi.mock("../../../src/linux/run.ts", () => ({
  async run(program, [argument], { input } = {}) {
    const path = argument.replace("of=", "");
    if (!server.sessions.has(disk.mountOf(path).session)) throw new Error(`${program}: Input/output error`);
    return program === "dd" ? disk.writes.writeFileSync(path, input) : disk.reads.readFileSync(path, "utf8");
  },
}));

const clock = { after: (_delayMs, callback) => (setImmediate(callback), () => {}) };
for (const driver of [blockDriver, glusterDriver]) {
  driverSuite({ ...driver, name: `that stands in for ${driver.name}` }, () => ({
    dir: "/",
    parameters: {},
    openController: async () => server.controller(driver, clock),
    openNode: async (name) => server.node(driver, clock, { name, disk, unmounts: new Hang() }),
  }));
}
