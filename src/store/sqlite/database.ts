import { closeSync, openSync } from "node:fs";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { messageOf } from "../../model/log.ts";

export type Database = DatabaseSyncInstance;
export type Statement = ReturnType<Database["prepare"]>;

/** "Undw", in the file's header. */
const APPLICATION_ID = 0x556e6477;

/** Step n takes a file from format n to format n + 1. Steps are only ever added. */
const MIGRATIONS = [
  `CREATE TABLE revision (latest INTEGER NOT NULL);
   INSERT INTO revision VALUES (1);
   CREATE TABLE objects (
     collection TEXT NOT NULL, key TEXT NOT NULL, revision INTEGER NOT NULL, json TEXT NOT NULL,
     PRIMARY KEY (collection, key));
   CREATE TABLE deletions (
     revision INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL, resource TEXT NOT NULL,
     name TEXT NOT NULL, written_ms INTEGER NOT NULL, bytes INTEGER NOT NULL, json TEXT NOT NULL);
   CREATE INDEX deletions_by_namespace ON deletions (namespace, revision, bytes);
   CREATE INDEX deletions_by_age ON deletions (written_ms);`,
];

export const FORMAT_VERSION = MIGRATIONS.length;

/** The size to which the write-ahead log is cut back after each checkpoint. */
export const LOG_LIMIT_BYTES = 4 * 2 ** 20;

/** Opens the file for this process alone, creating it or bringing it up to date. One that is not ours is left untouched. */
export function openDatabase(path: string): Database {
  closeSync(openSync(path, "a", 0o600));
  const database = new DatabaseSync(path);
  try {
    database.exec("PRAGMA locking_mode = EXCLUSIVE");
    const version = formatOf(database);
    database.exec(`PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                   PRAGMA journal_size_limit = ${LOG_LIMIT_BYTES}; PRAGMA cache_size = -2000`);
    transaction(database, () => {
      if (version === FORMAT_VERSION) return;
      for (const migration of MIGRATIONS.slice(version)) database.exec(migration);
      database.exec(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${FORMAT_VERSION}`);
    });
    return database;
  } catch (error) {
    database.close();
    const cause = messageOf(error).includes("locked") ? "another server has it open" : messageOf(error);
    throw new Error(`The store ${path} cannot be opened: ${cause}.`, { cause: error });
  }
}

function formatOf(database: Database): number {
  const version = pragma(database, "user_version");
  const isEmpty = pragma(database, "schema_version") === 0;
  if (!isEmpty && pragma(database, "application_id") !== APPLICATION_ID) throw new Error("it is not an Underway store");
  if (version > FORMAT_VERSION) {
    throw new Error(
      `it has format ${version}, and this version reads up to format ${FORMAT_VERSION}; use a newer Underway`,
    );
  }
  return version;
}

export function pragma(database: Database, name: string): number {
  return Number(database.prepare(`PRAGMA ${name}`).get()[name]);
}

export function transaction<V>(database: Database, work: () => V): V {
  database.exec("BEGIN IMMEDIATE");
  try {
    const result = work();
    database.exec("COMMIT");
    return result;
  } catch (error) {
    if (database.isTransaction) database.exec("ROLLBACK");
    throw error;
  }
}
