// Two controllers that publish under one condition undo each other's writes, and each write wakes the other.
import { expect, onTestFinished, test, vi } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { KINDS } from "../client/informers.ts";
import { qualifiedName } from "../model/object.ts";
import { runController } from "../reconcile/loop.ts";
import { WAITING } from "../reconcile/wait.ts";
import { startControllers } from "./index.ts";
import { groupBy } from "./lists.ts";

vi.mock("../reconcile/loop.ts", () => ({ runController: vi.fn<() => void>() }));

test("controllers of one kind share a wait condition only if no object is selected by both", async () => {
  const { authority, loopEnvironment, stop } = await startTestApi();
  onTestFinished(stop);
  startControllers(loopEnvironment, { caCert: authority.cert, caKey: authority.key, fencers: { command: "true" } });
  await expect.poll(() => loopEnvironment.informers.kinds.get(KINDS), { timeout: 60_000 }).toBeDefined();

  const controllers = runController.mock.calls.map(([controller]) => controller);
  const byCondition = groupBy(
    controllers,
    ({ resource, waitCondition = WAITING }) => `${qualifiedName(resource)} ${waitCondition}`,
  );
  const shared = [...byCondition].filter(([, users]) => users.length > 1).map(([condition]) => condition);
  expect(shared).toEqual(["persistentvolumeclaims Waiting"]);
  const claim = { finalizers: ["kubernetes.io/pvc-protection"] };
  for (const metadata of [claim, { ...claim, deletionTimestamp: "2026-01-01T00:00:00Z" }]) {
    expect(byCondition.get(shared[0]).filter(({ selects }) => selects({ metadata }))).toHaveLength(1);
  }
  // Once a pod has a node, this condition is that node's.
  expect(byCondition.get("pods Waiting").map(({ name }) => name)).toEqual(["default-scheduler"]);
});
