import type { Clock } from "../../model/clock.ts";
import type { DeletionRecord } from "../../model/deletion.ts";
import { messageOf, type Log } from "../../model/log.ts";
import { Sharing } from "../../model/sharing.ts";
import { type DatedRecord, Horizon } from "../deletions.ts";
import { Keyring, MissingKey } from "../keyring.ts";
import {
  atRevision,
  ObjectTooLarge,
  RevisionConflict,
  type Change,
  type RecordQuery,
  type Snapshot,
  type Store,
  type Write,
} from "../store.ts";
import { openDatabase, type Database, type Statement } from "./database.ts";
import { RecordTable } from "./records.ts";
import { reencrypt } from "./reencrypt.ts";

/** Bounds how long one commit keeps the event loop, and how far the log can grow past its limit. */
const LARGEST_BATCH = 256;
/** After this many bytes are written or freed, free pages beyond a reserve go back to the file system. */
const COMPACT_EVERY_BYTES = 2 ** 20;
const RESERVE_PAGES = 256;
/** Twice a request's body, for the sake of managed fields. Patches could otherwise grow an object without end. */
const LARGEST_OBJECT_BYTES = 6 * 2 ** 20;

interface Pending {
  readonly write: Write;
  resolve(revision: number): void;
  reject(error: unknown): void;
}

export interface SqliteEnvironment {
  readonly clock: Clock;
  readonly log: Log;
  /** See Keyring. Without any, nothing is encrypted. */
  readonly keys: readonly string[] | undefined;
}

export function openSqliteStore(path: string, { clock, log, keys = [] }: SqliteEnvironment): SqliteStore {
  const database = openDatabase(path);
  try {
    const keyring = new Keyring(keys);
    reencrypt(database, keyring, log);
    return new SqliteStore(database, keyring, clock, log);
  } catch (error) {
    database.release();
    database.close();
    const remedy = error instanceof MissingKey ? "; restore the credentials.json that belongs to this store" : "";
    throw new Error(`The store ${path} cannot be opened: ${messageOf(error)}${remedy}.`, { cause: error });
  }
}

/**
 * The file holds only the current objects and the deletion records. History lives in the watch cache, so after a
 * restart watchers list again. All writes of one turn of the event loop share a transaction, and so one sync.
 */
export class SqliteStore implements Store {
  readonly #database: Database;
  readonly #keyring: Keyring;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #records: RecordTable;
  readonly #horizon: Horizon;
  readonly #sql: Readonly<Record<"insert" | "update" | "remove" | "setRevision", Statement>>;
  readonly #listeners: ((changes: readonly Change[]) => void)[] = [];
  readonly #pending: Pending[] = [];
  #revision: number;
  #bytesSinceCompaction = 0;
  #isClosed = false;

