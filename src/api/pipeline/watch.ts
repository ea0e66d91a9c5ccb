import { timestamp } from "../../model/clock.ts";
import { Field, invalid } from "../../model/field.ts";
import type { KubeObject } from "../../model/object.ts";
import { statusError, StatusError } from "../../model/status.ts";
import type { Transition } from "../../store/cache.ts";
import { atRevision } from "../../store/store.ts";
import type { ApiResponse } from "../exchange.ts";
import { isTrue } from "../route.ts";
import { Inbox } from "./inbox.ts";
import type { Operation } from "./operation.ts";
import { presenterOfEvents } from "./present.ts";
import { tooNew } from "./read.ts";
import { inScope, integerParameter, selectionOf, type Selection } from "./selection.ts";
import { collectionOf } from "./storage.ts";

export interface Event {
  readonly type: string;
  readonly object: unknown;
}

/** A watch that asks for no time-out gets between one and two of these, so that watchers do not all return at once. */
const DEFAULT_TIMEOUT_MS = 30 * 60_000;
/** Events are handed over this many at a time, which bounds what is converted ahead of a slow reader. */
const BATCH = 200;

export function watch(operation: Operation): ApiResponse {
  const selection = selectionOf(operation);
  const options = watchOptions(operation.request.query);
  const { show, bookmark, endOfInitial } = presenterOfEvents(operation);
  const { cache } = operation.storage;
  if (options.from > cache.revision) throw tooNew(options.from, cache.revision);

  async function* batches(): AsyncGenerator<readonly Event[]> {
    const { kind } = operation;
    const collection = collectionOf(kind);
    const inbox = new Inbox(operation, selection, options);
    try {
      // Nothing is awaited between subscribing and reading the start, so no change is missed or seen twice.
      const start = cache.revision;
      if (options.sendsInitial) {
        const existing = inScope(cache.table(collection), selection).filter(selection.mayMatch);
        for (const chunk of chunks(existing)) {
          const objects = (await operation.storage.view(kind, chunk)).filter(selection.matches);
          yield objects.map((object) => ({ type: "ADDED", object: show(object) }));
        }
        if (options.marksInitialEnd) yield [endOfInitial(start)];
      } else if (options.from > 0) {
        const missed = cache.since(collection, options.from);
        if (!missed)
          throw statusError(
            "Expired",
            `too old resource version: ${options.from} (${cache.oldestRevision(collection)})`,
          );
        inbox.prepend(missed);
      }

      yield* inbox.events((changes) => eventsOf(operation, selection, changes, show), bookmark, BATCH);
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      yield [{ type: "ERROR", object: error.status }];
    } finally {
      inbox.close();
    }
  }
  return { type: "watch", batches: batches() };
}

interface WatchOptions {
  /** 0: from now. */
  readonly from: number;
  readonly sendsInitial: boolean;
  readonly marksInitialEnd: boolean;
  readonly wantsBookmarks: boolean;
  readonly timeoutMs: number;
}

export function watchOptions(query: URLSearchParams): WatchOptions {
  const from = integerParameter(query, "resourceVersion") ?? 0;
  const asked = query.has("sendInitialEvents") ? isTrue(query.get("sendInitialEvents")) : undefined;
  const match = query.get("resourceVersionMatch");
  const at = new Field("resourceVersionMatch");
  if (asked !== undefined && match !== "NotOlderThan")
    at.forbidden("sendInitialEvents requires setting resourceVersionMatch to NotOlderThan");
  if (asked === undefined && match)
    at.forbidden("resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided");
  if (at.errors.length > 0) throw invalid({ group: "meta.k8s.io", kind: "ListOptions" }, "", at.errors);
  const wantsBookmarks = isTrue(query.get("allowWatchBookmarks"));
  return {
    from,
    sendsInitial: asked ?? from === 0,
    marksInitialEnd: asked === true && wantsBookmarks,
    wantsBookmarks,
    timeoutMs: (integerParameter(query, "timeoutSeconds") ?? 0) * 1000 || DEFAULT_TIMEOUT_MS * (1 + Math.random()),
  };
}

/** An object that enters the selection is added, and one that leaves it is deleted, as it last was inside it. */
async function eventsOf(
  { kind, storage }: Operation,
  selection: Selection,
  transitions: readonly Transition[],
  show: (object: KubeObject) => unknown,
): Promise<Event[]> {
  const stored = transitions.flatMap(({ old, object }) => [old, object]).filter((object) => object !== undefined);
  const viewed = await storage.view(kind, stored);
  let position = 0;
  const selected = (object: KubeObject | undefined): KubeObject | undefined => {
    const shown = object && viewed[position++];
    return shown && selection.matches(shown) ? shown : undefined;
  };
  return transitions.flatMap(({ old, object, revision, atMs }) => {
    const before = selected(old);
    const after = selected(object);
    if (after) return [{ type: before ? "MODIFIED" : "ADDED", object: show(after) }];
    if (!before) return [];
    const last = !object && kind.deletion?.gracePeriod ? withGraceOver(before, atMs) : before;
    return [{ type: "DELETED", object: show(atRevision(last, revision)) }];
  });
}

/** An object that has a grace period leaves the store only once that is 0. The write that says so is its removal. */
function withGraceOver(object: KubeObject, atMs: number): KubeObject {
  if (object.metadata.deletionGracePeriodSeconds === 0) return object;
  const metadata = { ...object.metadata, deletionTimestamp: timestamp(atMs), deletionGracePeriodSeconds: 0 };
  return { ...object, metadata };
}

function* chunks<V>(items: readonly V[]): Generator<readonly V[]> {
  for (let done = 0; done < items.length; done += BATCH) yield items.slice(done, done + BATCH);
}
