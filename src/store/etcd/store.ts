import { sleep, systemClock, type Clock } from "../../model/clock.ts";
import type { DeletionRecord } from "../../model/deletion.ts";
import { messageOf, type Log } from "../../model/log.ts";
import { ENCRYPTED_COLLECTIONS, Keyring } from "../keyring.ts";
import {
  atRevision,
  RevisionConflict,
  StoreUnavailable,
  type Change,
  type RecordQuery,
  type Sharing,
  type Snapshot,
  type Store,
  type Write,
} from "../store.ts";
import { EtcdClient, type EtcdSettings } from "./client.ts";
import { Follower } from "./follower.ts";
import { EPOCH, GUARDS, HEAD, KEYS, locationOf, objectKey, OBJECTS, openFormat } from "./layout.ts";
import { under, type Entry } from "./messages.ts";
import { recordKey, Records } from "./records.ts";
import { Writer } from "./writer.ts";

const PROBE_EVERY_MS = 1000;
/** etcd keeps between one and two of these of history, which is how long a server can be away and still resume. */
export const COMPACT_EVERY_MS = 5 * 60_000;
const PRUNE_EVERY_MS = 6 * 3600_000;
/** No key has this revision. */
const NEVER = -1;

export interface EtcdEnvironment {
  readonly clock: Clock;
  readonly log: Log;
  /** The store can never be current again, and refuses everything. Only a new one, loaded afresh, can go on. */
  onLost(reason: string): void;
}

export async function openEtcdStore(settings: EtcdSettings, environment: EtcdEnvironment): Promise<EtcdStore> {
  const client = new EtcdClient(settings);
  try {
    const { revisionOffset } = await openFormat(client);
    const { revision, entries } = await client.range({ key: HEAD });
    const [keys] = (await client.range({ key: KEYS, revision })).entries;
    if (!keys) throw new Error(`etcd lacks ${KEYS}, the key of its Secrets; restore etcd from a snapshot`);
    const marks = [...entries, keys, ...(await client.range({ key: EPOCH, revision })).entries];
    for await (const guard of client.scan({ ...under(GUARDS), revision })) marks.push(guard);
    return new EtcdStore(client, { revisionOffset, revision, marks }, environment);
  } catch (error) {
    client.close();
    throw new Error(`The store cannot be opened: ${messageOf(error)}.`, { cause: error });
  }
}

/** A store that several servers share. Each hears of all writes, its own included, from one watch. */
export class EtcdStore implements Store, Sharing {
  readonly sharing: Sharing = this;
  readonly #client: EtcdClient;
  readonly #environment: EtcdEnvironment;
  readonly #offset: number;
  readonly #follower: Follower;
  readonly #writer: Writer;
  readonly #records: Records;
  readonly #listeners = new Set<(changes: readonly Change[]) => void>();
  readonly #outageListeners = new Set<() => void>();
  /** By etcd's key, since the watch does not tell how large a removed object was. */
  readonly #sizes = new Map<string, number>();
  readonly #unfinished = new Set<Promise<unknown>>();
  readonly #stopped = new AbortController();
  /** etcd's revision at the latest write of an object. Every server that has seen the same writes has the same one. */
  #head = 0;
  /** While it is set, everything fails at once. */
  #outage: StoreUnavailable | undefined;
  #keyring = new Keyring([]);
  #isClosed = false;

