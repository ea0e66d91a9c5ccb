import { messageOf, type Log } from "../../model/log.ts";
import { ENCRYPTED_COLLECTIONS, type Keyring } from "../keyring.ts";
import type { Location } from "../store.ts";
import type { Database } from "./database.ts";

/** Puts under the present key whatever is plain or under an older one, all or nothing. No object's version changes. */
export function reencrypt(database: Database, keyring: Keyring, log: Log): void {
  const select = database.prepare("SELECT * FROM objects WHERE collection = ? AND json NOT LIKE ?");
  const rows: (Location & { json: string })[] = ENCRYPTED_COLLECTIONS.flatMap((collection) =>
    select.all(collection, `${keyring.prefix || "{"}%`),
  );
  if (rows.length === 0) return;
  const update = database.prepare("UPDATE objects SET json = ? WHERE collection = ? AND key = ?");
  database.transaction(() => {
    for (const row of rows) update.run(keyring.encode(row, keyring.decode(row, row.json)), row.collection, row.key);
  });
  log.info("encrypted stored objects with the present key", { count: rows.length });
  try {
    // The earlier text lingers in free pages and in the log until both are written afresh.
    database.exec("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
  } catch (error) {
    log.warn('the store may keep traces of unencrypted Secrets; run "underway rotate-key"', {
      error: messageOf(error),
    });
  }
}
