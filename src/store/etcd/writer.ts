import { randomBytes } from "node:crypto";
import { messageOf } from "../../model/log.ts";
import { ObjectTooLarge, Overtaken, RevisionConflict, StoreUnavailable, type Guards } from "../store.ts";
import type { Deadline, EtcdClient } from "./client.ts";
import type { Follower } from "./follower.ts";
import { EtcdRefusal } from "./grpc.ts";
import { EPOCH, GUARDS, HEAD } from "./layout.ts";
import type { Entry, Outcome } from "./messages.ts";

/** A write, in etcd's keys and revisions. */
export interface Swap {
  readonly key: string;
  readonly expectedRevision: number;
  readonly changes: ReadonlyMap<string, string | undefined>;
  readonly guards: Guards;
}

/**
 * Carries out compare-and-swap transactions, each exactly once or not at all.
 *
 * A transaction whose answer is lost may have been applied, or may yet be. So each one puts its id in the head, and
 * expects the epoch. After a lost answer the writer moves the epoch on, and follows the watch that far: either the id has
 * come by, or the transaction can never succeed and is safe to send again.
 */
export class Writer {
  readonly #client: EtcdClient;
  readonly #follower: Follower;
  readonly #name = randomBytes(9).toString("base64url");
  /** The revisions of the epoch and the guards, as far as the watch has come. */
  readonly #revisions = new Map<string, number>();
  /** For each guard, the revision of another server's last write under it. */
  readonly #foreignRevisions = new Map<string, number>();
  /** By id, the writes in progress, with their revision once the watch has shown it. */
  readonly #inProgress = new Map<string, number | undefined>();
  /** For each guard, the last of this server's writes under it. They take turns, since side by side only one could win. */
  readonly #turns = new Map<string, Promise<unknown>>();
  #count = 0;
  #touching: Promise<void> | undefined;

  constructor(client: EtcdClient, follower: Follower) {
    this.#client = client;
    this.#follower = follower;
  }

  /** Takes note of an entry that the watch has delivered. */
  observe({ key, revision, value = "" }: Entry): void {
    if (key === HEAD && this.#inProgress.has(value)) this.#inProgress.set(value, revision);
    if (key === EPOCH || key.startsWith(GUARDS)) this.#revisions.set(key, revision);
    if (key.startsWith(GUARDS) && value !== this.#name) this.#foreignRevisions.set(key, revision);
  }

  swap(swap: Swap, deadline: Deadline): Promise<number> {
    const names = [...swap.guards.keys()];
    const earlier = Promise.allSettled(names.map((name) => this.#turns.get(name)));
    const done = earlier.then(async () => {
      const id = `${this.#name}.${++this.#count}`;
      this.#inProgress.set(id, undefined);
      try {
        return await this.#carryOut(id, swap, deadline);
      } finally {
        this.#inProgress.delete(id);
      }
    });
    for (const name of names) this.#turns.set(name, done);
    return done;
  }

  async #carryOut(id: string, swap: Swap, deadline: Deadline): Promise<number> {
    const { key, expectedRevision, guards } = swap;
    const guardKeys = [...guards.keys()].map((name) => GUARDS + name);
    const changes = new Map([...swap.changes, [HEAD, id], ...guardKeys.map((guard) => [guard, this.#name] as const)]);
    while (deadline.leftMs > 0) {
      for (const [name, decidedAt] of guards) {
        if ((this.#foreignRevisions.get(GUARDS + name) ?? 0) > decidedAt) throw new Overtaken(name);
      }
      const expect = new Map([EPOCH, ...guardKeys].map((watched) => [watched, this.#revisions.get(watched) ?? 0]));
      let outcome: Outcome;
      try {
        const inspect = [key, HEAD, EPOCH];
        outcome = await this.#client.transact({ expect: expect.set(key, expectedRevision), changes, inspect });
      } catch (error) {
        if (error instanceof EtcdRefusal) throw refusalOf(error);
        await this.#cancelAllBefore(expect.get(EPOCH) ?? 0, deadline).catch(throwUnknownOutcome);
        const revision = this.#inProgress.get(id);
        if (revision === undefined) continue;
        return revision;
      }
      if (outcome.succeeded) {
        await this.#follower.reach(outcome.revision, deadline).catch(throwUnknownOutcome);
        return outcome.revision;
      }
      // Whoever tries again must see what it lost to.
      await this.#follower.reach(Math.max(0, ...outcome.found.values()), deadline);
      if ((outcome.found.get(key) ?? 0) !== expectedRevision) throw new RevisionConflict(`${key} has changed`);
    }
    throw this.#client.unavailable();
  }

  /** Resolves once the watch has shown an epoch after this one. One touch serves all the writes that lost a connection. */
  async #cancelAllBefore(epoch: number, deadline: Deadline): Promise<void> {
    const touch = { changes: new Map([[EPOCH, ""]]) };
    while ((this.#revisions.get(EPOCH) ?? 0) <= epoch) {
      await (this.#touching ??= this.#client
        .persist(() => this.#client.transact(touch), deadline)
        .then(({ revision }) => this.#follower.reach(revision, deadline))
        .finally(() => (this.#touching = undefined)));
    }
  }
}

function throwUnknownOutcome(error: unknown): never {
  throw new StoreUnavailable(`the write may or may not have been stored: ${messageOf(error)}`, { cause: error });
}

function refusalOf(error: EtcdRefusal): Error {
  return /request is too large|larger than max/.test(error.message)
    ? new ObjectTooLarge("etcdserver: request is too large")
    : error;
}
