import { expect, test } from "vitest";
import { CLAIM_PROTECTION, VOLUME_PROTECTION } from "../../model/storage-protection.ts";
import { worldOf } from "../../reconcile/snapshot.ts";
import { claimProtection, volumeProtection } from "./controller.ts";

test("a deleted claim names the pod that keeps it, and then loses only its own finalizer", () => {
  const claim = {
    metadata: { namespace: "a", name: "web-data", finalizers: ["example.com/backup", CLAIM_PROTECTION] },
  };
  const volumes = [{ name: "data", ephemeral: {} }];
  const decide = (nodeName) =>
    claimProtection.decide(
      claim,
      worldOf(
        [{ apiVersion: "v1", kind: "Pod", metadata: { namespace: "a", name: "web" }, spec: { nodeName, volumes } }],
        0,
      ),
    );
  expect(decide("node-1").wait).toMatchObject({ message: expect.stringContaining("Pod a/web"), on: [{ name: "web" }] });
  expect(decide(undefined).actions[0].object.metadata.finalizers).toEqual(["example.com/backup"]);
});

test("a deleted volume stays while it is bound", () => {
  const volume = {
    metadata: { name: "v", finalizers: [VOLUME_PROTECTION] },
    spec: { claimRef: { namespace: "a", name: "c" } },
  };
  const decide = (phase) => volumeProtection.decide({ ...volume, status: { phase } }, worldOf([], 0));
  expect(decide("Bound").wait.message).toContain("PersistentVolumeClaim a/c");
  expect(decide("Released").actions[0].object.metadata.finalizers).toEqual([]);
});
