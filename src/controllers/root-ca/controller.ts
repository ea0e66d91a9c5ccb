import { ConfigMap, Namespace } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { create, update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";

const annotations = {
  "kubernetes.io/description": "The certificate authority by which pods recognize the API at kubernetes.default.svc.",
};

/** Keeps the cluster's certificate authority in every namespace, from where pods mount it beside their token. */
export function rootCaController(caCert: string): Controller<Namespace> {
  const data = { "ca.crt": caCert };
  return {
    name: "root-ca-cert-publisher",
    resource: Namespace,
    waitCondition: "RootCAWaiting",
    selects: (namespace) => !isBeingDeleted(namespace),

    decide(namespace, world) {
      const key = { namespace: namespace.metadata.name, name: "kube-root-ca.crt" };
      const published = world.get(ConfigMap, key);
      if (!published) return { actions: [create(ConfigMap, { metadata: { ...key, annotations }, data })] };
      return equal(published.data, data) ? {} : { actions: [update(ConfigMap, { ...published, data })] };
    },
  };
}
