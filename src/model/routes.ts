// What the API, the controllers and the router agree on about Routes.
import { isConditionTrue } from "./conditions.ts";
import type { Route, RouteTargetReference } from "./generated/openshift-route-v1.ts";
import { keyOf, type ObjectKey } from "./object.ts";
import type { Index } from "./table.ts";

export const DEFAULT_APPS_DOMAIN = "apps.localhost";
export const ROUTER_NAME = "default";
export const ROUTER_NAMESPACE = "openshift-ingress";
/** The Secret with the certificate for hosts whose Route brings none. */
export const DEFAULT_CERTIFICATE = { namespace: ROUTER_NAMESPACE, name: "router-certs-default" };

export const INGRESS_CLASS = "openshift-default";
export const INGRESS_CLASS_ANNOTATION = "kubernetes.io/ingress.class";
export const INGRESS_CONTROLLER = "openshift.io/ingress-to-route";

/** The ConfigMap in each project that holds the service CA's certificate, and its key there. */
export const SERVICE_CA_CONFIG_MAP = "openshift-service-ca.crt";
export const SERVICE_CA_KEY = "service-ca.crt";
export const ROUTER_SERVICE_CA = { namespace: ROUTER_NAMESPACE, name: SERVICE_CA_CONFIG_MAP };

export function generatedHost({ metadata: { name, namespace } }: Route, appsDomain: string): string {
  return `${name.replaceAll(".", "-")}-${namespace}.${appsDomain}`;
}

export function canonicalHost(appsDomain: string): string {
  return `router-${ROUTER_NAME}.${appsDomain}`;
}

/** The host without its first label. */
export function domainOf(host: string): string {
  return host.slice(host.indexOf(".") + 1);
}

export function isWildcard({ spec }: Route): boolean {
  return spec.wildcardPolicy === "Subdomain";
}

export function admittedHost({ status }: Route): string | undefined {
  const entry = status?.ingress?.find(({ routerName }) => routerName === ROUTER_NAME);
  return isConditionTrue(entry?.conditions, "Admitted") ? entry?.host : undefined;
}

/** Orders claims to a host. Times are whole seconds, so within one the Route that already holds its host is the older. */
export function bySeniority(a: Route, b: Route): number {
  const rank = (route: Route): string =>
    `${route.metadata.creationTimestamp} ${admittedHost(route) ? 0 : 1} ${route.metadata.uid}`;
  return Number(rank(a) > rank(b)) - Number(rank(a) < rank(b));
}

export function targetsOf({ spec }: Route): RouteTargetReference[] {
  return [spec.to, ...(spec.alternateBackends ?? [])];
}

/** The Secret, if any, that holds the Route's certificate. */
export function lentSecretsOf({ metadata: { namespace }, spec }: Route): ObjectKey[] {
  const name = spec.tls?.externalCertificate?.name;
  return name ? [{ namespace, name }] : [];
}

export const byLentSecret: Index<Route> = (route) => lentSecretsOf(route).map(keyOf);
