import { sleep, systemClock } from "../../model/clock.ts";
import type { Deadline, EtcdClient } from "./client.ts";
import { HEAD, ROOT } from "./layout.ts";
import { under, type Entry, type WatchMessage } from "./messages.ts";

const RESUME_AFTER_MS = 50;

/** The one watch of everything under the root. It resumes on any member, without a gap or a duplicate. */
export class Follower {
  readonly #client: EtcdClient;
  readonly #deliver: (entries: readonly Entry[]) => void;
  readonly #onLost: (reason: string) => void;
  readonly #waiters = new Set<{ revision: number; finish(): void }>();
  #revision: number;
  /** The reading of the head that is under way, and the one that starts after it. */
  #reading: Promise<unknown> = Promise.resolve();
  #nextReading: Promise<void> | undefined;

  constructor(
    client: EtcdClient,
    revision: number,
    listeners: { deliver(entries: readonly Entry[]): void; onLost(reason: string): void },
  ) {
    this.#client = client;
    this.#revision = revision;
    this.#deliver = listeners.deliver;
    this.#onLost = listeners.onLost;
  }

  /** Every change up to this revision of etcd has been delivered, and none after it. */
  get revision(): number {
    return this.#revision;
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // It starts one revision early: etcd 3.4 leaves out removals at the very revision that was compacted.
      await this.#client.watch(under(ROOT), this.#revision, (message) => this.#receive(message));
      await sleep(systemClock, RESUME_AFTER_MS, signal);
    }
  }

  /** Resolves once this revision, which must be that of a change under the root, has been delivered. */
  reach(revision: number, deadline: Deadline): Promise<void> {
    if (revision <= this.#revision) return Promise.resolve();
    return new Promise((resolve, reject) => {
      const cancel = systemClock.after(Math.max(deadline.leftMs, 1000), () => {
        this.#waiters.delete(waiter);
        this.#client.moveOn("its watch fell behind");
        reject(this.#client.unavailable());
      });
      const waiter = { revision, finish: () => (cancel(), resolve()) };
      this.#waiters.add(waiter);
    });
  }

  /** Callers share a reading of the head, but only one that starts after they call. */
  catchUp(): Promise<void> {
    if (this.#nextReading) return this.#nextReading;
    const deadline = this.#client.deadline();
    const reading = this.#reading.then(() => {
      this.#nextReading = undefined;
      return this.#readHead(deadline);
    });
    this.#reading = reading.catch(() => {});
    return (this.#nextReading = reading.then((head) => this.reach(head, deadline)));
  }

  async #readHead(deadline: Deadline): Promise<number> {
    const delivered = this.#revision;
    const { revision, entries } = await this.#client.range({ key: HEAD, keysOnly: true }, deadline);
    if (entries[0] && revision >= delivered) return entries[0].revision;
    this.#onLost("etcd has gone back in time: it was emptied, or restored from a snapshot");
    throw this.#client.unavailable();
  }

  #receive({ entries, isCancelled, isCompacted }: WatchMessage): void {
    if (isCompacted) this.#onLost(`etcd no longer has the changes after revision ${this.#revision}`);
    if (isCancelled || isCompacted) throw new Error("it cancelled the watch");
    // etcd never spreads one revision over two messages.
    const fresh = entries.filter(({ revision }) => revision > this.#revision);
    const last = fresh.at(-1);
    if (!last) return;
    this.#deliver(fresh);
    this.#revision = last.revision;
    for (const waiter of this.#waiters) {
      if (waiter.revision <= last.revision && this.#waiters.delete(waiter)) waiter.finish();
    }
  }
}
