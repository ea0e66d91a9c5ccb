import { closeSync, existsSync, openSync, readSync, writeFileSync } from "node:fs";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { messageOf } from "../../model/log.ts";

export type Statement = ReturnType<DatabaseSyncInstance["prepare"]>;

/** A connection that prepares each statement once. */
export class Database {
  readonly #connection: DatabaseSyncInstance;
  readonly #statements = new Map<string, Statement>();

  constructor(path: string) {
    this.#connection = new DatabaseSync(path);
  }

  exec(sql: string): void {
    this.#connection.exec(sql);
  }

  prepare(sql: string): Statement {
    const statement = this.#statements.get(sql) ?? this.#connection.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }

  pragma(name: string): number {
    return Number(this.prepare(`PRAGMA ${name}`).all()[0][name]);
  }

  transaction<V>(work: () => V): V {
    this.exec("BEGIN IMMEDIATE");
    try {
      const result = work();
      this.exec("COMMIT");
      return result;
    } catch (error) {
      if (this.#connection.isTransaction) this.exec("ROLLBACK");
      throw error;
    }
  }

  /**
   * Folds the log into the file and lets go of the lock. Closing alone would do neither until the garbage collector had
   * finalized every statement. A lock is only given up by the first read after the mode has changed.
   */
  release(): void {
    this.exec("PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; SELECT count(*) FROM sqlite_schema");
  }

  close(): void {
    this.#connection.close();
  }
}

/** "Undw", in the file's header. */
const APPLICATION_ID = 0x556e6477;

const INCREMENTAL = 2;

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
  "-- From format 2 on, an object's `json` may be encrypted: see Keyring.",
];

export const FORMAT_VERSION = MIGRATIONS.length;

/** The size to which the write-ahead log is cut back after each checkpoint. */
export const LOG_LIMIT_BYTES = 4 * 2 ** 20;

/** Opens the file for this process alone, creating it or bringing it up to date. One that is not ours is left untouched. */
export function openDatabase(path: string): Database {
  if (!existsSync(path)) writeFileSync(path, "", { flag: "a", mode: 0o600 });
  let database: Database | undefined;
  try {
    // Even reading through SQLite would fold a log that a crash has left into the file.
    requireKnownFormat(formatInHeader(path));
    database = new Database(path);
    bringUpToDate(database);
    return database;
  } catch (error) {
    database?.close();
    throw cannotOpen(path, error);
  }
}

function cannotOpen(path: string, error: unknown): Error {
  const said = messageOf(error);
  const cause = said.includes("locked")
    ? "another server has it open"
    : /malformed|not a database|damaged|no such table/.test(said)
      ? `${said}; keep a copy of it, and go back to a backup with "underway restore"`
      : said.includes("disk is full")
        ? "its disk is full; make room there"
        : said;
  return new Error(`The store ${path} cannot be opened: ${cause}.`, { cause: error });
}

function bringUpToDate(database: Database): void {
  database.exec("PRAGMA locking_mode = EXCLUSIVE");
  const version = formatOf(database);
  const finding: string = database.prepare("PRAGMA quick_check(1)").all()[0].quick_check;
  if (finding !== "ok") throw new Error(`it is damaged (${finding.split("\n").at(-1)})`);
  // Setting it is a write even if nothing changes, and would keep a server on a full disk from starting.
  if (database.pragma("auto_vacuum") !== INCREMENTAL) database.exec(`PRAGMA auto_vacuum = ${INCREMENTAL}`);
  database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                   PRAGMA journal_size_limit = ${LOG_LIMIT_BYTES}; PRAGMA cache_size = -2000`);
  database.transaction(() => {
    if (version === FORMAT_VERSION) return;
    for (const migration of MIGRATIONS.slice(version)) database.exec(migration);
    database.exec(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${FORMAT_VERSION}`);
  });
  // This puts the format in the file's own header, where an older release looks for it.
  if (version < FORMAT_VERSION) database.exec("PRAGMA wal_checkpoint");
}

/** Zero unless the file is ours. */
function formatInHeader(path: string): number {
  const [header, fd] = [Buffer.alloc(72), openSync(path, "r")];
  try {
    readSync(fd, header);
  } finally {
    closeSync(fd);
  }
  return header.readUInt32BE(68) === APPLICATION_ID ? header.readUInt32BE(60) : 0;
}

function formatOf(database: Database): number {
  const version = database.pragma("user_version");
  const isEmpty = database.pragma("schema_version") === 0;
  if (!isEmpty && database.pragma("application_id") !== APPLICATION_ID) throw new Error("it is not an Underway store");
  requireKnownFormat(version);
  return version;
}

function requireKnownFormat(version: number): void {
  if (version <= FORMAT_VERSION) return;
  throw new Error(
    `it has format ${version}, and this version reads up to format ${FORMAT_VERSION}; use a newer Underway`,
  );
}

/** For a store that no server has open. Its objects keep their versions, and the next write's is this much higher. */
export function skipRevisions(path: string, count: number): void {
  const database = openDatabase(path);
  database.prepare("UPDATE revision SET latest = latest + ?").run(BigInt(count));
  database.release();
  database.close();
}
