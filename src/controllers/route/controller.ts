import { withCondition } from "../../model/conditions.ts";
import { Service } from "../../model/generated/core-v1.ts";
import { Route, type RouteIngress } from "../../model/generated/openshift-route-v1.ts";
import { canonicalHost, ROUTER_NAME, targetsOf } from "../../model/routes.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { claimsUnder } from "./claims.ts";

/** Admits Routes. The nodes' routers serve those that it has admitted. */
export function routeController(appsDomain: string): Controller<Route> {
  const claims = claimsUnder(appsDomain);
  return {
    name: "route-admission-controller",
    resource: Route,
    // Each decision then sees who was admitted before it.
    concurrency: 1,

    decide(route, world) {
      const refusal = claims.refusalOf(route, world);
      const entries = route.status?.ingress ?? [];
      const old = entries.find(({ routerName }) => routerName === ROUTER_NAME);
      const admitted = { type: "Admitted", status: refusal ? "False" : "True", ...refusal };
      const entry: RouteIngress = {
        host: claims.hostOf(route),
        routerName: ROUTER_NAME,
        routerCanonicalHostname: canonicalHost(appsDomain),
        wildcardPolicy: route.spec.wildcardPolicy,
        conditions: withCondition(old?.conditions, admitted, world.nowMs),
      };
      const ingress = old ? entries.map((each) => (each === old ? entry : each)) : [...entries, entry];
      return { status: { ingress }, wait: refusal ? { ...refusal, on: [] } : missingService(route, world) };
    },
  };
}

function missingService(route: Route, world: World): Wait | undefined {
  const key = targetsOf(route)
    .map(({ name }) => ({ namespace: route.metadata.namespace, name }))
    .find((each) => !world.get(Service, each));
  return (
    key && { reason: "ServiceMissing", message: `Service ${key.name} does not exist`, on: [awaiting(Service, key)] }
  );
}
