import { expect } from "vitest";
import { DaemonSet, StatefulSet } from "../../src/model/generated/apps-v1.ts";
import { Job } from "../../src/model/generated/batch-v1.ts";
import { ResourceQuota } from "../../src/model/generated/core-v1.ts";
import { behaviour } from "../support/behaviour.ts";
import { conditionOf, reservedSpec, reserveNode, untilEvent, workload } from "../support/workloads.ts";

for (const [kind, spec, pod] of [
  [StatefulSet, { replicas: 1 }],
  [DaemonSet],
  [Job, { manualSelector: true }, { restartPolicy: "Never" }],
]) {
  behaviour(
    `a ${kind.kind} names the quota that refuses its pod, and then what the pod waits for`,
    [],
    async (t) => {
      await reserveNode(t);
      await t.create(ResourceQuota, { metadata: { name: "none" }, spec: { hard: { pods: "0" } } });
      const template = {
        metadata: { labels: { app: "w" } },
        spec: reservedSpec(t, { resources: { requests: { cpu: "64" } } }, pod),
      };
      const created = await t.create(kind, workload("w", undefined, { template, ...spec }));
      const untilWait = async (pattern) =>
        conditionOf(await t.until(kind, "w", (it) => pattern.test(conditionOf(it, "Waiting")?.message)), "Waiting");

      expect((await untilWait(/exceeded quota: none/)).reason).toBe("QuotaExceeded");
      await t.remove(ResourceQuota, "none");
      expect((await untilEvent(t, created, "FailedCreate")).message).toMatch(/^Error creating: exceeded quota/);
      expect((await untilWait(/^Pod w-.*Insufficient cpu/)).reason).toBe("Unschedulable");
    },
    { underwayOnly: "upstream does not explain the wait" },
  );
}
