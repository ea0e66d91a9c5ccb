// What the stories in the guest share.
import assert from "node:assert/strict";
import { readFileSync, watch } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { run } from "../support/commands.ts";
import { cgroupOf, read, ROOT, until } from "./cluster.ts";

export const MIB = 2 ** 20;
export const LIMIT_FILES = ["cpu.max", "cpu.weight", "memory.max", "memory.swap.max"];
export const limitsOf = (dir) => LIMIT_FILES.map((file) => read(dir, file));
export const sized = (cpu, memory) => ({ requests: { cpu, memory }, limits: { cpu, memory } });
export const systemctl = (...args) => run(["systemctl", ...args]);

export async function directoryOf({ containerID }) {
  const found = await run(["find", ROOT, "-name", containerID.split("://")[1]]);
  return found.trim();
}

/** Runs the steps of one story in order, and skips those after a failure. */
export function story(title, steps) {
  test(title, async (context) => {
    let failed = false;
    const step = (name, work) =>
      context.test(`${title}: ${name}`, { skip: failed }, async () => {
        failed = true;
        await work();
        failed = false;
      });
    await steps(step, context);
  });
}

export async function requireOomKill({ startPod, statusOf }) {
  await startPod("greedy", "dd if=/dev/zero of=/dev/null bs=64M count=1; echo spared", sized("200m", "32Mi"));
  const { reason, exitCode } = await until(async () => {
    const { terminated } = (await statusOf("greedy")).containerStatuses[0].state;
    assert.ok(terminated);
    return terminated;
  });
  assert.deepEqual([reason, exitCode], ["OOMKilled", 137]);
}

export async function requireLimitedBuild({ get, send }) {
  const api = "/apis/build.openshift.io/v1/namespaces/default";
  const dockerfile = `FROM scratch\nCOPY --chmod=755 busybox /\nRUN ["/busybox", "cat", "${ROOT}/memory.max"]`;
  const source = { binary: { asFile: "busybox" }, dockerfile };
  const spec = { source, strategy: { dockerStrategy: {} }, resources: { limits: { memory: "512Mi" } } };
  await send("POST", `${api}/buildconfigs`, { metadata: { name: "tool" }, spec });
  const busybox = readFileSync((await run(["sh", "-c", "command -v busybox"])).trim());
  await send("POST", `${api}/buildconfigs/tool/instantiatebinary`, busybox, "application/octet-stream");
  await until(async () => assert.ok((await get(`${api}/builds/tool-1`)).status.completionTimestamp));
  assert.match(await get(`${api}/builds/tool-1/log`), new RegExp(`^${512 * MIB}$`, "m"));
  assert.equal((await get(`${api}/builds/tool-1`)).status.phase, "Complete");
}

export async function requireFreeze(cluster) {
  const events = join(ROOT, dirname(cgroupOf(cluster.pidOf("server"))), "cgroup.events");
  let wasFrozen = false;
  const watcher = watch(events, () => (wasFrozen ||= /frozen 1/.test(read(events))));
  await cluster.underway("backup", `${cluster.dir}.backup`).finally(() => watcher.close());
  assert.ok(wasFrozen);
  assert.match(read(events), /frozen 0/);
}
