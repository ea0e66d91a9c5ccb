// Keeps what the router must know from the API.
import { Informer } from "../../client/informer.ts";
import { ConfigMap, Secret, Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { NetworkPolicy } from "../../model/generated/networking-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { addressIn, parseCidr } from "../../model/ip.ts";
import { keyOf, type KubeObject, type ObjectKey, type Resource } from "../../model/object.ts";
import { PodAddress } from "../../model/pod-address.ts";
import {
  byLentSecret,
  DEFAULT_CERTIFICATE,
  lentSecretsOf,
  ROUTER_SERVICE_CA,
  SERVICE_CA_KEY,
} from "../../model/routes.ts";
import { byNamespace, type Index } from "../../model/table.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { admitsRouter } from "../network/policy/router.ts";
import type { RouterFacts } from "./sites.ts";

/** How long the first connections wait for an agent that has just started to hear from the API. */
const LOADING_PATIENCE_MS = 5000;

const byAddress: Index<PodAddress> = ({ metadata, address }) => [`${metadata.namespace} ${address}`];

function followOne<T extends KubeObject>(
  resource: Resource<T>,
  { namespace, name }: ObjectKey,
  environment: NetworkEnvironment,
): Informer<T> {
  return new Informer(resource, environment, { namespace, fieldSelector: `metadata.name=${name}` });
}

export async function followFacts(environment: NetworkEnvironment): Promise<RouterFacts> {
  const { informers, clock, log, settings } = environment;
  const [routes, services, slices] = [informers.of(Route), informers.of(Service), informers.of(EndpointSlice)];
  const policies = informers.of(NetworkPolicy);
  const authority = followOne(ConfigMap, ROUTER_SERVICE_CA, environment);
  const certificate = followOne(Secret, DEFAULT_CERTIFICATE, environment);
  const lent = followLentSecrets(routes, environment);
  const gateway = addressIn(parseCidr(settings.podCidr), 1);

  let revision = 0;
  const changed = (): void => void revision++;
  for (const { table } of [services, slices, policies, authority]) table.subscribe(changed);
  let pods: Informer<PodAddress> | undefined;
  const podAt = (namespace: string, address: string): PodAddress | undefined => {
    if (!pods) (pods = informers.of(PodAddress)).table.subscribe(changed);
    return pods.table.lookup(byAddress, `${namespace} ${address}`)[0];
  };

  const known = (source?: Informer<KubeObject>): unknown => source?.known(LOADING_PATIENCE_MS);
  await Promise.all([routes, services, slices, policies, authority, certificate].map(known));
  // Or the first clients would be shown the default certificate.
  await Promise.all(routes.table.all().flatMap(lentSecretsOf).map(lent).map(known));
  return {
    clock,
    log,
    routes: routes.table,
    services: services.table,
    slices: slices.table,
    revision: () => revision,
    serviceCa: () => authority.table.all()[0]?.data?.[SERVICE_CA_KEY],
    secret: (key) => (key === DEFAULT_CERTIFICATE ? certificate : lent(key))?.table.all()[0],
    admitsRouter(namespace, { address, port }) {
      const own = policies.table.lookup(byNamespace, namespace);
      if (own.length === 0) return true;
      const pod = podAt(namespace, address);
      // An endpoint that is none of the namespace's pods is under none of its policies.
      return pod ? admitsRouter(own, pod, port, gateway) : pods?.isKnown === true;
    },
  };
}

/** Follows each Secret that a Route names as its certificate, for as long as one does. */
function followLentSecrets(
  routes: Informer<Route>,
  environment: NetworkEnvironment,
): (key: ObjectKey) => Informer<Secret> | undefined {
  const followed = new Map<string, { informer: Informer<Secret>; stop: AbortController }>();
  const update = (key: ObjectKey): void => {
    const known = followed.get(keyOf(key));
    if (routes.table.lookup(byLentSecret, keyOf(key)).length === 0) {
      known?.stop.abort();
      followed.delete(keyOf(key));
    } else if (!known) {
      const stop = new AbortController();
      const signal = AbortSignal.any([stop.signal, environment.signal]);
      followed.set(keyOf(key), { informer: followOne(Secret, key, { ...environment, signal }), stop });
    }
  };
  routes.table.all().flatMap(lentSecretsOf).forEach(update);
  routes.table.subscribe((_key, route, old) => [route ?? [], old ?? []].flat().flatMap(lentSecretsOf).forEach(update));
  return (key) => followed.get(keyOf(key))?.informer;
}
