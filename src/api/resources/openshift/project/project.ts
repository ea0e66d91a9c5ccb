// A Project is a Namespace as its members see it.
import type { Field } from "../../../../model/field.ts";
import { Namespace } from "../../../../model/generated/core-v1.ts";
import { Project } from "../../../../model/generated/openshift-project-v1.ts";
import { getOwn } from "../../../../model/json.ts";
import { dnsLabel } from "../../../../model/names.ts";
import { apiVersionOf, type KubeObject, type Resource } from "../../../../model/object.ts";
import { DESCRIPTION, DISPLAY_NAME, UID_RANGE } from "../../../../model/projects.ts";
import { SUCCESS } from "../../../../model/status.ts";
import { json } from "../../../exchange.ts";
import type { Kind } from "../../../kind.ts";
import { deleteOne } from "../../../pipeline/delete.ts";
import { namespaceKind } from "../../core/namespace.ts";
import { listVisible, watchVisible } from "./visible.ts";

function relabelled<T extends KubeObject>(object: KubeObject, resource: Resource<T>): T {
  return { ...object, kind: resource.kind, apiVersion: apiVersionOf(resource) } as T;
}

export function projectOf(namespace: KubeObject): Project {
  return relabelled(namespace, Project);
}

/** Labels and annotations decide what a project's pods may do, so its members may change only how it is described. */
function validateChange({ metadata }: Project, at: Field, { metadata: old }: Project): void {
  for (const map of ["labels", "annotations"] as const) {
    for (const key of Object.keys({ ...old[map], ...metadata[map] })) {
      const isDescription = map === "annotations" && (key === DISPLAY_NAME || key === DESCRIPTION);
      if (!isDescription && getOwn(metadata[map], key) !== getOwn(old[map], key))
        at.child("metadata", map)
          .index(key)
          .invalid(getOwn(metadata[map], key), "field is immutable, try updating the namespace");
    }
  }
}

export const projectKind: Kind<Project> = {
  resource: Project,
  verbs: namespaceKind.verbs,
  nameRule: dnsLabel,
  storedAs: {
    resource: Namespace,
    toStored: (project) => relabelled(project, Namespace),
    fromStored: (namespaces) => namespaces.map(projectOf),
  },

  prepare(project, old, call) {
    namespaceKind.prepare?.(project as Namespace, old as Namespace | undefined, call);
    if (old) project.status = old.status;
    else project.metadata.annotations = { [UID_RANGE]: "", ...project.metadata.annotations };
  },
  reserve: namespaceKind.reserve,
  async validate(project, at, old, call) {
    await namespaceKind.validate?.(project as Namespace, at, old as Namespace | undefined, call);
    if (old) validateChange(project, at, old);
  },
  deletion: namespaceKind.deletion,

  handlers: {
    list: listVisible,
    watch: watchVisible,
    // As the deletion of a Namespace, so that whatever guards those has its say.
    async delete(operation) {
      await deleteOne({ ...operation, kind: namespaceKind });
      return json(SUCCESS);
    },
  },
  columns: [
    { name: "Display Name", cell: ({ metadata }) => metadata.annotations?.[DISPLAY_NAME] ?? "" },
    { name: "Status", cell: ({ status }) => status?.phase ?? "" },
  ],
  fields: namespaceKind.fields,
};
