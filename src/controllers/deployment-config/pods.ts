// The pods that a rollout runs to their end: those of hooks, and that of a custom strategy.
import { isRolloutPod } from "../../model/deployment-configs.ts";
import {
  type Container,
  type EnvVar,
  Pod,
  type PodSpec,
  type ReplicationController,
} from "../../model/generated/core-v1.ts";
import type { ExecNewPodHook } from "../../model/generated/openshift-apps-v1.ts";
import { type Draft, isBeingDeleted, referenceTo } from "../../model/object.ts";
import { remove } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import type { Rollout } from "./progress.ts";
import { DEPLOYMENT_NAME } from "./revisions.ts";

/** The account whose rights a custom strategy and a `tagImages` hook have. */
export const DEPLOYER = "deployer";

const ROLES = ["hook-pre", "hook-mid", "hook-post", "deploy"] as const;
type Role = (typeof ROLES)[number];

export function podsOf(revision: ReplicationController, world: World): Pod[] {
  const { namespace, name } = revision.metadata;
  const pods = ROLES.flatMap((role) => world.get(Pod, { namespace, name: `${name}-${role}` }) ?? []);
  return pods.filter((pod) => isRolloutPod(pod, revision));
}

export function removePods(
  pods: readonly Pod[],
  revision: ReplicationController,
  reason: string,
  message: string,
): Action[] {
  const cause = { reason, message, causedBy: referenceTo(revision) };
  return pods.filter((pod) => !isBeingDeleted(pod)).map((pod) => remove(Pod, pod, cause));
}

/** The revision owns it without controlling it, or it would be taken for one of the replicas. */
function draftPod({ revision, strategy }: Rollout, role: Role, spec: PodSpec): Draft<Pod> {
  const { apiVersion, kind, metadata } = revision;
  const { namespace, name, uid } = metadata;
  const labels = { "openshift.io/deployer-pod-for.name": name, "openshift.io/deployer-pod.type": role };
  return {
    metadata: {
      namespace,
      name: `${name}-${role}`,
      labels: { ...strategy.labels, ...labels },
      annotations: { ...strategy.annotations, [DEPLOYMENT_NAME]: name },
      ownerReferences: [{ apiVersion, kind, name, uid }],
    },
    spec,
  };
}

/** A later variable replaces an earlier one of its name. */
function environmentOf({ metadata }: ReplicationController, ...lists: (EnvVar[] | undefined)[]): EnvVar[] {
  const own = [
    { name: "OPENSHIFT_DEPLOYMENT_NAME", value: metadata.name },
    { name: "OPENSHIFT_DEPLOYMENT_NAMESPACE", value: metadata.namespace },
  ];
  return [...new Map([...lists, own].flatMap((list = []) => list.map((each) => [each.name, each] as const))).values()];
}

function placementOf({ nodeSelector, tolerations, imagePullSecrets }: PodSpec): Partial<PodSpec> {
  return { nodeSelector, tolerations, imagePullSecrets };
}

/** Undefined if the revision has no container of the name that the hook gives. */
export function hookPod(rollout: Rollout, role: Role, hook: ExecNewPodHook, retries: boolean): Draft<Pod> | undefined {
  const { revision } = rollout;
  const template = revision.spec.template?.spec;
  const base = template?.containers.find(({ name }) => name === hook.containerName);
  if (!template || !base) return undefined;
  const isWanted = ({ name }: { name: string }): boolean => !!hook.volumes?.includes(name);
  const { image, imagePullPolicy, workingDir, envFrom, resources, securityContext } = base;
  const container: Container = {
    name: "lifecycle",
    image,
    imagePullPolicy,
    command: hook.command,
    workingDir,
    env: environmentOf(revision, base.env, hook.env),
    envFrom,
    resources,
    securityContext,
    volumeMounts: base.volumeMounts?.filter(isWanted),
  };
  return draftPod(rollout, role, {
    ...placementOf(template),
    containers: [container],
    volumes: template.volumes?.filter(isWanted),
    serviceAccountName: template.serviceAccountName,
    automountServiceAccountToken: template.automountServiceAccountToken,
    securityContext: template.securityContext,
    restartPolicy: retries ? "OnFailure" : "Never",
    terminationGracePeriodSeconds: 10,
  });
}

export function customPod(rollout: Rollout): Draft<Pod> {
  const { revision, strategy } = rollout;
  const { image, command, environment } = strategy.customParams ?? {};
  const env = environmentOf(revision, environment);
  return draftPod(rollout, "deploy", {
    ...placementOf(revision.spec.template?.spec ?? { containers: [] }),
    containers: [{ name: "deployment", image, command, env, resources: strategy.resources }],
    serviceAccountName: DEPLOYER,
    restartPolicy: "Never",
    terminationGracePeriodSeconds: 10,
  });
}
