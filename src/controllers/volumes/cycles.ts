// Pods that wait for each other over a volume. No time will end that, so the wait says so, and gives the way out.
import { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import {
  PersistentVolume,
  PersistentVolumeClaim,
  type Pod,
  ReplicationController,
} from "../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { controllerOf, type KubeObject } from "../../model/object.ts";
import { claimsOf } from "../../model/pod.ts";
import type { World } from "../../reconcile/world.ts";
import { attachmentsOf } from "./holders.ts";

const ROLLERS = [
  { set: ReplicaSet, workload: Deployment, strategy: "RollingUpdate", parameters: "rollingUpdate" },
  { set: ReplicationController, workload: DeploymentConfig, strategy: "Rolling", parameters: "rollingParams" },
] as const;

/** If one workload is rolling from `holder` to `pod`, the sentences that say so. */
export function rolloutCycle(pod: Pod, holder: Pod, world: World): string | undefined {
  const { namespace } = pod.metadata;
  const roller = ROLLERS.find(({ set }) => set.kind === controllerOf(pod)?.kind);
  if (!roller) return undefined;
  const [own, other] = [pod, holder].map((each) => {
    const owner = controllerOf(each);
    return owner?.kind === roller.set.kind
      ? world.get<KubeObject>(roller.set, { namespace, name: owner.name })
      : undefined;
  });
  const owner = own && controllerOf(own);
  if (!owner || !other || own === other || controllerOf(other)?.uid !== owner.uid) return undefined;
  const { name } = owner;
  const workload = world.get<Deployment | DeploymentConfig>(roller.workload, { namespace, name });
  if (workload?.spec.strategy?.type !== roller.strategy) return undefined;
  const change = JSON.stringify({ spec: { strategy: { type: "Recreate", [roller.parameters]: null } } });
  // A DeploymentConfig's rollout keeps the strategy with which it began.
  const again =
    roller.workload === DeploymentConfig
      ? `; oc -n ${namespace} rollout cancel dc/${name}; and then: oc -n ${namespace} rollout latest dc/${name}`
      : "";
  return (
    `The rolling update of ${workload.kind} ${name} keeps that pod until this one is ready, so each waits for the other. ` +
    `Run: kubectl -n ${namespace} patch ${workload.kind.toLowerCase()} ${name} -p '${change}'${again}`
  );
}

/** A volume that `holder` needs too, and cannot have because it is attached to the node of `pod`. */
export function crossedVolume(
  pod: Pod,
  holder: Pod,
  isExclusive: (volume: PersistentVolume) => boolean,
  world: World,
): PersistentVolume | undefined {
  const { namespace } = pod.metadata;
  return claimsOf(pod)
    .filter((name) => claimsOf(holder).includes(name))
    .flatMap((name) => world.get(PersistentVolumeClaim, { namespace, name })?.spec.volumeName ?? [])
    .flatMap((name) => world.get(PersistentVolume, { name }) ?? [])
    .filter(isExclusive)
    .find((volume) => attachmentsOf(volume, world).some(({ spec }) => spec.nodeName === pod.spec.nodeName));
}
