import { LocalSubjectAccessReview } from "../../model/generated/authorization-v1.ts";
import { Namespace } from "../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { notFound, StatusError } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import type { AdmissionPlugin, AdmissionRequest } from "./admission.ts";
import { isAbout, refusal } from "./requests.ts";

const PERMANENT = ["default", "kube-public", "kube-system"];

/** Nothing is created in a namespace that is missing or being deleted, and the cluster's own namespaces stay. */
export const namespaceLifecycle: AdmissionPlugin = {
  name: "NamespaceLifecycle",
  mutate: check,
  // Again, since the namespace may have been deleted while a webhook was thinking.
  validate: check,
};

function check(request: AdmissionRequest, context: ApiContext): void {
  const { operation, resource, subresource, namespace: name } = request;
  if (operation === "DELETE" && isAbout(request, Namespace) && PERMANENT.includes(request.name))
    throw refusal(request, "this namespace may not be deleted");
  // An action on an object that exists, such as a token for a pod that is shutting down, adds nothing to the namespace.
  if (operation !== "CREATE" || subresource || !resource.namespaced || !name) return;
  if (isAbout(request, LocalSubjectAccessReview)) return;

  const namespace = context.table(Namespace).get(name);
  if (!namespace) throw notFound(Namespace, name);
  if (!isBeingDeleted(namespace)) return;
  const { status } = refusal(
    request,
    `unable to create new content in namespace ${name} because it is being terminated`,
  );
  const cause = {
    reason: "NamespaceTerminating",
    message: `namespace ${name} is being terminated`,
    field: "metadata.namespace",
  };
  throw new StatusError({ ...status, details: { ...status.details, causes: [cause] } });
}
