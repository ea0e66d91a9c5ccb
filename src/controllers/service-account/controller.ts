import { Namespace, ServiceAccount } from "../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { create } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";

/** Keeps in every namespace the account as which pods run unless they name another. */
export const serviceAccountController: Controller<Namespace> = {
  name: "service-account-controller",
  resource: Namespace,
  waitCondition: "ServiceAccountWaiting",
  selects: (namespace) => !isBeingDeleted(namespace),

  decide(namespace, world) {
    const metadata = { namespace: namespace.metadata.name, name: "default" };
    return world.get(ServiceAccount, metadata) ? {} : { actions: [create(ServiceAccount, { metadata })] };
  },
};