  constructor(
    client: EtcdClient,
    start: { revisionOffset: number; revision: number; marks: readonly Entry[] },
    environment: EtcdEnvironment,
  ) {
    this.#client = client;
    this.#environment = environment;
    this.#offset = start.revisionOffset;
    this.#follower = new Follower(client, start.revision, {
      deliver: (entries) => this.#deliver(entries),
      onLost: (reason) => this.#lose(reason),
    });
    this.#writer = new Writer(client, this.#follower);
    this.#records = new Records(client, environment.clock);
    this.#deliver(start.marks);
    void this.#follower.run(this.#stopped.signal);
    void this.#probe();
    void this.#keepHouse();
  }

  async follow(listener: (changes: readonly Change[]) => void): Promise<Snapshot> {
    await this.catchUp();
    // What changes while the pages are read is folded in, so that the listener hears nothing before its snapshot.
    const meanwhile: (readonly Change[])[] = [];
    const collect = (changes: readonly Change[]): void => void meanwhile.push(changes);
    const latest = new Map<string, Change>();
    this.#listeners.add(collect);
    try {
      for await (const entry of this.#client.scan({ ...under(OBJECTS), revision: this.#follower.revision }))
        latest.set(entry.key, this.#changeOf(entry));
    } finally {
      this.#listeners.delete(collect);
    }
    for (const change of meanwhile.flat()) latest.set(objectKey(change), change);
    this.#listeners.add(listener);
    const objects = [...latest.values()].flatMap(({ collection, key, object }) =>
      object ? [{ collection, key, object }] : [],
    );
    return { revision: this.#head + this.#offset, objects };
  }

  write(write: Write): Promise<number> {
    if (this.#isClosed) return Promise.reject(new Error("the store is closed"));
    return this.#outage ? Promise.reject(this.#outage) : this.#track(this.#write(write));
  }

  deletionRecords(query: RecordQuery): Promise<DeletionRecord[]> {
    return this.#records.query(query);
  }

  recordedNamespaces(): Promise<string[]> {
    return this.#records.namespaces();
  }

  /** Writes again whatever is plain or under an older key. Watchers see each as changed. */
  async reencrypt(): Promise<void> {
    for (const collection of ENCRYPTED_COLLECTIONS) {
      for await (const entry of this.#client.scan(under(`${OBJECTS}${collection}/`))) {
        if (entry.value?.startsWith(this.#keyring.prefix)) continue;
        await this.catchUp(); // Its key may be newer than any that the watch has brought.
        const { key, revision, object } = this.#changeOf(entry);
        await this.write({ collection, key, expectedRevision: revision, object }).catch((error: unknown) => {
          if (!(error instanceof RevisionConflict)) throw error;
        });
      }
    }
  }

  catchUp(): Promise<void> {
    return this.#outage ? Promise.reject(this.#outage) : this.#follower.catchUp();
  }

  onOutage(listener: () => void): () => void {
    this.#outageListeners.add(listener);
    return () => this.#outageListeners.delete(listener);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    while (this.#unfinished.size > 0) await Promise.allSettled(this.#unfinished);
    this.#stopped.abort();
    this.#records.close();
    this.#client.close();
  }

  async #write(write: Write): Promise<number> {
    const { object, record } = write;
    const deadline = this.#client.deadline();
    const key = objectKey(write);
    const changes = new Map([[key, object && this.#keyring.encode(write, object)]]);
    const recorded = record ? await this.#records.valueFor(record, deadline) : "";
    if (record) changes.set(recordKey(record), recorded);
    const isCreation = write.expectedRevision === 0 && object !== undefined;
    const expectedRevision = isCreation ? 0 : write.expectedRevision - this.#offset || NEVER;
    const guards = new Map([...(write.guards ?? [])].map(([name, revision]) => [name, revision - this.#offset]));
    const revision = await this.#writer.swap({ key, expectedRevision, changes, guards }, deadline);
    if (record) this.#inBackground(this.#records.noteAdded(record.object.namespace ?? "", recorded.length));
    return revision + this.#offset;
  }

  #deliver(entries: readonly Entry[]): void {
    const changes: Change[] = [];
    try {
      for (const entry of entries) {
        if (entry.key.startsWith(OBJECTS)) changes.push(this.#changeOf(entry));
        else if (entry.key === KEYS && entry.value) this.#keyring = new Keyring(JSON.parse(entry.value));
      }
    } catch (error) {
      this.#lose(messageOf(error));
      throw error;
    }
    for (const entry of entries) {
      if (entry.key === HEAD) this.#head = entry.revision;
      this.#writer.observe(entry);
    }
    if (changes.length > 0) for (const listener of this.#listeners) listener(changes);
  }

  #changeOf({ key, revision: etcdRevision, value }: Entry): Change {
    const revision = etcdRevision + this.#offset;
    const sizeBytes = value?.length ?? this.#sizes.get(key) ?? 0;
    if (value === undefined) this.#sizes.delete(key);
    else this.#sizes.set(key, sizeBytes);
    try {
      const location = locationOf(key);
      const object = value === undefined ? undefined : atRevision(this.#keyring.decode(location, value), revision);
      return { ...location, revision, sizeBytes, object };
    } catch (error) {
      throw new Error(`etcd's key ${key} does not hold an object: ${messageOf(error)}`, { cause: error });
    }
  }

  /** A server that nobody asks anything must still find out that it is cut off, or its watchers would wait for ever. */
  async #probe(): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      try {
        await this.#follower.catchUp();
        if (signal.aborted) return;
        if (this.#outage) this.#environment.log.info("etcd answers again");
        this.#outage = undefined;
      } catch (error) {
        if (!signal.aborted) this.#beginOutage(messageOf(error));
      }
      await sleep(systemClock, PROBE_EVERY_MS, signal);
    }
  }

  #beginOutage(reason: string): void {
    if (!this.#outage) this.#environment.log.error("refusing requests until etcd answers", { error: reason });
    this.#outage = new StoreUnavailable(reason);
    for (const listener of this.#outageListeners) listener();
  }

  #lose(reason: string): void {
    if (this.#stopped.signal.aborted) return;
    this.#stopped.abort();
    this.#beginOutage(reason);
    this.#environment.onLost(reason);
  }

  /** Every server does this, which is harmless: a compaction that another has overtaken is refused. */
  async #keepHouse(): Promise<void> {
    const { signal } = this.#stopped;
    for (let round = 0; ; round++) {
      const revision = this.#follower.revision;
      await sleep(this.#environment.clock, COMPACT_EVERY_MS, signal);
      if (signal.aborted) return;
      this.#inBackground(this.#client.compact(revision));
      if (round % (PRUNE_EVERY_MS / COMPACT_EVERY_MS) === 0) this.#inBackground(this.#records.pruneAll());
    }
  }

  #inBackground(work: Promise<void>): void {
    this.#track(work).catch((error: unknown) => {
      if (!messageOf(error).includes("has been compacted"))
        this.#environment.log.warn("cannot free space in etcd", { error: messageOf(error) });
    });
  }

  #track<V>(work: Promise<V>): Promise<V> {
    const tracked = work.finally(() => this.#unfinished.delete(tracked));
    this.#unfinished.add(tracked);
    return tracked;
  }
}
