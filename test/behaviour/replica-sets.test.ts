import { expect } from "vitest";
import { pathOf } from "../../src/client/client.ts";
import { ReplicaSet } from "../../src/model/generated/apps-v1.ts";
import { Pod, ReplicationController, ResourceQuota, ServiceAccount } from "../../src/model/generated/core-v1.ts";
import { controllerOf } from "../../src/model/object.ts";
import { isPodReady } from "../../src/model/pod.ts";
import { behaviour } from "../support/behaviour.ts";
import { conditionOf, names, NOWHERE, template, untilEvent, untilPods, workload } from "../support/workloads.ts";

const pending = (app, spec) => template(app, {}, { ...NOWHERE, ...spec });
const SERVE_NAME = ["sh", "-c", "trap 'exit 0' TERM; hostname >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait"];

for (const [kind, rows] of [
  [ReplicaSet, { serve: [140], claim: [138], scale: [137], edit: [136, 139, 141], quota: [] }],
  [ReplicationController, { serve: [145], claim: [142, 144], scale: [143], edit: [147], quota: [146] }],
]) {
  const draft = (name, replicas, spec) =>
    workload(name, replicas, {
      template: pending(name),
      ...(kind === ReplicaSet ? {} : { selector: { app: name } }),
      ...spec,
    });

  behaviour(`each replica of a ${kind.kind} runs and serves`, rows.serve, async (t) => {
    const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };
    await t.create(kind, draft("web", 2, { template: template("web", { command: SERVE_NAME, readinessProbe }) }));
    const pods = await untilPods(t, "web", 2, isPodReady);
    for (const { metadata, status } of pods) {
      expect(await t.exec(pods[0], "wget", "-qO-", `http://${status.podIP}:8080/`)).toBe(`${metadata.name}\n`);
    }
    const { status } = await t.until(kind, "web", (it) => it.status.availableReplicas === 2);
    expect(status).toEqual({
      observedGeneration: 1,
      replicas: 2,
      fullyLabeledReplicas: 2,
      readyReplicas: 2,
      availableReplicas: 2,
    });
  });

  behaviour(
    `a ${kind.kind} adopts a pod that it selects, and replaces one that is relabelled`,
    rows.claim,
    async (t) => {
      await t.create(Pod, { metadata: { name: "stray", labels: { app: "web" } }, spec: pending("web").spec });
      const owner = await t.create(kind, draft("web", 1));
      await t.until(Pod, "stray", (pod) => controllerOf(pod)?.uid === owner.metadata.uid);

      await t.patch(Pod, "stray", { metadata: { labels: { app: "other" } } });
      await t.until(Pod, "stray", (pod) => !controllerOf(pod));
      const [replacement] = await untilPods(t, "web", 1);
      expect(controllerOf(replacement)).toMatchObject({ kind: kind.kind, name: "web", blockOwnerDeletion: true });
    },
  );

  behaviour(`a ${kind.kind} follows its scale, and gives up its cheapest pods first`, rows.scale, async (t) => {
    const owner = await t.create(kind, draft("web", 1));
    await t.until(kind, "web", ({ status }) => status.replicas === 1);
    const path = pathOf(kind, owner.metadata, "scale");
    const scale = await t.client.request({ method: "GET", path });
    expect(scale).toMatchObject({ spec: { replicas: 1 }, status: { replicas: 1, selector: "app=web" } });

    const { resourceVersion: _, ...metadata } = scale.metadata;
    await t.client.request({ method: "PUT", path, body: { ...scale, metadata, spec: { replicas: 3 } } });
    const [, dear] = await untilPods(t, "web", 3);
    await t.patch(Pod, dear, { metadata: { annotations: { "controller.kubernetes.io/pod-deletion-cost": "9" } } });
    await untilEvent(t, owner, "SuccessfulCreate");

    await t.patch(kind, "web", { spec: { replicas: 1 } }, { subresource: "scale" });
    expect(names(await untilPods(t, "web", 1))).toEqual([dear.metadata.name]);
  });

  behaviour(
    `a ${kind.kind} is replaced, patched, given a condition, listed and deleted with others`,
    rows.edit,
    async (t) => {
      await t.create(kind, draft("web", 1));
      await t.edit(kind, "web", ({ spec }) => (spec.replicas = 2));
      await untilPods(t, "web", 2);
      await t.patch(
        kind,
        "web",
        { metadata: { labels: { tier: t.namespace } }, spec: { replicas: 3 } },
        { type: "strategic" },
      );

      await t.until(kind, "web", (it) => it.status.replicas === 3 && it.status.observedGeneration === 3);
      const status = { subresource: "status" };
      await t.edit(kind, "web", (it) => (it.status.conditions = [{ type: "Updated", status: "True" }]), status);
      await t.patch(
        kind,
        "web",
        { status: { conditions: [{ type: "Patched", status: "True" }] } },
        { ...status, type: "strategic" },
      );
      await t.patch(kind, "web", { spec: { replicas: 4 } });
      const scaled = await t.until(kind, "web", (it) => it.status.replicas === 4 && it.status.observedGeneration === 4);
      expect(scaled.status.conditions.map(({ type }) => type)).toEqual(expect.arrayContaining(["Updated", "Patched"]));

      const labelSelector = `tier=${t.namespace}`;
      expect(names((await t.client.list(kind, { labelSelector })).items)).toEqual(["web"]);
      await t.client.deleteAll(kind, { namespace: t.namespace, labelSelector }, { propagationPolicy: "Background" });
      await t.untilGone(kind, "web");
      await untilPods(t, "web", 0);
    },
  );

  behaviour(`a ${kind.kind} reports a refusal by quota for as long as it lasts`, rows.quota, async (t) => {
    await t.create(ResourceQuota, { metadata: { name: "few" }, spec: { hard: { pods: "2" } } });
    await t.until(ResourceQuota, "few", ({ status }) => status?.used);
    const owner = await t.create(kind, draft("web", 3));
    const refused = await t.until(kind, "web", (it) => conditionOf(it, "ReplicaFailure"));
    expect(conditionOf(refused, "ReplicaFailure")).toMatchObject({
      reason: "FailedCreate",
      message: expect.stringContaining("exceeded quota: few"),
    });
    expect((await untilEvent(t, owner, "FailedCreate")).message).toMatch(/^Error creating: .*exceeded quota/);

    await t.patch(kind, "web", { spec: { replicas: 2 } });
    await t.until(kind, "web", (it) => it.status.replicas === 2 && !conditionOf(it, "ReplicaFailure"));
  });
}

behaviour("a ReplicaSet whose service account comes late gets its pods then", [], async (t) => {
  await t.create(ReplicaSet, workload("web", 2, { template: pending("web", { serviceAccountName: "late" }) }));
  await t.until(ReplicaSet, "web", (it) => conditionOf(it, "ReplicaFailure")?.message.includes('"late" not found'));
  await t.create(ServiceAccount, { metadata: { name: "late" } });
  await t.until(ReplicaSet, "web", (it) => it.status.replicas === 2 && !conditionOf(it, "ReplicaFailure"));
});
