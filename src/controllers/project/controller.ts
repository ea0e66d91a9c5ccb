import { Namespace, ServiceAccount } from "../../model/generated/core-v1.ts";
import { RoleBinding } from "../../model/generated/rbac-v1.ts";
import { type Draft, isBeingDeleted, type KubeObject, type Resource } from "../../model/object.ts";
import { isProject, projectDefaults } from "../../model/projects.ts";
import { create, together } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";

/** Keeps in every project the accounts and role bindings that builds, deployments and image pulls rely on. */
export const projectController: Controller<Namespace> = {
  name: "project-controller",
  resource: Namespace,
  waitCondition: "ProjectWaiting",
  selects: (namespace) => isProject(namespace) && !isBeingDeleted(namespace),

  decide({ metadata: { name: namespace } }, world) {
    const createMissing = <T extends KubeObject>(resource: Resource<T>, drafts: Draft<T>[]): Action[] =>
      drafts
        .filter(({ metadata: { name = "" } }) => !world.get(resource, { namespace, name }))
        .map((draft) => create(resource, draft));
    const { accounts, bindings } = projectDefaults(namespace);
    const actions = [...createMissing(ServiceAccount, accounts), ...createMissing(RoleBinding, bindings)];
    return actions.length > 0 ? { actions: [together(actions)] } : {};
  },
};
