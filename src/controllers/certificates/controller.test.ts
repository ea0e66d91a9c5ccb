import { expect, test } from "vitest";
import { timestamp } from "../../model/clock.ts";
import { worldOf } from "../../reconcile/snapshot.ts";
import { certificateCleaner } from "./controller.ts";

const HOUR = 3_600_000;
const condition = (type) => ({ type, status: "True", lastUpdateTime: timestamp(2 * HOUR) });

test.each([
  ["pending", {}, 24],
  ["approved but not signed", { conditions: [condition("Approved")] }, 24],
  ["issued", { conditions: [condition("Approved")], certificate: "eA==" }, 3],
  ["denied", { conditions: [condition("Denied")] }, 3],
])("a request that is %s is deleted when its time is up", (_state, status, hours) => {
  const csr = { metadata: { name: "a", creationTimestamp: timestamp(0) }, status };
  const decide = (nowMs) => certificateCleaner.decide(csr, worldOf([], nowMs));
  expect(decide(2 * HOUR)).toEqual({ revisitAtMs: hours * HOUR });
  expect(decide(hours * HOUR).actions).toMatchObject([{ type: "delete", options: { cause: { reason: "Expired" } } }]);
});
