import type { Clock } from "../../../src/model/clock.ts";
import { Table } from "../../../src/model/table.ts";
import { mergeRecords, RECORD_BOUNDS } from "../../../src/store/deletions.ts";
import { atRevision, RevisionConflict, serialized, type Store, type Write } from "../../../src/store/store.ts";

/** What a store has made durable. It outlives the servers that open it. */
export class Backing {
  revision = 1;
  readonly collections = new Map<string, Table<object>>();
  /** By UID, the oldest first. */
  readonly records = new Map();
  onCommit = (_write: Write, _old) => {};

  table(collection: string) {
    if (!this.collections.has(collection)) this.collections.set(collection, new Table());
    return this.collections.get(collection);
  }

  *objects() {
    for (const [collection, table] of this.collections)
      for (const key of table.keys()) yield { collection, key, object: table.get(key) };
  }

  /** With the objects, and none of the deletion records. */
  copy(): Backing {
    const copy = Object.assign(new Backing(), { revision: this.revision });
    for (const { collection, key, object } of this.objects()) copy.table(collection).set(key, object);
    return copy;
  }

  /** Undefined if the write loses its comparison. */
  commit(write: Write, nowMs: number) {
    const { collection, key, expectedRevision, record } = write;
    const old = this.table(collection).get(key);
    if (Number(old?.metadata.resourceVersion ?? 0) !== expectedRevision || !(old ?? write.object)) return undefined;
    const revision = ++this.revision;
    const object = write.object && atRevision(write.object, revision);
    this.table(collection).set(key, object);
    if (record) this.#keep(record, nowMs);
    this.onCommit(write, old);
    return { collection, key, revision, object, sizeBytes: serialized(object ?? old).length };
  }

  #keep(later, writtenMs: number): void {
    const { uid, namespace = "" } = later.object;
    const record = mergeRecords(this.records.get(uid)?.record, later);
    this.records.delete(uid);
    this.records.set(uid, { record, namespace, writtenMs, bytes: JSON.stringify(record).length });
    let bytes = 0;
    for (const [key, kept] of [...this.records].toReversed())
      if (kept.namespace === namespace && (bytes += kept.bytes) > RECORD_BOUNDS.bytesPerNamespace)
        this.records.delete(key);
  }
}

/** `sync` lasts as long as a commit takes. `survives` is asked before and after each, and may end the process. */
export function openMemoryStore(backing: Backing, clock: Clock, sync = async () => {}, survives = () => true): Store {
  const listeners = [];
  let latest: Promise<unknown> = Promise.resolve();
  let isClosed = false;

  async function commit(write: Write): Promise<number> {
    const change = survives() && backing.commit(write, clock.nowMs());
    if (!survives()) return new Promise(() => {});
    if (!change) throw new RevisionConflict(`${write.key} is not at revision ${write.expectedRevision}`);
    for (const listener of listeners) listener([change]);
    return change.revision;
  }

  return {
    async follow(listener) {
      listeners.push(listener);
      return { revision: backing.revision, objects: [...backing.objects()] };
    },
    write(write) {
      if (isClosed) return Promise.reject(new Error("the store is closed"));
      return (latest = sync().then(() => commit(write)));
    },
    async deletionRecords({ namespace, resource, name }) {
      const isAsked = ({ record, writtenMs, ...kept }) =>
        writtenMs >= clock.nowMs() - RECORD_BOUNDS.ageMs &&
        kept.namespace === namespace &&
        record.resource === (resource ?? record.resource) &&
        record.object.name === (name ?? record.object.name);
      return [...backing.records.values()]
        .filter(isAsked)
        .map(({ record }) => record)
        .toReversed();
    },
    recordedNamespaces: async () => [...new Set(Array.from(backing.records.values(), ({ namespace }) => namespace))],
    async close() {
      isClosed = true;
      await latest.catch(() => {});
    },
  };
}
