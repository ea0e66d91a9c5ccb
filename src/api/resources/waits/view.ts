// Waits are read off the stored objects, so they cost no write, and end in the very write that ends the wait.
import { Namespace } from "../../../model/generated/core-v1.ts";
import {
  apiVersionOf,
  isKind,
  type KubeObject,
  parseApiVersion,
  qualifiedName,
  type Reference,
  referenceTo,
  type Resource,
} from "../../../model/object.ts";
import type { Index } from "../../../model/table.ts";
import { type ServedWait, type WaitFacts, WaitReport, Waits } from "../../../model/waits.ts";
import { hasConditions, waitConditionsOf } from "../../../reconcile/publish.ts";
import { WAITING } from "../../../reconcile/wait.ts";
import { type ApiContext, perServer } from "../../context.ts";

/** The stored kinds that can show a wait. */
export const sourcesOf: (context: ApiContext) => readonly Resource[] = perServer(({ kinds }) => [
  ...kinds.all().flatMap(({ resource, storedAs }) => (!storedAs && hasConditions(resource) ? resource : [])),
  WaitReport,
]);

/** The waits that an object of one of the sources shows. */
export function waitsIn(stored: KubeObject | undefined, resource: string): ServedWait[] {
  if (!stored) return [];
  if (isKind(stored, WaitReport)) return [served(stored, stored, stored.metadata.creationTimestamp)];
  return waitConditionsOf(stored).map(({ type: condition, reason = "", message = "", lastTransitionTime }) =>
    served({ object: referenceTo(stored), resource, condition, reason, message }, stored, lastTransitionTime),
  );
}

const byWaiting: Index<KubeObject> = (stored) =>
  isKind(stored, WaitReport) || waitConditionsOf(stored).length > 0 ? [""] : [];

export function allWaits(context: ApiContext): ServedWait[] {
  return sourcesOf(context).flatMap((source) =>
    context
      .table(source)
      .lookup(byWaiting, "")
      .flatMap((stored) => waitsIn(stored, qualifiedName(source))),
  );
}

function served(facts: WaitFacts, { metadata }: KubeObject, since = metadata.creationTimestamp): ServedWait {
  const { object, resource, condition, reason, message } = facts;
  const aspect = condition === WAITING ? "" : `:${condition.replace(/Waiting$/, "").toLowerCase()}`;
  return {
    apiVersion: apiVersionOf(Waits),
    kind: Waits.kind,
    metadata: {
      // As its Events are, the waits of an object outside namespaces are in `default`.
      namespace: resource === Namespace.plural ? object.name : (object.namespace ?? "default"),
      name: `${typeNameOf(object)}.${object.name}${aspect}`,
      // Nothing that goes by uids may take the wait for the object.
      uid: `wait-${object.uid}${aspect}`,
      resourceVersion: metadata.resourceVersion,
      creationTimestamp: since,
      labels: metadata.labels,
    },
    object,
    resource,
    condition,
    reason,
    message,
  };
}

/** A custom kind may share its name with any other, so it keeps its group. */
function typeNameOf({ apiVersion, kind }: Reference): string {
  const { group } = parseApiVersion(apiVersion);
  const isBuiltIn = !group.includes(".") || /\.(?:k8s|openshift)\.io$/.test(group);
  return isBuiltIn ? kind.toLowerCase() : `${kind.toLowerCase()}.${group}`;
}
