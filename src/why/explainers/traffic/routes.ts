import { findCondition } from "../../../model/conditions.ts";
import { Service } from "../../../model/generated/core-v1.ts";
import { Ingress } from "../../../model/generated/networking-v1.ts";
import { Route } from "../../../model/generated/openshift-route-v1.ts";
import { type KubeObject, referenceTo } from "../../../model/object.ts";
import { targetsOf } from "../../../model/routes.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Cause, Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, settling, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainBackend } from "./services.ts";

const ADMITTING_MS = 30_000;

export const routeExplainer: Explainer<Route> = {
  kind: Route,
  explain(route, inquiry) {
    const names = targetsOf(route).flatMap(({ name, weight }) => (weight === 0 ? [] : name));
    return (
      explainAdmission(route, inquiry) ??
      explainBackends(route, "spec.to.name", names, inquiry) ??
      explainPort(route, inquiry)
    );
  },
};

export const ingressExplainer: Explainer<Ingress> = {
  kind: Ingress,
  explain(ingress, inquiry) {
    const { defaultBackend, rules = [] } = ingress.spec;
    const backends = [defaultBackend, ...rules.flatMap(({ http }) => http?.paths.map(({ backend }) => backend) ?? [])];
    // Some controllers take the port name `use-annotation` for an action of their own, with no Service.
    const names = backends.flatMap((backend) =>
      backend?.service?.port?.name === "use-annotation" ? [] : (backend?.service?.name ?? []),
    );
    return explainBackends(ingress, "spec.rules[*].http.paths[*].backend.service.name", [...new Set(names)], inquiry);
  },
};

function explainBackends(
  front: KubeObject,
  path: string,
  names: readonly string[],
  inquiry: Inquiry,
): Trouble | undefined {
  const because = names.flatMap((name) => explainBackend({ namespace: front.metadata.namespace, name }, inquiry) ?? []);
  if (because.length === 0) return undefined;
  return {
    about: referenceTo(front),
    reason: "NoBackend",
    says: "has nothing to answer its requests",
    evidence: [citeField(front, path, because.map(({ about }) => about.name).join(", "))],
    because,
    isPast: because.every(({ reason }) => reason === "ScaledToZero" || reason === "NotCaptured"),
  };
}

function explainAdmission(route: Route, { snapshot }: Inquiry): Trouble | undefined {
  const verdicts = (route.status?.ingress ?? []).flatMap(
    ({ conditions }) => findCondition(conditions, "Admitted") ?? [],
  );
  if (verdicts.some(({ status }) => status === "True")) return undefined;
  const about = referenceTo(route);
  const [refusal] = verdicts;
  if (!refusal && ageMs(route.metadata.creationTimestamp, snapshot) < ADMITTING_MS)
    return settling(route, "Admitting", "waits for a router");
  const fix = refusal
    ? { summary: "Change what the router objects to", command: shell`oc edit ${target(about)}` }
    : { summary: "See whether a router is running", command: "oc get clusteroperator ingress" };
  return {
    about,
    reason: refusal ? "RouteRefused" : "NoRouter",
    says: refusal
      ? `is refused by the router, for the host ${route.spec.host}`
      : "has not been looked at by any router",
    evidence: [
      citeField(
        route,
        "status.ingress[*].conditions[Admitted]",
        refusal && `False: ${refusal.reason}: ${refusal.message}`,
      ),
    ],
    waiting: WILL_NOT_HELP,
    fixes: [{ ...fix, risk: "none" }],
    shared: refusal ? undefined : "routers",
  };
}

function explainPort(route: Route, { snapshot }: Inquiry): Cause | undefined {
  const wanted = route.spec.port?.targetPort;
  const service = snapshot.get(Service, { namespace: route.metadata.namespace, name: route.spec.to.name });
  const ports = service?.spec.ports ?? [];
  const mayBe = ({ name, targetPort }: (typeof ports)[number]): boolean =>
    typeof wanted === "string" ? name === wanted : targetPort === wanted || typeof targetPort === "string";
  if (!service || wanted === undefined || ports.length === 0 || ports.some(mayBe)) return undefined;
  const about = referenceTo(route);
  const patch = JSON.stringify({ spec: { port: { targetPort: ports[0]?.name ?? ports[0]?.targetPort } } });
  return {
    about,
    reason: "RoutePortMissing",
    says: `asks for the port ${wanted}, which is neither the name nor the target of a port of its Service`,
    evidence: [citeField(route, "spec.port.targetPort", wanted), citeField(service, "spec.ports", ports)],
    waiting: WILL_NOT_HELP,
    fixes: [{ summary: "Use the Service's port", command: shell`oc patch ${target(about)} -p ${patch}`, risk: "none" }],
  };
}
