import { Pod, ResourceQuota } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { keyOf, type KubeObject, qualifiedName, type Resource } from "../../model/object.ts";
import { addResources, type ResourceList } from "../../model/pod.ts";
import { addQuantities, compareQuantities, subtractQuantities } from "../../model/quantity.ts";
import { isInScope, quotaUsage } from "../../model/quota.ts";
import { isStatus } from "../../model/status.ts";
import { byNamespace } from "../../model/table.ts";
import { type ApiContext, perServer } from "../context.ts";
import { kindKey } from "../kind.ts";
import type { AdmissionPlugin, AdmissionRequest } from "./admission.ts";
import { refusal, writes } from "./requests.ts";

/** A write that has been admitted, and has not yet been stored or failed. */
interface Hold {
  readonly resource: Resource;
  readonly object: KubeObject;
}

const holdsOf = perServer(() => new Set<Hold>());
/** For each quota and resource with a charge in flight, whether another is due. Side by side they would only conflict. */
const chargesOf = perServer(() => new Map<string, boolean>());

/**
 * Refuses a write that would take a namespace over a quota. Usage is counted from the stored objects and the holds, not
 * read from the quota's status, and nothing is awaited between the count and the hold: so no race lets two writes share
 * the last unit, and a quota binds from the moment that it is stored.
 */
export const resourceQuota: AdmissionPlugin = {
  name: "ResourceQuota",
  validate(request, context) {
    if (!request.namespace || !writes(request, request.resource, "resize")) return;
    const quotas = context.table(ResourceQuota).lookup(byNamespace, request.namespace);
    const kind = context.kinds.get(kindKey(request.resource));
    if (quotas.length === 0 || kind?.computed) return;
    const hold = { resource: kind?.storedAs?.resource ?? request.resource, object: request.object };
    const charged = quotas.filter((quota) => check(quota, hold, request, context));
    if (charged.length === 0 || request.dryRun) return;

    holdsOf(context).add(hold);
    request.guard(`quota/${qualifiedName(hold.resource)}`);
    for (const quota of charged) charge(quota, hold.resource, context);
    request.whenSettled((stored) => {
      holdsOf(context).delete(hold);
      if (!stored) for (const quota of charged) charge(quota, hold.resource, context);
    });
  },
};

/** Throws if the write does not fit. Returns whether it uses more of the quota. */
function check(quota: ResourceQuota, hold: Hold, request: AdmissionRequest, context: ApiContext): boolean {
  const { metadata, spec = {} } = quota;
  if (writes(request, Pod, "resize") && (!request.oldObject || request.subresource) && isInScope(spec, hold.object)) {
    const unstated = unstatedAmounts(request.object, spec.hard ?? {});
    if (unstated.length > 0)
      throw refusal(request, `failed quota: ${metadata.name}: must specify ${unstated.join("; ")}`);
  }
  const requested = growth(quota, hold, request.oldObject, context);
  if (Object.keys(requested).length === 0) return false;
  const used = usage(quota, hold.resource, context, hold.object.metadata.name);
  const exceeded = Object.keys(requested)
    .filter((amount) => compareQuantities(addQuantities(used[amount], requested[amount]), spec.hard?.[amount]) > 0)
    .toSorted();
  if (exceeded.length === 0) return true;
  const show = (list: ResourceList = {}): string => exceeded.map((amount) => `${amount}=${list[amount]}`).join(",");
  const figures = `requested: ${show(requested)}, used: ${show(used)}, limited: ${show(spec.hard)}`;
  throw refusal(request, `exceeded quota: ${metadata.name}, ${figures}`);
}

/** Under a quota on CPU or memory, every container has to say how much it takes. */
function unstatedAmounts({ spec }: Pod, hard: ResourceList): string[] {
  if (!spec || spec.resources?.requests || spec.resources?.limits) return [];
  return Object.keys(hard)
    .toSorted()
    .flatMap((amount) => {
      const [, which, name] = /^(?:(requests|limits)\.)?(cpu|memory)$/.exec(amount) ?? [];
      const silent = [...spec.containers, ...(spec.initContainers ?? [])].filter(
        ({ resources }) => name && resources?.[which === "limits" ? "limits" : "requests"]?.[name] === undefined,
      );
      return silent.length > 0
        ? `${amount} for: ${silent
            .map((container) => container.name)
            .toSorted()
            .join(",")}`
        : [];
    });
}

/** The amounts of which an object uses more than it did as `old`. */
function growth(
  { spec = {} }: ResourceQuota,
  { resource, object }: Hold,
  old: KubeObject | undefined,
  context: ApiContext,
): ResourceList {
  const before = quotaUsage(spec, resource, old ? [old] : [], context.clock.nowMs());
  const after = Object.entries(quotaUsage(spec, resource, [object], context.clock.nowMs()));
  const grown = after.filter(([amount, value]) => compareQuantities(value, before[amount]) > 0);
  return Object.fromEntries(grown.map(([amount, value]) => [amount, subtractQuantities(value, before[amount])]));
}

/** What is stored or held. Holds on the object named `except` are left out, since only one write to it can win. */
function usage(quota: ResourceQuota, resource: Resource, context: ApiContext, except?: string): ResourceList {
  const { namespace = "" } = quota.metadata;
  const table = context.table(resource);
  let used = quotaUsage(quota.spec ?? {}, resource, table.lookup(byNamespace, namespace), context.clock.nowMs());
  for (const hold of holdsOf(context)) {
    const { metadata } = hold.object;
    if (
      metadata.namespace === namespace &&
      metadata.name !== except &&
      qualifiedName(hold.resource) === qualifiedName(resource)
    )
      used = addResources(used, growth(quota, hold, table.get(keyOf(metadata)), context));
  }
  return used;
}

/** Writes the usage to the quota's status. The request does not wait for it, so both usually share one commit. */
function charge({ metadata }: ResourceQuota, resource: Resource, context: ApiContext): void {
  const key = keyOf(metadata);
  const usedBy = (quota: ResourceQuota): ResourceList => ({
    ...quota.status?.used,
    ...usage(quota, resource, context),
  });
  async function write(): Promise<void> {
    const stored = context.table(ResourceQuota).get(key);
    try {
      if (!stored || equal(stored.status?.used, usedBy(stored))) return;
      await context.change(ResourceQuota, metadata, (quota) => {
        quota.status = { hard: quota.spec?.hard, used: usedBy(quota) };
      });
    } catch (error) {
      // Nothing is decided by the status, and the quota controller brings it up to date.
      if (!isStatus(error, "NotFound"))
        context.log.warn("cannot charge a quota", { quota: key, error: messageOf(error) });
    }
  }
  const charges = chargesOf(context);
  const id = `${key}/${qualifiedName(resource)}`;
  if (charges.has(id)) return void charges.set(id, true);
  void (async () => {
    do {
      charges.set(id, false);
      await write();
    } while (charges.get(id));
    charges.delete(id);
  })();
}
