// What the built-in plugins ask of a request.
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

/** The 403 with which a plugin refuses a request. */
export function refusal({ resource, name, object }: AdmissionRequest, cause: string): StatusError {
  return forbidden(resource, name || object?.metadata?.generateName, cause);
}
