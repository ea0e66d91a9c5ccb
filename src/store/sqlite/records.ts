import type { DeletionRecord } from "../../model/deletion.ts";
import { mergeRecords, RECORD_BOUNDS, type DatedRecord } from "../deletions.ts";
import type { RecordQuery } from "../store.ts";
import type { Database, Statement } from "./database.ts";

/** The table of deletion records. Its writes happen inside the store's transaction. */
export class RecordTable {
  readonly #sql: Readonly<
    Record<"find" | "put" | "query" | "all" | "namespaces" | "size" | "dropOld" | "dropExcess", Statement>
  >;

  constructor(database: Database) {
    this.#sql = {
      find: database.prepare("SELECT json FROM deletions WHERE uid = ?"),
      put: database.prepare("INSERT OR REPLACE INTO deletions VALUES (?, ?, ?, ?, ?, ?, ?, ?)"),
      query: database.prepare(`SELECT json FROM deletions
        WHERE namespace = ? AND written_ms >= ? AND resource = coalesce(?, resource) AND name = coalesce(?, name)
        ORDER BY revision DESC`),
      all: database.prepare("SELECT written_ms, json FROM deletions ORDER BY revision"),
      namespaces: database.prepare("SELECT DISTINCT namespace FROM deletions"),
      size: database.prepare("SELECT sum(bytes) AS bytes FROM deletions WHERE namespace = ?"),
      dropOld: database.prepare("DELETE FROM deletions WHERE written_ms < ?"),
      dropExcess: database.prepare(`DELETE FROM deletions WHERE revision IN (
        SELECT revision FROM (
          SELECT revision, sum(bytes) OVER (ORDER BY revision DESC) AS with_newer FROM deletions WHERE namespace = ?)
        WHERE with_newer > ?)`),
    };
  }

  put(record: DeletionRecord, revision: number, nowMs: number): void {
    const { uid, namespace = "", name } = record.object;
    const earlier: { json: string } | undefined = this.#sql.find.get(uid);
    const json = JSON.stringify(mergeRecords(earlier && JSON.parse(earlier.json), record));
    this.#sql.put.run(revision, uid, namespace, record.resource, name, nowMs, Buffer.byteLength(json), json);
  }

  /** Brings these namespaces back within their size, with a tenth to spare so that it is seldom needed, and all within their age. */
  prune(namespaces: ReadonlySet<string>, oldestKeptMs: number): void {
    const { bytesPerNamespace } = RECORD_BOUNDS;
    this.#sql.dropOld.run(oldestKeptMs);
    for (const namespace of namespaces) {
      if (this.#sql.size.get(namespace).bytes > bytesPerNamespace)
        this.#sql.dropExcess.run(namespace, bytesPerNamespace * 0.9);
    }
  }

  all(): DatedRecord[] {
    const rows: { written_ms: number; json: string }[] = this.#sql.all.all();
    return rows.map((row) => ({ writtenMs: row.written_ms, record: JSON.parse(row.json) }));
  }

  namespaces(): string[] {
    const rows: { namespace: string }[] = this.#sql.namespaces.all();
    return rows.map(({ namespace }) => namespace);
  }

  query({ namespace, resource, name }: RecordQuery, nowMs: number): DeletionRecord[] {
    const rows: { json: string }[] = this.#sql.query.all(
      namespace,
      nowMs - RECORD_BOUNDS.ageMs,
      resource ?? null,
      name ?? null,
    );
    return rows.map(({ json }) => JSON.parse(json));
  }
}
