import { expect, test } from "vitest";
import { emptyCapture } from "../../capture.ts";
import { answer } from "../../report.ts";

const NOW_MS = Date.parse("2026-03-01T12:00:00Z");
const ago = (seconds) => new Date(NOW_MS - seconds * 1000).toISOString();
const object = (kind, name, rest) => ({
  apiVersion: "v1",
  kind,
  metadata: { namespace: "shop", name, uid: name, creationTimestamp: ago(600) },
  ...rest,
});

const failedMount = (name, problem, seconds, count) =>
  object("Event", name, {
    involvedObject: { kind: "Pod", namespace: "shop", name: "web" },
    type: "Warning",
    message: `MountVolume.SetUp failed for volume "${name}" : ${problem}`,
    lastTimestamp: ago(seconds),
    count,
  });

test.each([
  [1, ["ConfigMapMissing"]],
  [5, ["ConfigMapMissing", "NodeCannotRead"]],
])("beside a missing ConfigMap, another whose read failed %i times leads to %j", (count, reasons) => {
  const volumes = ["absent", "present"].map((name) => ({ name, configMap: { name } }));
  const objects = [
    object("Pod", "web", { spec: { nodeName: "a", containers: [], volumes } }),
    object("ConfigMap", "present"),
    failedMount("present", "failed to sync configmap cache", 100, count),
    failedMount("absent", 'configmap "absent" not found', 10, 9),
  ];
  const { findings } = answer({ ...emptyCapture(NOW_MS), objects }, {});
  expect(findings.map(({ chain }) => chain.at(-1).reason)).toEqual(reasons);
});
