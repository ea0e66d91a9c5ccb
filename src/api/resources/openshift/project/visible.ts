// Everybody may list and watch projects, and sees those whose Namespace they may get.
import { Namespace } from "../../../../model/generated/core-v1.ts";
import { ClusterRole, ClusterRoleBinding, Role, RoleBinding } from "../../../../model/generated/rbac-v1.ts";
import { apiVersionOf, type KubeObject, qualifiedName } from "../../../../model/object.ts";
import { statusError } from "../../../../model/status.ts";
import type { Transition } from "../../../../store/cache.ts";
import { atRevision } from "../../../../store/store.ts";
import { type Binding, concerns } from "../../../auth/rbac.ts";
import type { ApiResponse } from "../../../exchange.ts";
import { Inbox } from "../../../pipeline/inbox.ts";
import type { Operation } from "../../../pipeline/operation.ts";
import { presenterOfEvents, presentList } from "../../../pipeline/present.ts";
import { tooNew } from "../../../pipeline/read.ts";
import { selectionOf } from "../../../pipeline/selection.ts";
import { type Event, watchOptions } from "../../../pipeline/watch.ts";

const NAMESPACES = qualifiedName(Namespace);
const GRANTS = [ClusterRole, ClusterRoleBinding, Role, RoleBinding].map(qualifiedName);

/** Returns a function that gives a namespace as a project, if the caller may see it and has asked for it. */
function viewer(operation: Operation): (namespace: KubeObject | undefined) => KubeObject | undefined {
  const { kind, context, request } = operation;
  const { matches } = selectionOf(operation);
  return (namespace) => {
    if (!namespace || !matches(namespace)) return undefined;
    const { name } = namespace.metadata;
    const access = { verb: "get", group: "", version: "v1", resource: "namespaces", namespace: name, name };
    if (!context.auth.authorize(request.user, access).allowed) return undefined;
    return { ...namespace, kind: kind.resource.kind, apiVersion: apiVersionOf(kind.resource) };
  };
}

/** It comes in one page, since a token to go on from would name a project of somebody else's. */
export function listVisible(operation: Operation): ApiResponse {
  const view = viewer(operation);
  const items = operation.context
    .table(Namespace)
    .all()
    .flatMap((namespace) => view(namespace) ?? [])
    .toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  return presentList(operation, { metadata: { resourceVersion: String(operation.storage.cache.revision) }, items });
}

/** Whether a change to a role or a binding can bear on what the caller sees. */
function bearsOnCaller({ old, object }: Transition, { request }: Operation): boolean {
  return [old, object].some((each) => each && (!("roleRef" in each) || concerns(each as Binding, request.user)));
}

/** The namespaces as they were at a revision. Undefined if that is forgotten, or the caller's rights may have changed since. */
function namespacesAt(revision: number, operation: Operation): Map<string, KubeObject | undefined> | undefined {
  const { cache } = operation.storage;
  const later = cache.since(NAMESPACES, revision);
  const isSettled = (grants: string): boolean =>
    cache.since(grants, revision)?.some((change) => bearsOnCaller(change, operation)) === false;
  if (!later || !GRANTS.every(isSettled)) return undefined;
  const present = cache.table(NAMESPACES).all();
  return new Map([
    ...present.map((namespace) => [namespace.metadata.name, namespace] as const),
    ...later.toReversed().map(({ key, old }) => [key, old] as const),
  ]);
}

/** A project is added when the caller gains the right to see it, and deleted when they lose it. */
export function watchVisible(operation: Operation): ApiResponse {
  const { cache } = operation.storage;
  const options = watchOptions(operation.request.query);
  if (options.from > cache.revision) throw tooNew(options.from, cache.revision);
  const { show, bookmark, endOfInitial } = presenterOfEvents(operation);
  const view = viewer(operation);
  const shown = new Map<string, KubeObject>();

  /** Brings what the caller has been shown of these projects up to date. */
  function eventsFor(names: Iterable<string>): Event[] {
    return [...new Set(names)].flatMap((name) => {
      const [before, after] = [shown.get(name), view(cache.table(NAMESPACES).get(name))];
      if (before?.metadata.resourceVersion === after?.metadata.resourceVersion) return [];
      if (after) shown.set(name, after);
      else shown.delete(name);
      const type = !after ? "DELETED" : before ? "MODIFIED" : "ADDED";
      return [{ type, object: show(after ?? atRevision(before as KubeObject, cache.revision)) }];
    });
  }
  const everyName = (): string[] => [...cache.table(NAMESPACES).keys(), ...shown.keys()];
  const namesIn = (change: Transition): string[] => {
    const { kind, metadata } = (change.object ?? change.old) as KubeObject;
    if (kind === Namespace.kind) return [metadata.name];
    return bearsOnCaller(change, operation) ? (metadata.namespace ? [metadata.namespace] : everyName()) : [];
  };

  async function* batches(): AsyncGenerator<readonly Event[]> {
    const start = cache.revision;
    const known = options.sendsInitial ? new Map() : namespacesAt(options.from || start, operation);
    if (!known) {
      yield [{ type: "ERROR", object: statusError("Expired", `too old resource version: ${options.from}`).status }];
      return;
    }
    for (const project of [...known.values()].map(view)) if (project) shown.set(project.metadata.name, project);
    const inbox = new Inbox(operation, { mayMatch: () => true }, options, GRANTS);
    try {
      yield eventsFor(everyName());
      if (options.marksInitialEnd) yield [endOfInitial(start)];
      yield* inbox.events((changes) => eventsFor(changes.flatMap(namesIn)), bookmark);
    } finally {
      inbox.close();
    }
  }
  return { type: "watch", batches: batches() };
}
