import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { cpuWeight, findCgroup, openCgroup } from "./cgroups.ts";

function freshCgroup() {
  const name = `underway-test-${randomUUID()}`;
  const dir = mkdtempSync(join(tmpdir(), "cgroups-"));
  const cgroup = openCgroup(name, dir).create();
  onTestFinished(async () => {
    await cgroup.remove();
    rmSync(dir, { recursive: true });
  });
  return { name, dir, cgroup };
}

test("a subtree is found again by its record, and removing it ends the processes below it", async () => {
  const { name, dir, cgroup } = freshCgroup();
  const child = spawn("sleep", ["60"]);
  const exited = once(child, "exit");
  await cgroup.child("a/b").create().add(child.pid!);
  expect(readFileSync(`/proc/${child.pid}/cgroup`, "utf8")).toContain(`/${name}/a/b`);
  expect(findCgroup(name, dir)?.processes()).toEqual([child.pid]);

  await findCgroup(name, dir)?.remove();
  expect(await exited).toEqual([null, "SIGKILL"]);
  expect(findCgroup(name, dir)).toBeUndefined();
});

test("shares become a weight that v2 takes, even those of a machine with 384 processors", () => {
  expect([2, 1024, 262_144, 384 * 1024].map(cpuWeight)).toEqual([1, 39, 10_000, 10_000]);
});

test("a process over the memory limit is killed, and the kill is counted", async () => {
  const { cgroup } = freshCgroup();
  cgroup.setLimits({ memoryBytes: 8 << 20, cpuMillis: 500, cpuShares: 512, pids: 10 });
  const child = spawn("sh", ["-c", "read go; exec dd if=/dev/zero of=/dev/null bs=64M count=1"]);
  await cgroup.add(child.pid!);
  child.stdin.end("\n");
  expect(await once(child, "exit")).toEqual([null, "SIGKILL"]);
  expect(cgroup.usage().oomKills).toBe(1);
  expect(cgroup.usage().cpuNanos).toBeGreaterThan(0);
});
