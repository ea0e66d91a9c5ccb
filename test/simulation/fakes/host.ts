// What stands in for each module that touches a host. The bundler puts these in their place: see ../bundle.ts.
import { basename, dirname, join } from "node:path";
import { sleep } from "../../../src/model/clock.ts";
import { Table } from "../../../src/model/table.ts";
import { blockDriver, glusterDriver } from "../../../src/storage/drivers.ts";
import { latency, running } from "../timeline.ts";
import { directory, Disk } from "./disk.ts";
import { openPodNetwork } from "./network.ts";

const machine = () => running().machine;
const nothing = () => {};

/** The process's death in the middle of a task, which unwinds what is left of that. */
export class Killed extends Error {}

function write(change: (disk: Disk) => unknown) {
  if (!running().survivesWrite()) throw new Killed();
  return change(machine().disk);
}

function watch(dir: string, _options, listener) {
  const [{ clock }, { listeners }] = [running(), machine().disk];
  const tell = (path) => dirname(path) === dir && clock.after(0, () => listener("rename", basename(path)));
  listeners.add(tell);
  const watcher = { on: () => watcher, close: () => listeners.delete(tell) };
  return watcher;
}

const { reads, writes } = new Disk();
const calls = [
  ...Object.keys(reads).map((name) => [name, (...args) => machine().disk.reads[name](...args)]),
  ...Object.keys(writes).map((name) => [name, (...args) => write((disk) => disk.writes[name](...args))]),
];
const later =
  (call) =>
  (...args) =>
    latency(1).then(() => call(...args));

async function run(program: string, args: string[], { timeoutMs = 60_000, signal = undefined } = {}) {
  await latency(5);
  if (program === "rm") write((disk) => disk.writes.rmSync(args.at(-1), { recursive: true, force: true }));
  else if (![process.execPath, "stat", "sync"].includes(program)) throw new Error(`${program} is not simulated`);
  const path = args.find((arg) => arg.startsWith("/"));
  if (!machine().hangsAt(path)) return "";
  const { clock } = running();
  for (let leftMs = timeoutMs; machine().hangsAt(path); leftMs -= 500) {
    signal?.throwIfAborted();
    if (leftMs <= 0) throw Object.assign(new Error(`${program} timed out`), { code: "ETIMEDOUT" });
    await sleep(clock, 500, signal);
  }
  return "";
}

async function plug() {
  await latency(20);
  if (machine().brokenSandboxes-- > 0) throw new Error("the sandbox's network namespace has gone");
}

function describeMachine() {
  const capacity = { cpu: "4", memory: "8Gi", "ephemeral-storage": "64Gi", pods: "110" };
  const names = { hostname: "localhost", hosts: "", resolvConf: "" };
  return { capacity, allocatable: capacity, info: { operatingSystem: "linux", architecture: "amd64" }, names };
}

class Gauge {
  pressures = new Table();
  reload = nothing;
  look = nothing;
}

const controllerOf = (driver) => (environment) => machine().storage.controller(driver, environment.clock);
const nodeOf = (driver) => (environment) => machine().storage.node(driver, environment.clock, machine());

export const standIns = {
  "node:fs": { ...Object.fromEntries(calls), watch },
  "node:fs/promises": Object.fromEntries(calls.map(([name, call]) => [name.replace("Sync", ""), later(call)])),
  "node:crypto": {
    randomUUID: () => running().timeline.random.uuid(),
    randomBytes: (length) => running().timeline.random.bytes(length),
    randomInt: (limit) => running().timeline.random.between(0, limit - 1),
  },
  "linux/cgroups.ts": { openCgroup: nothing },
  "linux/mount.ts": {
    mountTmpfs: later((path) => write((disk) => disk.mount(path, { root: directory() }))),
    mountsUnder: later((path) =>
      machine()
        .disk.mountsUnder(path)
        .map((target) => ({ target })),
    ),
    unmountAllUnder: later((path) => write((disk) => disk.mountsUnder(path).forEach((each) => disk.unmount(each)))),
    MountFlag: {},
  },
  "linux/run.ts": { run },
  "linux/sockets.ts": { dialFrom: nothing },
  "node/images/store.ts": { openImages: ({ clock }) => machine().images.open(clock) },
  "node/network/index.ts": {
    startNetwork: ({ settings }) => openPodNetwork(join(settings.dir, "addresses"), settings.podCidr, plug),
  },
  "node/pressure/gauge.ts": { Gauge },
  "node/pressure/index.ts": { watchPressure: nothing },
  "node/registration/machine.ts": { describeMachine },
  "node/runtime/runc.ts": { openRuntime: async ({ clock }) => machine().containers.open(clock) },
  "node/streams/server.ts": { serveStreams: async () => 10_250 },
  "node/usage/routes.ts": { usageRoutes: nothing },
  "storage/block/controller.ts": { openBlockController: (environment) => controllerOf(blockDriver)(environment) },
  "storage/block/node.ts": { blockNode: (environment) => nodeOf(blockDriver)(environment) },
  "storage/glusterfs/controller.ts": { glusterController: (environment) => controllerOf(glusterDriver)(environment) },
  "storage/glusterfs/node.ts": { glusterNode: (environment) => nodeOf(glusterDriver)(environment) },
};
