import { onAbort } from "../../model/abort.ts";
import { statusError, type StatusError } from "../../model/status.ts";
import type { Transition } from "../../store/cache.ts";
import { kindKey } from "../kind.ts";
import { countWatch } from "../metrics.ts";
import type { Operation } from "./operation.ts";
import type { Selection } from "./selection.ts";
import { collectionOf } from "./storage.ts";
import type { Event } from "./watch.ts";

type Events = readonly Event[];

/** A watcher that falls this far behind is cut off. It resumes from its last event, or lists again. */
const MOST_PENDING = 10_000;
/** More than the history holds, so such a watcher could not have resumed. What waited for it is let go. */
const MOST_PENDING_BYTES = 32 * 2 ** 20;
const BOOKMARK_EVERY_MS = 60_000;

/** Collects one watcher's changes until the watch ends: by its time-out, its client, its lag, a change to its kind, or the store's outage. */
export class Inbox {
  readonly #operation: Operation;
  readonly #selection: Pick<Selection, "mayMatch">;
  readonly #cancels: (() => void)[];
  #cancelBookmark: (() => void) | undefined;
  #pending: Transition[] = [];
  #pendingBytes = 0;
  #isBookmarkDue = false;
  #isOpen = true;
  #closedAt = 0;
  #wake: (() => void) | undefined;

  constructor(
    operation: Operation,
    selection: Pick<Selection, "mayMatch" | "scope">,
    { timeoutMs, wantsBookmarks }: { timeoutMs: number; wantsBookmarks: boolean },
    otherCollections: readonly string[] = [],
  ) {
    const { kind, storage, context, request } = operation;
    const close = (): void => this.close();
    this.#operation = operation;
    this.#selection = selection;
    this.#cancels = [
      ...[collectionOf(kind), ...otherCollections].map((collection) =>
        storage.cache.subscribe(collection, (transition) => this.#receive(transition), selection.scope),
      ),
      countWatch(context, { user: request.user, resource: kind.resource }),
      storage.onOutage(close),
      context.kinds.subscribe((key) => key === kindKey(kind.resource) && close()),
      context.clock.after(timeoutMs, () => {
        this.#isBookmarkDue = wantsBookmarks;
        close();
      }),
      onAbort(request.signal, close),
      onAbort(context.signal, close),
    ];
    if (wantsBookmarks) this.#scheduleBookmark();
    if (request.signal.aborted || context.signal.aborted) close();
  }

  prepend(transitions: readonly Transition[]): void {
    this.#pending = [...transitions.filter((transition) => this.#concerns(transition)), ...this.#pending];
  }

  /** The rest of the watch. If changes were dropped it ends with a 410, so that the client lists again. */
  async *events(
    eventsOf: (transitions: readonly Transition[]) => Events | Promise<Events>,
    bookmark: (revision: number) => Event,
    mostAtOnce: number = Infinity,
  ): AsyncGenerator<Events> {
    for (let delivery = await this.next(); delivery; delivery = await this.next()) {
      const { transitions, bookmarkAt } = delivery;
      for (let done = 0; done < transitions.length; done += mostAtOnce)
        yield eventsOf(transitions.slice(done, done + mostAtOnce));
      if (bookmarkAt !== undefined) yield [bookmark(bookmarkAt)];
    }
    if (this.overflow) yield [{ type: "ERROR", object: this.overflow.status }];
  }

  /** What has come since the last call, or undefined once the inbox is closed and empty. */
  async next(): Promise<{ transitions: readonly Transition[]; bookmarkAt: number | undefined } | undefined> {
    while (this.#pending.length === 0 && !this.#isBookmarkDue) {
      if (!this.#isOpen) return undefined;
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    const delivery = { transitions: this.#pending, bookmarkAt: this.#isBookmarkDue ? this.#completeTo : undefined };
    this.#pending = [];
    this.#pendingBytes = 0;
    this.#isBookmarkDue = false;
    return delivery;
  }

  /** Why the watcher must list again, if changes were dropped. */
  get overflow(): StatusError | undefined {
    if (this.#pendingBytes <= MOST_PENDING_BYTES) return undefined;
    return statusError("Expired", `the watch fell behind by more than the limit of ${MOST_PENDING_BYTES} bytes`);
  }

  close(): void {
    if (!this.#isOpen) return;
    this.#closedAt = this.#operation.storage.cache.revision;
    this.#isOpen = false;
    for (const cancel of this.#cancels) cancel();
    this.#cancelBookmark?.();
    this.#wake?.();
  }

  /** The revision up to which the inbox has had every change. A bookmark beyond it would make the client skip some. */
  get #completeTo(): number {
    return this.#isOpen ? this.#operation.storage.cache.revision : this.#closedAt;
  }

  #concerns({ object, old }: Transition): boolean {
    const either = object ?? old;
    return either !== undefined && this.#selection.mayMatch(either);
  }

  #receive(transition: Transition): void {
    if (!this.#concerns(transition)) return;
    if (this.#pending.push(transition) > MOST_PENDING) this.close();
    if ((this.#pendingBytes += transition.sizeBytes) > MOST_PENDING_BYTES) {
      this.#pending = [];
      this.#isBookmarkDue = false;
      this.close();
    }
    this.#wake?.();
  }

  #scheduleBookmark(): void {
    this.#cancelBookmark = this.#operation.context.clock.after(BOOKMARK_EVERY_MS, () => {
      this.#isBookmarkDue = true;
      this.#wake?.();
      this.#scheduleBookmark();
    });
  }
}
