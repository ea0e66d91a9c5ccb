import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { Informer } from "../../client/informer.ts";
import { Pod, ServiceAccount } from "../../model/generated/core-v1.ts";
import { Roster } from "./roster.ts";

test("the node's copy of a pod counts as present until the API shows that the pod is gone", async () => {
  const { client, loopEnvironment, stop } = await startTestApi();
  const dir = mkdtempSync(join(tmpdir(), "roster-"));
  onTestFinished(() => (rmSync(dir, { recursive: true }), stop()));
  await client.create(ServiceAccount, { metadata: { namespace: "default", name: "default" } });
  const spec = { nodeName: "one", containers: [{ name: "a", image: "a" }] };
  const pod = await client.create(Pod, { metadata: { namespace: "default", name: "a" }, spec });

  const assigned = new Informer(Pod, loopEnvironment);
  const roster = new Roster(dir, assigned);
  roster.add({ pod, admittedAtMs: 0 });
  expect(roster.present.size).toBe(1);
  await assigned.loaded();
  expect(roster.present.size).toBe(1);

  await client.delete(Pod, pod.metadata, { gracePeriodSeconds: 0 });
  await assigned.until(() => assigned.table.size === 0);
  expect([roster.subjects.size, roster.present.size]).toEqual([1, 0]);
});
