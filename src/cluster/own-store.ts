// The store of a cluster that has one server.
import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { openSqliteStore, type SqliteEnvironment } from "../store/sqlite/store.ts";
import type { Store } from "../store/store.ts";
import type { ClusterDir } from "./directory.ts";

/** Beside the store's folder, so that it outlives the loss of that. */
const MARKER = "store.created";

/** Makes the store at the first start, and never again: nodes would take an empty one at its word, and end their pods. */
export function openOwnStore(dir: ClusterDir, environment: SqliteEnvironment): Store {
  const marker = join(dir.path, MARKER);
  if (existsSync(marker) && !statSync(dir.store, { throwIfNoEntry: false })?.size) {
    throw new Error(
      `The store ${dir.store} is missing or empty; put it back, go back to a backup with "underway restore", ` +
        'or start afresh with "underway delete".',
    );
  }
  mkdirSync(dirname(dir.store), { recursive: true, mode: 0o700 });
  const store = openSqliteStore(dir.store, environment);
  writeFileSync(marker, "", { flag: "a", mode: 0o600 });
  return store;
}
