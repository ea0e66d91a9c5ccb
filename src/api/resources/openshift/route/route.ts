import { findCondition } from "../../../../model/conditions.ts";
import type { Field } from "../../../../model/field.ts";
import { Secret } from "../../../../model/generated/core-v1.ts";
import { Route } from "../../../../model/generated/openshift-route-v1.ts";
import type { Resource } from "../../../../model/object.ts";
import { optionsOf } from "../../../../model/route-options.ts";
import { tlsProblems } from "../../../../model/route-tls.ts";
import { admittedHost, generatedHost, targetsOf } from "../../../../model/routes.ts";
import { type Call, type Kind, statusSubresource } from "../../../kind.ts";
import { validateRouteSpec } from "./validation.ts";

const HOST_GENERATED = "openshift.io/host.generated";
const TLS_MATERIAL = ["certificate", "key", "caCertificate", "destinationCACertificate"] as const;

/** Choosing a host or a certificate takes a right of its own, and lending the router a Secret the right to read it. */
function checkRights(route: Route, at: Field, old: Route | undefined, { context, request, namespace }: Call): void {
  const may = (verb: string, { group, version, plural }: Resource, part: object): boolean =>
    context.auth.authorize(request.user, { verb, group, version, resource: plural, namespace, ...part }).allowed;
  const mayCustomize = (verb: string): boolean => may(verb, Route, { subresource: "custom-host" });
  const { host, subdomain, tls } = route.spec;

  if (!old && host && host !== generatedHost(route, context.settings.appsDomain) && !mayCustomize("create"))
    at.child("host").forbidden("you do not have permission to set the host field of the route");
  if (old && (host !== old.spec.host || subdomain !== old.spec.subdomain) && !mayCustomize("update")) {
    const field = host === old.spec.host ? "subdomain" : "host";
    at.child(field).invalid(route.spec[field], "field is immutable without the right to update routes/custom-host");
  }
  const secret = tls?.externalCertificate?.name;
  const isNewSecret = secret && secret !== old?.spec.tls?.externalCertificate?.name;
  const isNewMaterial = TLS_MATERIAL.some((field) => tls?.[field] && tls[field] !== old?.spec.tls?.[field]);
  if ((isNewSecret || isNewMaterial) && !mayCustomize("create"))
    at.child("tls").forbidden("you do not have permission to set certificate fields on the route");
  if (isNewSecret && !may("get", Secret, { name: secret }))
    at.child("tls", "externalCertificate").forbidden(`you do not have permission to read the Secret ${secret}`);
}

function hostCell(route: Route): string {
  const refusal = findCondition(route.status?.ingress?.[0]?.conditions, "Admitted");
  return admittedHost(route) ?? refusal?.reason ?? route.spec.host ?? "";
}

function servicesCell(route: Route): string {
  const targets = targetsOf(route);
  const total = targets.reduce((sum, { weight = 0 }) => sum + weight, 0);
  if (targets.length === 1 && total > 0) return route.spec.to.name;
  return targets.map(({ name, weight = 0 }) => `${name}(${Math.floor((100 * weight) / (total || 1))}%)`).join(",");
}

export const routeKind: Kind<Route> = {
  resource: Route,
  categories: ["all"],

  defaults(route) {
    const spec = (route.spec ??= { to: { kind: "", name: "" } });
    spec.to ??= { kind: "", name: "" };
    spec.wildcardPolicy ||= "None";
    for (const target of targetsOf(route)) {
      target.kind ||= "Service";
      target.weight ??= 100;
    }
    const { tls } = spec;
    if (!tls) return;
    if (!tls.termination && !tls.destinationCACertificate) tls.termination = "edge";
    tls.termination = tls.termination?.toLowerCase();
  },
  prepare(route, old, { context }) {
    const { spec, metadata } = route;
    if (spec.host) return;
    // A manifest that names no host can be applied again.
    if (old?.spec.host && spec.subdomain === old.spec.subdomain) spec.host = old.spec.host;
    if (spec.host || spec.subdomain || spec.wildcardPolicy === "Subdomain" || !metadata.name) return;
    spec.host = generatedHost(route, context.settings.appsDomain);
    metadata.annotations = { ...metadata.annotations, [HOST_GENERATED]: "true" };
  },
  validate(route, root, old, call) {
    const at = root.child("spec");
    validateRouteSpec(route.spec, at);
    if (old) at.child("wildcardPolicy").immutable(route.spec.wildcardPolicy, old.spec.wildcardPolicy);
    checkRights(route, at, old, call);
  },
  warnings: (route) => [
    ...(route.spec.host && route.spec.subdomain ? ["spec.host is set, so spec.subdomain has no effect"] : []),
    ...tlsProblems(route.spec.tls).map((problem) => `${problem}; the Route will not be admitted`),
    ...optionsOf(route).warnings,
  ],
  generationOf: ({ spec }) => spec,

  columns: [
    { name: "Host/Port", cell: hostCell },
    { name: "Path", cell: ({ spec }) => spec.path ?? "" },
    { name: "Services", cell: servicesCell },
    { name: "Port", cell: ({ spec }) => String(spec.port?.targetPort ?? "<all>") },
    {
      name: "Termination",
      cell: ({ spec: { tls } }) => [tls?.termination, tls?.insecureEdgeTerminationPolicy].filter(Boolean).join("/"),
    },
    { name: "Wildcard", cell: ({ spec }) => spec.wildcardPolicy },
  ],
  fields: {
    "spec.host": ({ spec }) => spec.host,
    "spec.path": ({ spec }) => spec.path,
    "spec.to.name": ({ spec }) => spec.to.name,
  },
  subresources: { status: statusSubresource<Route>() },
};
