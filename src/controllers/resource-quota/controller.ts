import {
  ConfigMap,
  PersistentVolumeClaim,
  Pod,
  ResourceQuota,
  Secret,
  Service,
} from "../../model/generated/core-v1.ts";
import { qualifiedName, type Resource } from "../../model/object.ts";
import type { ResourceList } from "../../model/pod.ts";
import { chargedUntilMs, consumerOf, quotaUsage } from "../../model/quota.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";

/** Most quotas name only these, and so need no discovery. */
const USUAL: readonly Resource[] = [ConfigMap, PersistentVolumeClaim, Pod, Secret, Service];

/** Keeps each quota's status true. Admission charges for what is added; this notices what ends or goes away. */
export const resourceQuotaController: Controller<ResourceQuota> = {
  name: "resourcequota-controller",
  resource: ResourceQuota,
  decide({ metadata: { namespace }, spec = {}, status }, world) {
    const consumers = new Set(Object.keys(spec.hard ?? {}).flatMap((amount) => consumerOf(amount) ?? []));
    let used: ResourceList = {};
    for (const consumer of consumers) {
      const resource = resourceNamed(consumer, world);
      if (!resource) continue;
      // While a kind cannot be read, its last count stands.
      const lastKnown = Object.entries(status?.used ?? {}).filter(([amount]) => amount === `count/${consumer}`);
      const usage = world.problemWith(resource)
        ? Object.fromEntries(lastKnown)
        : quotaUsage(spec, resource, world.list(resource, namespace), world.nowMs);
      used = { ...used, ...usage };
    }
    const expiries = consumers.has("pods") ? world.list(Pod, namespace).map(chargedUntilMs) : [];
    const nextExpiryMs = expiries.reduce((first, ms) => (ms >= world.nowMs && ms < first ? ms : first), Infinity);
    return {
      status: { hard: spec.hard, used: Object.keys(used).length > 0 ? used : undefined },
      revisitAtMs: nextExpiryMs < Infinity ? nextExpiryMs + 1 : undefined,
    };
  },
};

function resourceNamed(name: string, world: World): Resource | undefined {
  const isIt = (resource: Resource): boolean => resource.namespaced && qualifiedName(resource) === name;
  return USUAL.find(isIt) ?? world.kinds().find((kind) => isIt(kind) && kind.verbs.includes("watch"));
}
