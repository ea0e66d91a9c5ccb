import { expect, test } from "vitest";
import { decide, secondsAgo, storedNode } from "../../../test/support/decisions.ts";
import { nodeTaintController } from "./controller.ts";

test("taints follow a node's conditions, a NoExecute taint gets its time, and then nothing more changes", () => {
  const status = {
    conditions: [
      { type: "Ready", status: "True" },
      { type: "DiskPressure", status: "True" },
    ],
  };
  const users = [
    { key: "dedicated", effect: "NoSchedule" },
    { key: "maintenance", effect: "NoExecute" },
  ];
  const taints = [{ key: "node.kubernetes.io/not-ready", effect: "NoSchedule" }, ...users];

  const [{ patch }] = decide(nodeTaintController, storedNode("n", { spec: { taints }, status })).actions;
  expect(patch.spec.taints).toEqual([
    users[0],
    { ...users[1], timeAdded: secondsAgo(0) },
    { key: "node.kubernetes.io/disk-pressure", effect: "NoSchedule", timeAdded: secondsAgo(0) },
  ]);
  expect(decide(nodeTaintController, storedNode("n", { spec: patch.spec, status })).actions).toEqual([]);
});
