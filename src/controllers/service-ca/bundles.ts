// Puts the service CA's certificate where it is asked for, and in every project.
import {
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from "../../model/generated/admissionregistration-v1.ts";
import { CustomResourceDefinition } from "../../model/generated/apiextensions-v1.ts";
import { APIService } from "../../model/generated/apiregistration-v1.ts";
import { ConfigMap, Namespace } from "../../model/generated/core-v1.ts";
import { clone, equal } from "../../model/json.ts";
import { isBeingDeleted, type KubeObject, type Resource } from "../../model/object.ts";
import { isProject } from "../../model/projects.ts";
import { ROUTER_NAMESPACE, SERVICE_CA_CONFIG_MAP, SERVICE_CA_KEY } from "../../model/routes.ts";
import { create, update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { authorityIn, NO_AUTHORITY } from "./authority.ts";
import { annotationOf } from "./serving-certificates.ts";

const CONDITION = "CABundleWaiting";

export const bundlePublisher: Controller<Namespace> = {
  name: "service-ca-cert-publisher",
  resource: Namespace,
  waitCondition: CONDITION,
  selects: (namespace) =>
    !isBeingDeleted(namespace) && (isProject(namespace) || namespace.metadata.name === ROUTER_NAMESPACE),

  decide(namespace, world) {
    const authority = authorityIn(world);
    if (!authority) return { wait: NO_AUTHORITY };
    const key = { namespace: namespace.metadata.name, name: SERVICE_CA_CONFIG_MAP };
    const data = { [SERVICE_CA_KEY]: authority.cert };
    const published = world.get(ConfigMap, key);
    if (published) return { actions: equal(published.data, data) ? [] : [update(ConfigMap, { ...published, data })] };
    return { actions: [create(ConfigMap, { metadata: key, data })] };
  },
};

/** `inject` changes a copy of the object. */
function injector<T extends KubeObject>(
  resource: Resource<T>,
  inject: (object: T, pem: string) => void,
): Controller<T> {
  return {
    name: `${resource.kind.toLowerCase()}-cabundle-injector`,
    resource,
    waitCondition: CONDITION,
    selects: (object) => annotationOf(object, "inject-cabundle")?.toLowerCase() === "true",

    decide(object, world) {
      const authority = authorityIn(world);
      if (!authority) return { wait: NO_AUTHORITY };
      const injected = clone(object);
      inject(injected, authority.cert);
      return equal(injected, object) ? {} : { actions: [update(resource, injected)] };
    },
  };
}

function trust(client: { caBundle?: string } | undefined, pem: string): void {
  if (client) client.caBundle = Buffer.from(pem).toString("base64");
}

function trustInWebhooks({ webhooks = [] }: MutatingWebhookConfiguration, pem: string): void {
  for (const { clientConfig } of webhooks) trust(clientConfig, pem);
}

export const bundleInjectors: readonly Controller<KubeObject>[] = [
  injector(ConfigMap, (map, pem) => void (map.data = { ...map.data, [SERVICE_CA_KEY]: pem })),
  injector(MutatingWebhookConfiguration, trustInWebhooks),
  injector(ValidatingWebhookConfiguration, trustInWebhooks),
  injector(APIService, ({ spec }, pem) => trust(spec, pem)),
  injector(CustomResourceDefinition, ({ spec }, pem) => trust(spec.conversion?.webhook?.clientConfig, pem)),
];