  constructor(database: Database, keyring: Keyring, clock: Clock, log: Log) {
    this.#database = database;
    this.#keyring = keyring;
    this.#clock = clock;
    this.#log = log;
    this.#records = new RecordTable(database);
    this.#horizon = new Horizon(clock);
    this.#revision = database.prepare("SELECT latest FROM revision").get().latest;
    this.#sql = {
      insert: database.prepare("INSERT INTO objects VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"),
      update: database.prepare(
        "UPDATE objects SET revision = ?, json = ? WHERE collection = ? AND key = ? AND revision = ?",
      ),
      remove: database.prepare(
        "DELETE FROM objects WHERE collection = ? AND key = ? AND revision = ? RETURNING length(json) AS bytes",
      ),
      setRevision: database.prepare("UPDATE revision SET latest = ?"),
    };
  }

  async follow(listener: (changes: readonly Change[]) => void): Promise<Snapshot> {
    const objects = [];
    // At once, so that the parts which are not kept never reach the old generation of the heap.
    const sharings = new Map<string, Sharing>();
    for (const { collection, key, revision, json } of this.#database.prepare("SELECT * FROM objects").iterate()) {
      const sharing = sharings.get(collection) ?? new Sharing();
      sharings.set(collection, sharing);
      const object = sharing.freeze(atRevision(this.#keyring.decode({ collection, key }, json), revision));
      objects.push({ collection, key, object });
    }
    this.#listeners.push(listener);
    return { revision: this.#revision, objects };
  }

  write(write: Write): Promise<number> {
    if (this.#isClosed) return Promise.reject(new Error("the store is closed"));
    return new Promise((resolve, reject) => {
      if (this.#pending.push({ write, resolve, reject }) === 1) setImmediate(() => this.#flush());
    });
  }

  async deletionRecords(query: RecordQuery): Promise<DeletionRecord[]> {
    return this.#records.query(query, this.#clock.nowMs());
  }

  async recordedNamespaces(): Promise<string[]> {
    return this.#records.namespaces();
  }

  /** Those of every namespace, oldest first. */
  allRecords(): DatedRecord[] {
    return this.#records.all();
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    while (this.#pending.length > 0) this.#flush();
    this.#horizon.close();
    this.#database.release();
    this.#database.close();
  }

  #flush(): void {
    const batch = this.#pending.splice(0, LARGEST_BATCH);
    if (batch.length === 0) return;
    if (this.#pending.length > 0) setImmediate(() => this.#flush());
    let outcomes: (Change | Error)[];
    try {
      outcomes = this.#database.transaction(() => this.#apply(batch.map(({ write }) => write)));
    } catch (error) {
      this.#log.error("the store could not commit", { error: messageOf(error) });
      for (const { reject } of batch)
        reject(new Error(`the store could not commit: ${messageOf(error)}`, { cause: error }));
      return;
    }

    // Only now, after the sync, may anyone learn of the changes: followers first, so that a writer can read its write.
    const changes = outcomes.filter((outcome): outcome is Change => !(outcome instanceof Error));
    this.#revision += changes.length;
    if (changes.length > 0) for (const listener of this.#listeners) listener(changes);
    outcomes.forEach((outcome, index) =>
      outcome instanceof Error ? batch[index]?.reject(outcome) : batch[index]?.resolve(outcome.revision),
    );
    this.#compact(changes);
  }

  /** Returns each write's change, or why it was refused. */
  #apply(writes: readonly Write[]): (Change | Error)[] {
    const nowMs = this.#clock.nowMs();
    const recordedIn = new Set<string>();
    let revision = this.#revision;
    const outcomes = writes.map((write) => {
      const sizeBytes = this.#swap(write, revision + 1);
      if (sizeBytes instanceof Error) return sizeBytes;
      const { collection, key, object, record, expectedRevision } = write;
      if (sizeBytes === undefined)
        return new RevisionConflict(`${collection} ${key} is not at revision ${expectedRevision}`);
      revision++;
      if (record) {
        this.#records.put(record, revision, nowMs);
        recordedIn.add(record.object.namespace ?? "");
      }
      return { collection, key, revision, sizeBytes, object: object && atRevision(object, revision) };
    });
    if (recordedIn.size > 0) this.#records.prune(recordedIn, this.#horizon.oldestKeptMs());
    if (revision > this.#revision) this.#sql.setRevision.run(revision);
    return outcomes;
  }

  /** Compares and swaps one row. Returns the size written or removed, or undefined if the comparison fails. */
  #swap(write: Write, revision: number): number | undefined | ObjectTooLarge {
    const { collection, key, expectedRevision, object, record } = write;
    if (!object) return this.#sql.remove.all(collection, key, expectedRevision)[0]?.bytes;
    const json = this.#keyring.encode({ collection, key }, object);
    // Any object can be marked for deletion, and one that is past the limit can still shrink.
    if (!record && json.length > LARGEST_OBJECT_BYTES && json.length > this.#storedSize(collection, key))
      return new ObjectTooLarge(`the object would have ${json.length} bytes, and the limit is ${LARGEST_OBJECT_BYTES}`);
    const { changes } =
      expectedRevision === 0
        ? this.#sql.insert.run(collection, key, revision, json)
        : this.#sql.update.run(revision, json, collection, key, expectedRevision);
    return changes > 0 ? json.length : undefined;
  }

  #storedSize(collection: string, key: string): number {
    const select = this.#database.prepare("SELECT json FROM objects WHERE collection = ? AND key = ?");
    return select.all(collection, key)[0]?.json.length ?? 0;
  }

  #compact(changes: readonly Change[]): void {
    for (const { sizeBytes } of changes) this.#bytesSinceCompaction += sizeBytes;
    if (this.#bytesSinceCompaction < COMPACT_EVERY_BYTES) return;
    this.#bytesSinceCompaction = 0;
    try {
      const excess = this.#database.pragma("freelist_count") - RESERVE_PAGES;
      if (excess > 0) this.#database.exec(`PRAGMA incremental_vacuum(${excess})`);
    } catch (error) {
      this.#log.warn("the store could not give back free space", { error: messageOf(error) });
    }
  }
}
