// The controllers follow a trigger with their own rights, and tell what they find. So it may name another project's
// stream only if its author, or the project's pods, may pull from that.
import { imageTriggersOf } from "../../model/deployment-configs.ts";
import type { ObjectReference } from "../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { streamNameIn } from "../../model/image-streams.ts";
import { TEMPLATE_PATHS, triggersOf } from "../../model/image-triggers.ts";
import { isKind, type KubeObject, qualifiedName, type Resource } from "../../model/object.ts";
import { forbidden } from "../../model/status.ts";
import { serviceAccountUser } from "../auth/identities.ts";
import { layerAccess } from "../registry/access.ts";
import type { AdmissionPlugin } from "./admission.ts";

function sourcesOf(object: KubeObject | undefined, resource: Resource): ObjectReference[] {
  if (isKind(object, DeploymentConfig)) return imageTriggersOf(object).map(({ from }) => from);
  const path = TEMPLATE_PATHS[qualifiedName(resource)];
  return object && path ? triggersOf(object, path).triggers.map(({ from }) => from) : [];
}

const streamOf = ({ namespace, name }: ObjectReference): string => `${namespace}/${streamNameIn(name)}`;

export const imageTriggerAccess: AdmissionPlugin = {
  name: "ImageTriggerAccess",
  validate({ object, oldObject, resource, namespace, name, user }, { auth }) {
    const foreign = sourcesOf(object, resource).filter((from) => from.namespace && from.namespace !== namespace);
    for (const from of foreign) {
      if (sourcesOf(oldObject, resource).some((old) => streamOf(old) === streamOf(from))) continue;
      const access = layerAccess("get", { namespace: from.namespace, name: streamNameIn(from.name) });
      const askers = [user, serviceAccountUser({ namespace, name: "default" })];
      if (askers.some((asker) => auth.authorize(asker, access).allowed)) continue;
      const remedy = `oc policy add-role-to-group system:image-puller system:serviceaccounts:${namespace} -n ${from.namespace}`;
      throw forbidden(resource, name, `its trigger may not follow ${streamOf(from)}; to allow it, run: ${remedy}`);
    }
  },
};
