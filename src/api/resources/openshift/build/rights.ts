// A build's pod is made by the controller, with its rights. So what a build may ask for is checked when it is asked for.
import type { CommonSpec } from "../../../../model/build-configs.ts";
import type { ObjectReference } from "../../../../model/generated/core-v1.ts";
import { Build } from "../../../../model/generated/openshift-build-v1.ts";
import { streamNameIn } from "../../../../model/image-streams.ts";
import { forbidden } from "../../../../model/status.ts";
import { serviceAccountUser } from "../../../auth/identities.ts";
import type { Call } from "../../../kind.ts";
import { layerAccess } from "../../../registry/access.ts";

export const BUILDER_ACCOUNT = "builder";

/** Each strategy that runs is a subresource of builds, which no request names. */
export function requireStrategy({ strategy }: CommonSpec, { context, request, namespace, name }: Call): void {
  const subresource = strategy.dockerStrategy ? "docker" : strategy.sourceStrategy && "source";
  if (!subresource) return;
  const access = { verb: "create", group: Build.group, version: "v1", resource: "builds", subresource, namespace };
  if (!context.auth.authorize(request.user, access).allowed)
    throw forbidden(Build, name, `build strategy ${strategy.type} is not allowed`);
}

/** Whoever may create pods can already act as any of the namespace's accounts. Others get the builder's. */
export function requireAccount({ serviceAccount = BUILDER_ACCOUNT }: CommonSpec, call: Call): void {
  const { context, request, namespace, name } = call;
  if (serviceAccount === BUILDER_ACCOUNT) return;
  const access = { verb: "create", group: "", version: "v1", resource: "pods", namespace };
  if (!context.auth.authorize(request.user, access).allowed)
    throw forbidden(Build, name, `only a user who may create pods may build as the service account ${serviceAccount}`);
}

/** A stream in another namespace is looked into only for an account that may pull from it. */
export function requirePull(from: ObjectReference, { serviceAccount = BUILDER_ACCOUNT }: CommonSpec, call: Call): void {
  if (from.kind === "DockerImage" || !from.namespace || from.namespace === call.namespace) return;
  const user = serviceAccountUser({ namespace: call.namespace, name: serviceAccount });
  const stream = { namespace: from.namespace, name: streamNameIn(from.name) };
  if (call.context.auth.authorize(user, layerAccess("get", stream)).allowed) return;
  const remedy = `oc policy add-role-to-user system:image-puller ${user.name} -n ${from.namespace}`;
  throw forbidden(
    Build,
    call.name,
    `${user.name} may not pull ${from.namespace}/${from.name}; to allow it, run: ${remedy}`,
  );
}
