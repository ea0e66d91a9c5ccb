// As `oc idle` does it: the Services are marked first, so that no request falls between.
import type { ReactNode } from "react";
import { timestamp } from "../../../model/clock.ts";
import { Deployment, ReplicaSet } from "../../../model/generated/apps-v1.ts";
import { ReplicationController, Service } from "../../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../../model/generated/openshift-apps-v1.ts";
import { IDLED_AT, type IdledTarget, UNIDLE_TARGETS } from "../../../model/idling.ts";
import { controllerOf, isKind, type KubeObject, type Resource } from "../../../model/object.ts";
import { client, nowMs } from "../api/transport.ts";
import { FormDialog } from "../parts/dialog.tsx";
import { toast } from "../shell/toasts.tsx";
import { selects, type Workload } from "../workloads.ts";
import { scale } from "./scale.tsx";

export const IDLING_KINDS: readonly Resource[] = [Deployment, DeploymentConfig, ReplicaSet, ReplicationController];

interface Target {
  readonly kind: Resource;
  readonly workload: Workload;
}

async function runningIn(namespace: string | undefined): Promise<Target[]> {
  const lists = IDLING_KINDS.map(async (kind) =>
    (await client.list(kind, { namespace })).items.map((workload): Target => ({ kind, workload })),
  );
  return (await Promise.all(lists)).flat().filter(({ workload }) => workload.spec?.replicas && !controllerOf(workload));
}

function markOf({ kind: { kind, group }, workload }: Target): IdledTarget {
  return { kind, group, name: workload.metadata.name, replicas: workload.spec?.replicas ?? 1 };
}

async function idle(object: KubeObject): Promise<void> {
  const { namespace, uid } = object.metadata;
  const [running, { items: services }] = await Promise.all([runningIn(namespace), client.list(Service, { namespace })]);
  const targets = running.filter(({ workload }) =>
    isKind(object, Service) ? selects(object, workload) : workload.metadata.uid === uid,
  );
  if (targets.length === 0) throw new Error("There is nothing to idle: no workload of its own has any replicas.");
  // Every Service of theirs, so that traffic to any wakes them.
  const marks = services
    .map((service) => ({ service, behind: targets.filter(({ workload }) => selects(service, workload)) }))
    .filter(({ behind }) => behind.length > 0);
  if (marks.length === 0) throw new Error("No Service selects its pods, so nothing could wake it.");
  for (const { service, behind } of marks) {
    const annotations = { [IDLED_AT]: timestamp(nowMs()), [UNIDLE_TARGETS]: JSON.stringify(behind.map(markOf)) };
    await client.patch(Service, service.metadata, { metadata: { annotations } });
  }
  for (const { kind, workload } of targets) await scale(kind, workload, 0);
  toast("success", `Idled ${object.metadata.name}`);
}

export function Idle({ object }: { object: KubeObject }): ReactNode {
  return (
    <FormDialog title={`Idle ${object.metadata.name}?`} verb="Idle" work={() => idle(object)}>
      <p>Its pods stop. The next request starts them again, and is held until one is ready.</p>
    </FormDialog>
  );
}
