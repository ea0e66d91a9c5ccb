import { equal } from "../../../model/json.ts";
import { keyOf, type KubeObject, qualifiedName } from "../../../model/object.ts";
import { notFound, statusError } from "../../../model/status.ts";
import { type ServedWait, Waits } from "../../../model/waits.ts";
import type { Transition } from "../../../store/cache.ts";
import { atRevision } from "../../../store/store.ts";
import type { ApiResponse } from "../../exchange.ts";
import { Inbox } from "../../pipeline/inbox.ts";
import type { Operation } from "../../pipeline/operation.ts";
import { present, presenterOfEvents, presentList } from "../../pipeline/present.ts";
import { tooNew } from "../../pipeline/read.ts";
import { selectionOf } from "../../pipeline/selection.ts";
import { type Event, watchOptions } from "../../pipeline/watch.ts";
import { waysToRead } from "../deletions/rights.ts";
import { allWaits, sourcesOf, waitsIn } from "./view.ts";

/** Whether the caller has asked for a wait, and may read the object that waits. */
function filterOf(operation: Operation): (wait: ServedWait) => boolean {
  const { context, request } = operation;
  const { matches } = selectionOf(operation);
  return (wait) => {
    if (!matches(wait)) return false;
    const home = wait.resource === "namespaces" ? wait.object.name : wait.object.namespace;
    return waysToRead(wait, home).some((access) => context.auth.authorize(request.user, access).allowed);
  };
}

export function getWait(operation: Operation): ApiResponse {
  const wait = allWaits(operation.context).find(filterOf(operation));
  if (!wait) throw notFound(Waits, operation.name ?? "");
  return present(operation, wait);
}

/** It comes in one page, since the waits of an earlier revision are not kept. */
export function listWaits(operation: Operation): ApiResponse {
  const items = allWaits(operation.context)
    .filter(filterOf(operation))
    .toSorted((a, b) => (keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1));
  return presentList(operation, { metadata: { resourceVersion: String(operation.storage.cache.revision) }, items });
}

export function watchWaits(operation: Operation): ApiResponse {
  const { context, request, storage } = operation;
  const options = watchOptions(request.query);
  if (options.from > storage.cache.revision) throw tooNew(options.from, storage.cache.revision);
  const { show, bookmark, endOfInitial } = presenterOfEvents(operation);
  const isWanted = filterOf(operation);
  const collections = sourcesOf(context).map(qualifiedName);
  const eventsOf = (transition: Transition): Event[] =>
    changesIn(transition, isWanted).map(({ type, wait }) => ({ type, object: show(wait) }));

  async function* batches(): AsyncGenerator<readonly Event[]> {
    const inbox = new Inbox(operation, { mayMatch: () => true }, options, collections);
    try {
      // Nothing is awaited between subscribing and reading the start, so no change is missed or seen twice.
      const start = storage.cache.revision;
      if (options.sendsInitial) {
        const existing = allWaits(context).filter(isWanted);
        yield existing.map((wait) => ({ type: "ADDED", object: show(wait) }));
        if (options.marksInitialEnd) yield [endOfInitial(start)];
      } else if (options.from > 0) {
        const missed = collections.map((collection) => storage.cache.since(collection, options.from));
        if (missed.includes(undefined)) {
          yield [{ type: "ERROR", object: statusError("Expired", `too old resource version: ${options.from}`).status }];
          return;
        }
        inbox.prepend(missed.flatMap((each) => each ?? []).toSorted((a, b) => a.revision - b.revision));
      }
      yield* inbox.events((changes) => changes.flatMap(eventsOf), bookmark);
    } finally {
      inbox.close();
    }
  }
  return { type: "watch", batches: batches() };
}

function changesIn(
  { old, object, collection, revision }: Transition,
  isWanted: (wait: ServedWait) => boolean,
): { type: string; wait: KubeObject }[] {
  const before = waitsIn(old, collection).filter(isWanted);
  const after = waitsIn(object, collection).filter(isWanted);
  const ended = before.filter(({ condition }) => !after.some((wait) => wait.condition === condition));
  const changes = [
    ...ended.map((wait) => ({ type: "DELETED", wait })),
    ...after.flatMap((wait) => {
      const was = before.find(({ condition }) => condition === wait.condition);
      return was && equal(atRevision(was, revision), wait) ? [] : { type: was ? "MODIFIED" : "ADDED", wait };
    }),
  ];
  // One write can change several waits. Only the last has its revision, so a watch that breaks among them loses none.
  return changes.map(({ type, wait }, at) => ({
    type,
    wait: atRevision(wait, at === changes.length - 1 ? revision : revision - 1),
  }));
}
