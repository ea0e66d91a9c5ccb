import type { Clock } from "../../model/clock.ts";
import type { DeletionRecord } from "../../model/deletion.ts";
import { Horizon, mergeRecords, RECORD_BOUNDS, type DatedRecord } from "../deletions.ts";
import type { RecordQuery } from "../store.ts";
import type { Deadline, EtcdClient } from "./client.ts";
import { RECORDS } from "./layout.ts";
import { under } from "./messages.ts";

/** A server prunes a namespace at its first record there, and whenever it has added this much. */
const PRUNE_EVERY_BYTES = RECORD_BOUNDS.bytesPerNamespace / 16;
/** Below etcd's default limit of 128 operations. */
export const KEYS_PER_TRANSACTION = 100;

type Stored = DatedRecord & { readonly key: string; readonly revision: number; readonly bytes: number };

export function recordKey({ object: { namespace = "", uid } }: DeletionRecord): string {
  return `${RECORDS}${namespace}/${uid}`;
}

/** The deletion records. Reading applies the bounds exactly, and pruning follows to free the space. */
export class Records {
  readonly #client: EtcdClient;
  readonly #clock: Clock;
  readonly #horizon: Horizon;
  /** By namespace, the bytes that this server has added since it last pruned there. */
  readonly #added = new Map<string, number>();

  constructor(client: EtcdClient, clock: Clock) {
    this.#client = client;
    this.#clock = clock;
    this.#horizon = new Horizon(clock);
  }

  close(): void {
    this.#horizon.close();
  }

  /** A record changes only together with its object, so the object's comparison covers this read too. */
  async valueFor(record: DeletionRecord, deadline: Deadline): Promise<string> {
    const stored = (await this.#client.get(recordKey(record), deadline))?.value;
    const earlier: DatedRecord | undefined = stored && JSON.parse(stored);
    const dated: DatedRecord = { writtenMs: this.#clock.nowMs(), record: mergeRecords(earlier?.record, record) };
    return JSON.stringify(dated);
  }

  async query({ namespace, resource, name }: RecordQuery): Promise<DeletionRecord[]> {
    return (await this.#read(namespace, this.#clock.nowMs() - RECORD_BOUNDS.ageMs)).kept
      .map(({ record }) => record)
      .filter((it) => it.resource === (resource ?? it.resource) && it.object.name === (name ?? it.object.name));
  }

  async noteAdded(namespace: string, bytes: number): Promise<void> {
    const added = (this.#added.get(namespace) ?? Infinity) + bytes;
    this.#added.set(namespace, added > PRUNE_EVERY_BYTES ? 0 : added);
    if (added > PRUNE_EVERY_BYTES) await this.#prune(namespace);
  }

  /** Reaches the namespaces in which nothing is deleted any more, too. */
  async pruneAll(): Promise<void> {
    this.#added.clear();
    for (const namespace of await this.namespaces()) await this.#prune(namespace);
  }

  async namespaces(): Promise<string[]> {
    const namespaces = new Set<string>();
    for await (const { key } of this.#client.scan({ ...under(RECORDS), keysOnly: true }))
      namespaces.add(key.slice(RECORDS.length, key.lastIndexOf("/")));
    return [...namespaces];
  }

  async #prune(namespace: string): Promise<void> {
    const { excess } = await this.#read(namespace, this.#horizon.oldestKeptMs());
    while (excess.length > 0) {
      const batch = excess.splice(0, KEYS_PER_TRANSACTION);
      await this.#client.transact({
        expect: new Map(batch.map(({ key, revision }) => [key, revision])),
        changes: new Map(batch.map(({ key }) => [key, undefined])),
      });
    }
  }

  /** A namespace's records, newest first. */
  async #read(namespace: string, oldestMs: number): Promise<{ kept: Stored[]; excess: Stored[] }> {
    const all: Stored[] = [];
    for await (const { key, revision, value = "" } of this.#client.scan(under(`${RECORDS}${namespace}/`)))
      all.push({ ...JSON.parse(value), key, revision, bytes: Buffer.byteLength(value) });
    all.sort((a, b) => b.revision - a.revision || b.writtenMs - a.writtenMs);
    const kept: Stored[] = [];
    const excess: Stored[] = [];
    let bytes = 0;
    for (const stored of all) {
      bytes += stored.bytes;
      (bytes <= RECORD_BOUNDS.bytesPerNamespace && stored.writtenMs >= oldestMs ? kept : excess).push(stored);
    }
    return { kept, excess };
  }
}
