// The Routes that an Ingress stands for: one for each path of each host.
import { createHash } from "node:crypto";
import { Secret, Service } from "../../model/generated/core-v1.ts";
import type { HTTPIngressPath, Ingress } from "../../model/generated/networking-v1.ts";
import type { Route, RouteSpec, TLSConfig } from "../../model/generated/openshift-route-v1.ts";
import { controlledBy, type Draft } from "../../model/object.ts";
import { materialIn } from "../../model/route-tls.ts";
import { domainOf } from "../../model/routes.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";

const TERMINATION = "route.openshift.io/termination";
const DESTINATION_CA = "route.openshift.io/destination-ca-certificate-secret";
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export type RouteDraft = Draft<Route> & { metadata: { name: string } };

/** For each path, its Route or why it has none. */
export function routesOf(ingress: Ingress, world: World): (RouteDraft | Wait)[] {
  const { rules = [] } = ingress.spec;
  if (rules.length === 0) return [unsupported("A default backend is not served: give the Ingress a rule with a host")];
  return rules.flatMap(({ host, http }) =>
    (http?.paths ?? []).map((path) =>
      host ? routeOf(ingress, host, path, world) : unsupported("A rule without a host is not served"),
    ),
  );
}

function unsupported(message: string): Wait {
  return { reason: "RuleNotServed", message, on: [] };
}

function routeOf(ingress: Ingress, host: string, rule: HTTPIngressPath, world: World): RouteDraft | Wait {
  const { namespace, name, labels, annotations: { [LAST_APPLIED]: _, ...annotations } = {} } = ingress.metadata;
  const { pathType, backend } = rule;
  if (pathType === "Exact") return unsupported(`The path ${rule.path} is not served: Routes have no Exact paths`);
  if (!backend.service) return unsupported("A backend that is not a Service is not served");

  const key = { namespace, name: backend.service.name };
  const { name: portName, number } = backend.service.port ?? {};
  const port = world
    .get(Service, key)
    ?.spec?.ports?.find((it) => (portName ? it.name === portName : it.port === number));
  if (!port) {
    const message = `Service ${key.name} does not exist, or has no port ${portName ?? number}`;
    return { reason: "ServiceMissing", message, on: [awaiting(Service, key)] };
  }
  const tls = tlsOf(ingress, host, world);
  if (tls && "reason" in tls) return tls;
  // As a prefix, `/shop/` takes `/shop` too.
  const path = pathType === "Prefix" ? rule.path?.replace(/(?<=.)\/$/, "") : rule.path;
  const isPassthrough = tls?.termination === "passthrough";
  if (isPassthrough && path && path !== "/") return unsupported(`The path ${path} is not served: passthrough has none`);

  const spec: RouteSpec = {
    host: host.replace(/^\*/, "wildcard"),
    ...(path && !isPassthrough && { path }),
    to: { kind: "Service", name: key.name, weight: 100 },
    // A port without a name is its Service's only one.
    ...(port.name && { port: { targetPort: port.name } }),
    ...(tls && { tls }),
    wildcardPolicy: host.startsWith("*") ? "Subdomain" : "None",
  };
  const suffix = createHash("sha256").update(`${host} ${path}`).digest("hex").slice(0, 8);
  const metadata = { namespace, name: `${name.slice(0, 240).replace(/\.$/, "")}-${suffix}`, labels, annotations };
  return { metadata: { ...metadata, ownerReferences: [controlledBy(ingress)] }, spec };
}

/** The Route names the Ingress's Secret, and so shows its key to nobody. */
function tlsOf({ metadata, spec }: Ingress, host: string, world: World): TLSConfig | Wait | undefined {
  const { namespace, annotations = {} } = metadata;
  const entry =
    spec.tls?.find(({ hosts }) => hosts?.includes(host) || hosts?.includes(`*.${domainOf(host)}`)) ??
    spec.tls?.find(({ hosts }) => !hosts?.length);
  const asked = ["edge", "passthrough", "reencrypt"].find((each) => each === annotations[TERMINATION]?.toLowerCase());
  if (!entry && !asked) return undefined;
  const tls: TLSConfig = { termination: asked ?? "edge", insecureEdgeTerminationPolicy: "Redirect" };
  if (entry?.secretName && asked !== "passthrough") tls.externalCertificate = { name: entry.secretName };

  const key = { namespace, name: annotations[DESTINATION_CA] ?? "" };
  if (asked !== "reencrypt" || !key.name) return tls;
  const { certificate } = materialIn(world.get(Secret, key));
  if (certificate) return { ...tls, destinationCACertificate: certificate };
  const message = `Secret ${key.name} does not exist, or has no tls.crt`;
  return { reason: "SecretMissing", message, on: [awaiting(Secret, key)] };
}
