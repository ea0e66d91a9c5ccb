import type { Field } from "../../../model/field.ts";
import type { TypedLocalObjectReference } from "../../../model/generated/core-v1.ts";
import {
  Ingress,
  IngressClass,
  type HTTPIngressPath,
  type IngressBackend,
  type IngressClassParametersReference,
  type IngressRule,
} from "../../../model/generated/networking-v1.ts";
import { dns1035Label, dnsLabel, dnsSubdomain, pathSegment, portName, portNumber } from "../../../model/names.ts";
import { INGRESS_CLASS, INGRESS_CLASS_ANNOTATION, INGRESS_CONTROLLER } from "../../../model/routes.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { abridged, NONE } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { ipAddress, ipFamilyOf, optional, required, type Rule } from "../rules.ts";

const notAnAddress: Rule<string> = (host) => (ipFamilyOf(host) ? ["must be a DNS name, not an IP address"] : []);
const hostPattern: Rule<string> = (host) => dnsSubdomain(host.replace(/^\*\./, "a."));

function validateReference({ apiGroup, kind, name }: TypedLocalObjectReference, at: Field): void {
  optional(at.child("apiGroup"), apiGroup, dnsSubdomain);
  required(at.child("kind"), kind, pathSegment);
  required(at.child("name"), name, pathSegment);
}

function validateBackend({ service, resource }: IngressBackend, at: Field): void {
  if (service && resource) return at.invalid("", "cannot set both resource and service backends");
  if (resource) return validateReference(resource, at.child("resource"));
  if (!service) return at.invalid("", "resource or service backend is required");
  const { name, number } = service.port ?? {};
  required(at.child("service", "name"), service.name, dns1035Label);
  if (name && number) at.invalid("", "cannot set both port name & port number");
  else if (name) at.child("service", "port", "name").check(name, portName);
  else if (number) at.child("service", "port", "number").check(number, portNumber);
  else at.required("port name or number is required");
}

function validatePath({ path = "", pathType, backend }: HTTPIngressPath, at: Field): void {
  if (pathType === undefined) return at.child("pathType").required("pathType must be specified");
  at.child("pathType").oneOf(pathType, ["Exact", "ImplementationSpecific", "Prefix"]);
  const field = at.child("path");
  const isLiteral = pathType === "Exact" || pathType === "Prefix";
  if ((isLiteral || (path && pathType === "ImplementationSpecific")) && !path.startsWith("/"))
    field.invalid(path, "must be an absolute path");
  if (isLiteral) {
    for (const part of ["//", "/./", "/../", "%2f", "%2F"])
      if (path.includes(part)) field.invalid(path, `must not contain '${part}'`);
    for (const end of ["/..", "/."]) if (path.endsWith(end)) field.invalid(path, `cannot end with '${end}'`);
  }
  validateBackend(backend, at.child("backend"));
}

function validateRule({ host, http }: IngressRule, at: Field): void {
  if (host) at.child("host").check(host, (name) => [...notAnAddress(name), ...hostPattern(name)]);
  if (!http) return;
  required(at.child("http", "paths"), http.paths ?? []);
  at.child("http", "paths").each(http.paths, validatePath);
}

function addressCell({ status }: Ingress): string {
  const addresses = (status?.loadBalancer?.ingress ?? []).flatMap(({ ip, hostname }) => ip || hostname || []);
  return [...new Set(addresses)].toSorted().join(",");
}

function warnings({ metadata, spec }: Ingress, old: Ingress | undefined): string[] {
  const annotated = metadata.annotations?.[INGRESS_CLASS_ANNOTATION];
  const deprecation = `annotation "${INGRESS_CLASS_ANNOTATION}" is deprecated, please use 'spec.ingressClassName' instead`;
  const paths = spec.rules?.flatMap(({ http }) => http?.paths ?? []);
  const unserved = {
    "spec.defaultBackend": spec.defaultBackend,
    "a rule without a host": spec.rules?.some(({ host }) => !host),
    "a path of the type Exact": paths?.some(({ pathType }) => pathType === "Exact"),
    "a resource backend": paths?.some(({ backend }) => backend.resource),
  };
  const isOurs = (annotated ?? spec.ingressClassName ?? INGRESS_CLASS) === INGRESS_CLASS;
  return [
    ...(!old && annotated !== undefined && spec.ingressClassName === undefined ? [deprecation] : []),
    ...Object.entries(unserved).flatMap(([what, isSet]) =>
      isOurs && isSet ? [`${what} has no effect on Underway's router`] : [],
    ),
  ];
}

