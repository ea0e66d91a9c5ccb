// Moves a stopped cluster from SQLite to etcd.
import { existsSync, renameSync } from "node:fs";
import { systemClock } from "../model/clock.ts";
import { messageOf, silentLog } from "../model/log.ts";
import { importIntoEtcd } from "../store/etcd/import.ts";
import { openSqliteStore } from "../store/sqlite/store.ts";
import { readCredentials } from "./credentials.ts";
import type { ClusterDir } from "./directory.ts";
import { writeRecord } from "./files.ts";
import { exclusively } from "./lifecycle.ts";
import { type EtcdAccess, readSettings, SERVER } from "./settings.ts";
import { etcdSettings, sharedOf } from "./shared-store.ts";
import { supervisorOf } from "./supervisor.ts";

export interface Migration {
  readonly objects: number;
  readonly records: number;
  /** Where the SQLite file now is. */
  readonly keptAt: string;
}

/** The cluster stays on SQLite until the copy is verified, and a run that was interrupted can be repeated. */
export function migrateToEtcd(dir: ClusterDir, etcd: EtcdAccess, say: (line: string) => void): Promise<Migration> {
  dir.requireCluster();
  return exclusively(dir, say, async () => {
    const settings = readSettings(dir);
    if (settings.etcd) throw new Error(`The cluster is already on etcd, at ${settings.etcd.urls.join(",")}.`);
    if (!existsSync(dir.store)) throw new Error(`${dir.path} has no store to move; name a server's with --dir.`);
    if (supervisorOf(dir, SERVER)) throw new Error('The server is running; stop it first, as with "underway down".');

    const credentials = readCredentials(dir);
    const store = openSqliteStore(dir.store, { clock: systemClock, log: silentLog, keys: credentials.storeKeys });
    const keptAt = `${dir.store}.migrated`;
    try {
      const snapshot = await store.follow(() => {});
      const [objects, records] = [[...snapshot.objects], store.allRecords()];
      const shared = JSON.stringify(sharedOf(settings, credentials));
      await importIntoEtcd(etcdSettings(etcd), { revision: snapshot.revision, objects, records, shared }).catch(
        (error: unknown) => {
          throw new Error(`The cluster stays on SQLite: ${messageOf(error)}.`, { cause: error });
        },
      );
      writeRecord(dir.settings, { ...settings, etcd });
      await store.close();
      renameSync(dir.store, keptAt);
      return { objects: objects.length, records: records.length, keptAt };
    } finally {
      await store.close();
    }
  });
}
