// What the built-in plugins ask of a request.
import { DaemonSet, Deployment, ReplicaSet, StatefulSet } from "../../model/generated/apps-v1.ts";
import { CronJob, Job } from "../../model/generated/batch-v1.ts";
import { PodTemplate, type PodTemplateSpec, ReplicationController } from "../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import type { KubeObject, Resource } from "../../model/object.ts";
import { forbidden, type StatusError } from "../../model/status.ts";
import type { AdmissionRequest } from "./admission.ts";

type RequestFor<T> = AdmissionRequest & { object: T; readonly oldObject?: T };

export function isAbout({ resource: asked }: AdmissionRequest, resource: Resource): boolean {
  return asked.plural === resource.plural && asked.group === resource.group;
}

/** Whether the request creates or updates an object of this kind, itself or through one of the subresources given. */
export function writes<T extends KubeObject>(
  request: AdmissionRequest,
  resource: Resource<T>,
  ...subresources: string[]
): request is RequestFor<T> {
  const { operation, subresource } = request;
  return (
    isAbout(request, resource) &&
    (operation === "CREATE" || operation === "UPDATE") &&
    (!subresource || subresources.includes(subresource))
  );
}

export function creates<T extends KubeObject>(
  request: AdmissionRequest,
  resource: Resource<T>,
): request is RequestFor<T> {
  return request.operation === "CREATE" && writes(request, resource);
}

const WORKLOADS: readonly Resource[] = [
  DaemonSet,
  Deployment,
  DeploymentConfig,
  Job,
  ReplicaSet,
  ReplicationController,
  StatefulSet,
];

/** If the request writes a kind that has a pod template: the template in `object`, its new or its old version. */
export function workloadTemplate(
  request: AdmissionRequest,
  object: KubeObject | undefined,
): PodTemplateSpec | undefined {
  const isFor = (resource: Resource): boolean => writes(request, resource);
  if (!object) return undefined;
  if (isFor(PodTemplate)) return (object as PodTemplate).template;
  if (isFor(CronJob)) return (object as CronJob).spec?.jobTemplate.spec?.template;
  return WORKLOADS.some(isFor) ? (object as Job).spec?.template : undefined;
}

/** The 403 with which a plugin refuses a request. */
export function refusal({ resource, name, object }: AdmissionRequest, cause: string): StatusError {
  return forbidden(resource, name || object?.metadata?.generateName, cause);
}
