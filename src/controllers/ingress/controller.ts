import { findCondition } from "../../model/conditions.ts";
import { Ingress, IngressClass } from "../../model/generated/networking-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { equal } from "../../model/json.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { admittedHost, canonicalHost, INGRESS_CLASS_ANNOTATION, INGRESS_CONTROLLER } from "../../model/routes.ts";
import { create, remove, update } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { type RouteDraft, routesOf } from "./routes.ts";

function isOurs({ metadata, spec }: Ingress, world: World): boolean {
  const name = metadata.annotations?.[INGRESS_CLASS_ANNOTATION] ?? spec.ingressClassName;
  return !name || world.get(IngressClass, { name })?.spec.controller === INGRESS_CONTROLLER;
}

/** The annotation needs no IngressClass, so only the field can name one in vain. */
function missingClass({ metadata, spec: { ingressClassName: name } }: Ingress, world: World): Wait | undefined {
  if (!name || metadata.annotations?.[INGRESS_CLASS_ANNOTATION] || world.get(IngressClass, { name })) return undefined;
  const message = `IngressClass ${name} does not exist`;
  return { reason: "IngressClassMissing", message, on: [awaiting(IngressClass, { name })] };
}

/** Serves Ingresses by keeping Routes for them. */
export function ingressController(appsDomain: string): Controller<Ingress> {
  const ownEntries = [{ hostname: canonicalHost(appsDomain) }];
  return {
    name: "ingress-to-route-controller",
    resource: Ingress,
    selects: (ingress) => !isBeingDeleted(ingress),

    decide(ingress, world) {
      const outcomes = isOurs(ingress, world) ? routesOf(ingress, world) : [];
      const routes = world.controlled(Route, ingress);
      const actions = changesTo(
        routes,
        outcomes.filter((each) => "spec" in each),
        ingress,
      );
      if (actions.length > 0 && !world.failure) return { actions };

      const wait =
        outcomes.find((each) => "reason" in each) ??
        routes.map(refusalOf).find(Boolean) ??
        missingClass(ingress, world);
      const entries = ingress.status?.loadBalancer?.ingress ?? [];
      // Another controller may serve an Ingress that names no class, too.
      if (!entries.every(({ hostname }) => hostname?.startsWith(canonicalHost("")))) return { wait };
      return { status: { loadBalancer: routes.some(admittedHost) ? { ingress: ownEntries } : {} }, wait };
    },
  };
}

function changesTo(routes: readonly Route[], drafts: readonly RouteDraft[], ingress: Ingress): Action[] {
  // Of two rules for one host and path, the first counts.
  const wanted = new Map(drafts.toReversed().map((draft) => [draft.metadata.name, draft]));
  const message = `Ingress ${ingress.metadata.name} no longer has a rule that this Route can serve`;
  const changes = routes.flatMap((route) => {
    const draft = wanted.get(route.metadata.name);
    wanted.delete(route.metadata.name);
    if (!draft) return [remove(Route, route, { reason: "IngressChanged", message, causedBy: referenceTo(ingress) })];
    const { labels, annotations } = draft.metadata;
    const gistOf = ({ metadata, spec }: RouteDraft): unknown => [
      metadata.labels ?? {},
      metadata.annotations ?? {},
      spec,
    ];
    if (equal(gistOf(route), gistOf(draft))) return [];
    return [update(Route, { ...route, metadata: { ...route.metadata, labels, annotations }, spec: draft.spec })];
  });
  return [...changes, ...[...wanted.values()].map((draft) => create(Route, draft))];
}

function refusalOf(route: Route): Wait | undefined {
  const { status, reason = "", message } = findCondition(route.status?.ingress?.[0]?.conditions, "Admitted") ?? {};
  if (status !== "False") return undefined;
  return {
    reason,
    message: `Route ${route.metadata.name} is refused: ${message}`,
    on: [awaiting(Route, route.metadata)],
  };
}
