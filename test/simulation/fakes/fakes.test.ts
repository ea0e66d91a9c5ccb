// The fakes, held to the suites of the parts that they stand in for. The drivers' suite is in storage.test.ts.
import * as realFs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../../src/model/clock.ts";
import { imagesSuite } from "../../../src/node/images/images.suite.ts";
import { networkSuite } from "../../../src/node/network/network.suite.ts";
import { runtimeSuite } from "../../../src/node/runtime/runtime.suite.ts";
import { storeSuite } from "../../../src/store/store.suite.ts";
import { Random } from "../random.ts";
import { Disk } from "./disk.ts";
import { ImageShelf } from "./images.ts";
import { openPodNetwork } from "./network.ts";
import { Containers } from "./runtime.ts";
import { Backing, openMemoryStore } from "./store.ts";

function scratch() {
  const dir = realFs.mkdtempSync(join(tmpdir(), "underway-fakes-"));
  onTestFinished(() => realFs.rmSync(dir, { recursive: true }));
  return dir;
}

storeSuite("memory", () => {
  const backing = new Backing();
  return (clock) => openMemoryStore(backing, clock);
});

const random = new Random(1);
const containers = new Containers(systemClock, () => random.uuid());
let runtime = containers.open(systemClock);
runtimeSuite("the fake", {
  runtime: () => runtime,
  reopen: () => (runtime = containers.open(systemClock)),
  start: (podUid, script, origin) =>
    runtime.start(
      { origin: { podUid, name: "main", ...origin }, image: {}, process: { args: ["sh", "-c", script] } },
      new AbortController().signal,
    ),
});

imagesSuite("the fake", () => ({ images: new ImageShelf().open(systemClock), host: "registry.test" }));

networkSuite("the fake", async ({ podCidr }) => {
  const dir = scratch();
  const lab = {
    restart: async () => void (lab.network = await openPodNetwork(dir, podCidr)),
    pod: (uid) => lab.network.attach(uid, uid, []),
  };
  await lab.restart();
  return lab;
});

test("the fake disk answers and refuses as a real one does", () => {
  const calls = [
    (fs, path) => void fs.mkdirSync(path),
    (fs, path) => void fs.mkdirSync(path, { recursive: true }),
    (fs, path) => fs.writeFileSync(path, "new"),
    (fs, path) => fs.writeFileSync(path, "more", { flag: "a" }),
    (fs, path) => (fs.writeFileSync(`${path}.new`, "renamed"), fs.renameSync(`${path}.new`, path)),
    (fs, path) => fs.rmSync(path),
    (fs, path) => fs.rmSync(path, { recursive: true }),
    (fs, path) => fs.readFileSync(path, "utf8"),
    (fs, path) => fs.readdirSync(path),
    (fs, path) => fs.existsSync(path),
    (fs, path) => fs.statSync(path).isDirectory(),
  ];
  const outcomeOf = (call, fs, path) => {
    try {
      return call(fs, path);
    } catch {
      return "refused";
    }
  };
  const step = fc.tuple(fc.constantFrom(...calls), fc.constantFrom("a", "b", "a/x", "a/y", "a/x/z"));
  const agree = (steps) => {
    const [dir, { reads, writes }] = [scratch(), new Disk()];
    writes.mkdirSync(dir, { recursive: true });
    const on = (fs) => steps.map(([call, name]) => outcomeOf(call, fs, join(dir, name)));
    expect(on({ ...reads, ...writes })).toEqual(on(realFs));
  };
  fc.assert(fc.property(fc.array(step, { minLength: 20, maxLength: 40 }), agree), { seed: 1 });
});
