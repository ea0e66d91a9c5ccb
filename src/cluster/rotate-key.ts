// Replaces the key that encrypts Secrets at rest.
import { existsSync } from "node:fs";
import { systemClock } from "../model/clock.ts";
import { silentLog } from "../model/log.ts";
import { rotateEtcdKey } from "../store/etcd/rotate.ts";
import { generateStoreKey } from "../store/keyring.ts";
import { openSqliteStore } from "../store/sqlite/store.ts";
import { readCredentials } from "./credentials.ts";
import type { ClusterDir } from "./directory.ts";
import { writeRecord } from "./files.ts";
import { exclusively } from "./lifecycle.ts";
import { readSettings, SERVER } from "./settings.ts";
import { etcdSettings, requireOwnCluster } from "./shared-store.ts";
import { supervisorOf } from "./supervisor.ts";

/** An interrupted run loses nothing: the new key is stored before it is used, and the old one goes last. */
export function rotateStoreKey(dir: ClusterDir, say: (line: string) => void): Promise<void> {
  dir.requireCluster();
  const environment = { clock: systemClock, log: silentLog };
  return exclusively(dir, say, async () => {
    const { etcd } = readSettings(dir);
    if (!etcd && !existsSync(dir.store)) throw new Error(`${dir.path} has no store; name a server's with --dir.`);
    const credentials = readCredentials(dir);
    if (etcd) {
      await requireOwnCluster(etcd, { dir, credentials });
      return rotateEtcdKey(etcdSettings(etcd), environment);
    }
    if (supervisorOf(dir, SERVER)) throw new Error('The server is running; stop it first, as with "underway down".');
    const key = generateStoreKey();
    const keys = [key, ...(credentials.storeKeys ?? [])];
    writeRecord(dir.credentials, { ...credentials, storeKeys: keys });
    await openSqliteStore(dir.store, { ...environment, keys }).close();
    writeRecord(dir.credentials, { ...credentials, storeKeys: [key] });
  });
}
