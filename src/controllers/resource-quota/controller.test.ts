import { expect, test } from "vitest";
import { timestamp } from "../../model/clock.ts";
import { worldOf } from "../../reconcile/snapshot.ts";
import { resourceQuotaController } from "./controller.ts";

const NOW = Date.UTC(2026, 0, 1);
const object = (kind, name, spec, metadata = {}, apiVersion = "v1") => ({
  apiVersion,
  kind,
  metadata: { namespace: "a", name, ...metadata },
  spec,
});
const decide = (hard, objects, nowMs = NOW, options) =>
  resourceQuotaController.decide(object("ResourceQuota", "q", { hard }), worldOf(objects, nowMs, options));

test("a pod that outstays its deletion stops counting, with no further change to it", () => {
  const spec = { containers: [{ name: "c", resources: { requests: { memory: "512Mi" } } }] };
  const deleted = { deletionTimestamp: timestamp(NOW), deletionGracePeriodSeconds: 30 };
  const pods = [
    object("Pod", "stuck", spec, deleted),
    object("Pod", "new", spec),
    object("Pod", "other", spec, { namespace: "b" }),
  ];
  const hard = { memory: "2Gi", "count/pods": "5" };
  const { status, revisitAtMs } = decide(hard, pods);
  expect(status.used).toEqual({ memory: "1Gi", "count/pods": "2" });
  expect(decide(hard, pods, revisitAtMs)).toEqual({ status: { hard, used: { memory: "512Mi", "count/pods": "2" } } });
});

test("claims count in all and by storage class", () => {
  const claim = (name, storageClassName) =>
    object("PersistentVolumeClaim", name, { storageClassName, resources: { requests: { storage: "1Gi" } } });
  const gold = "gold.storageclass.storage.k8s.io/requests.storage";
  const { status } = decide({ "requests.storage": "9Gi", [gold]: "9Gi" }, [claim("x", "gold"), claim("y", "tin")]);
  expect(status.used).toEqual({ "requests.storage": "2Gi", [gold]: "1Gi" });
});

test("a custom kind is counted once it is served", () => {
  const widgets = {
    group: "example.com",
    version: "v1",
    kind: "Widget",
    plural: "widgets",
    namespaced: true,
    verbs: ["list", "watch"],
  };
  const hard = { "count/widgets.example.com": "3" };
  const objects = [object("Widget", "w", {}, {}, "example.com/v1")];
  expect(decide(hard, objects).status.used).toBeUndefined();
  expect(decide(hard, objects, NOW, { kinds: [widgets] }).status.used).toEqual({ "count/widgets.example.com": "1" });
});
