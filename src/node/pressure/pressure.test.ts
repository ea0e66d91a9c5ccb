import { expect, test } from "vitest";
import { storedPod } from "../../../test/support/decisions.ts";
import { rejectionOf } from "../pods/admission.ts";
import { amountOf, defaultSettings, settingsFrom } from "./thresholds.ts";
import { evictionMessage, ranked } from "./victims.ts";

const MIB = 2 ** 20;
const defaults = defaultSettings("default");

function consumer(name, usedMib, memory, priority = 0) {
  const containers = [{ name: "main", resources: { requests: memory && { memory } } }];
  const used = usedMib * MIB;
  return { pod: storedPod(name, { spec: { containers, priority } }), used, containers: new Map([["main", used]]) };
}

test("pods over their requests go first, then those of lower priority, then the greater excess; critical ones never", () => {
  const order = [
    consumer("far-over", 300, "100Mi"),
    consumer("just-over", 900, "890Mi"),
    consumer("important-and-over", 999, undefined, 10),
    consumer("unimportant-within", 10, "100Mi", -5),
    consumer("nearly-at-request", 99, "100Mi"),
    consumer("well-within", 500, "1Gi"),
  ];
  const critical = consumer("critical", 5000, undefined, 2_000_000_000);
  expect(ranked([critical, ...order.toReversed()], "memory.available")).toEqual(order);
});

test("the message gives the threshold, and the containers that are over their requests", () => {
  const shortage = { signal: "memory.available", threshold: 100 * MIB, available: 90 * MIB };
  expect(evictionMessage(consumer("hog", 300, "100Mi"), shortage)).toBe(
    "The node was low on resource: memory. Threshold quantity: 100Mi, available: 90Mi. " +
      "Container main was using 300Mi, request is 100Mi, has larger consumption of memory. ",
  );
});

test("under memory pressure a pod needs a request or a toleration; under disk pressure it has to be critical", () => {
  const tolerant = storedPod("tolerant", { spec: { tolerations: [{ operator: "Exists" }] } });
  const pods = [
    consumer("bare", 0).pod,
    consumer("requesting", 0, "1Mi").pod,
    tolerant,
    consumer("critical", 0, undefined, 2e9).pod,
  ];
  const admitted = (...pressures) =>
    pods
      .filter((pod) => !rejectionOf(pod, { allocatable: { memory: "1Gi", pods: "9" }, pressures }, []))
      .map(({ metadata }) => metadata.name);
  expect(admitted("MemoryPressure")).toEqual(["requesting", "tolerant", "critical"]);
  expect(admitted("DiskPressure", "MemoryPressure")).toEqual(["critical"]);
});

test("by default a large disk is short only in its last gibibyte, and a small one in its last twentieth", () => {
  const threshold = defaults.thresholds["nodefs.available"];
  expect([amountOf(threshold, 2 ** 40), amountOf(threshold, 200 * MIB)]).toEqual([2 ** 30, 10 * MIB]);
});

test("settings replace only the thresholds that they name", () => {
  const evictionHard = { "nodefs.available": "10%", "nodefs.inodesFree": 5, "imagefs.available": "100%" };
  expect(settingsFrom({ version: 1, evictionHard, evictionPressureTransitionPeriod: "1m30s" }, defaults)).toEqual({
    thresholds: {
      "memory.available": { amount: 100 * MIB },
      "nodefs.available": { percent: 10 },
      "nodefs.inodesFree": { amount: 5 },
      "imagefs.available": { percent: 0 },
    },
    transitionMs: 90_000,
  });
});

test.each([
  [{ version: 2 }, "version must be 1"],
  [{ evictionSoft: {} }, "evictionSoft is no setting"],
  [{ evictionHard: { memory: "1Gi" } }, "memory is no signal"],
  [{ evictionHard: { "memory.available": "1GB" } }, 'unlike "1GB"'],
  [{ evictionHard: { "memory.available": "-1" } }, 'unlike "-1"'],
  [{ evictionHard: { "memory.available": "101%" } }, 'unlike "101%"'],
  [{ evictionPressureTransitionPeriod: 30 }, "a duration such as 30s"],
  [[], "a map of settings"],
])("%j is refused", (document, words) => {
  expect(() => settingsFrom(document, defaults)).toThrow(words);
});