export const ingressKind: Kind<Ingress> = {
  resource: Ingress,
  shortNames: ["ing"],

  validate({ metadata, spec }, root, old) {
    const at = root.child("spec");
    if (!spec.rules?.length && !spec.defaultBackend)
      at.invalid(spec.rules, "either `defaultBackend` or `rules` must be specified");
    if (spec.defaultBackend) validateBackend(spec.defaultBackend, at.child("defaultBackend"));
    at.child("rules").each(spec.rules, validateRule);
    at.child("tls").each(spec.tls, ({ hosts, secretName }, tls) => {
      tls.child("hosts").each(hosts, (host, field) => field.check(host, hostPattern));
      optional(tls.child("secretName"), secretName, dnsSubdomain);
    });
    optional(at.child("ingressClassName"), spec.ingressClassName, dnsSubdomain);
    const annotated = metadata.annotations?.[INGRESS_CLASS_ANNOTATION];
    if (!old && annotated !== undefined && annotated !== (spec.ingressClassName ?? annotated))
      root
        .child("annotations", INGRESS_CLASS_ANNOTATION)
        .invalid(annotated, "must match `ingressClassName` when both are specified");
  },
  warnings,
  generationOf: ({ spec }) => spec,

  columns: [
    { name: "Class", cell: ({ spec }) => spec.ingressClassName ?? NONE },
    {
      name: "Hosts",
      cell: ({ spec }) =>
        abridged(
          (spec.rules ?? []).flatMap(({ host }) => host || []),
          "*",
        ),
    },
    { name: "Address", cell: addressCell },
    { name: "Ports", cell: ({ spec }) => (spec.tls?.length ? "80, 443" : "80") },
    ageColumn,
  ],
  subresources: {
    status: statusSubresource<Ingress>(({ status }, at) =>
      at.child("status", "loadBalancer", "ingress").each(status?.loadBalancer?.ingress, ({ ip, hostname }, item) => {
        optional(item.child("ip"), ip, ipAddress);
        optional(item.child("hostname"), hostname, (name) => [...dnsSubdomain(name), ...notAnAddress(name)]);
      }),
    ),
  },
};

const controllerName: Rule<string> = (name) => {
  const [, domain, path = ""] = /^([^/]+)\/(.+)$/.exec(name) ?? [];
  if (!domain) return ['must be a domain-prefixed path (such as "acme.io/foo")'];
  return [...dnsSubdomain(domain), ...(/^[\w/.~%!$&'()*+,;=:-]+$/.test(path) ? [] : ["must end in a valid URL path"])];
};

function validateParameters(parameters: IngressClassParametersReference, at: Field): void {
  const { scope, namespace } = parameters;
  validateReference(parameters, at);
  at.child("scope").oneOf(scope, ["Cluster", "Namespace"]);
  if (scope === "Namespace" && namespace === undefined)
    at.child("namespace").required("`parameters.scope` is set to 'Namespace'");
  if (scope === "Namespace") optional(at.child("namespace"), namespace, dnsLabel);
  if (scope === "Cluster" && namespace !== undefined)
    at.child("namespace").forbidden("`parameters.scope` is set to 'Cluster'");
}

export const ingressClassKind: Kind<IngressClass> = {
  resource: IngressClass,
  seeds: () => [{ metadata: { name: INGRESS_CLASS }, spec: { controller: INGRESS_CONTROLLER } }],
  defaults({ spec: { parameters } }) {
    if (parameters) parameters.scope ??= "Cluster";
  },
  validate({ spec: { controller = "", parameters } }, root, old) {
    const at = root.child("spec");
    if (controller.length > 250) at.child("controller").tooLong(250);
    required(at.child("controller"), controller, controllerName);
    if (old) at.child("controller").immutable(controller, old.spec.controller);
    if (parameters) validateParameters(parameters, at.child("parameters"));
  },
  generationOf: ({ spec }) => spec,
  columns: [
    { name: "Controller", cell: ({ spec }) => spec.controller },
    {
      name: "Parameters",
      cell: ({ spec: { parameters: it } }) =>
        it ? `${it.kind}${it.apiGroup ? `.${it.apiGroup}` : ""}/${it.name}` : NONE,
    },
    ageColumn,
  ],
};
