// Moves another store's contents into an etcd that holds no cluster.
import type { DatedRecord } from "../deletions.ts";
import { generateStoreKey, Keyring } from "../keyring.ts";
import type { Snapshot } from "../store.ts";
import { EtcdClient, type EtcdSettings } from "./client.ts";
import { establish, FORMAT, objectKey, openFormat, ROOT, SHARED } from "./layout.ts";
import { under } from "./messages.ts";
import { KEYS_PER_TRANSACTION, recordKey } from "./records.ts";

/** Well below etcd's default limit of 1.5 MiB for a request. */
const BYTES_PER_TRANSACTION = 2 ** 19;

export interface Contents extends Snapshot {
  /** Oldest first. */
  readonly records: Iterable<DatedRecord>;
  /** See `SHARED`. */
  readonly shared: string;
}

/**
 * Copies, reads everything back and compares, and only then marks the copy as a cluster. No server opens a copy that was
 * interrupted, and the next import replaces it. Every object gets a version above any that the source gave out.
 */
export async function importIntoEtcd(settings: EtcdSettings, contents: Contents): Promise<void> {
  const storeKey = generateStoreKey();
  const keyring = new Keyring([storeKey]);
  const wanted = new Map<string, string>([[SHARED, contents.shared]]);
  for (const stored of contents.objects) wanted.set(objectKey(stored), keyring.encode(stored, stored.object));
  for (const dated of contents.records) wanted.set(recordKey(dated.record), JSON.stringify(dated));

  const client = new EtcdClient(settings);
  try {
    if (await client.get(FORMAT)) {
      // The caller may have been interrupted after this very import, before it could take note.
      const isSameSource = (await client.get(SHARED))?.value === contents.shared;
      if (isSameSource && (await openFormat(client)).revisionOffset === contents.revision) return;
      throw new Error(`etcd already holds a cluster under ${ROOT}`);
    }
    const changes = new Map<string, string | undefined>(wanted);
    for await (const { key } of client.scan({ ...under(ROOT), keysOnly: true })) changes.set(key, wanted.get(key));
    for (const batch of batches(changes)) await store(client, batch);
    await verify(client, wanted);
    await establish(client, contents.revision, storeKey);
  } finally {
    client.close();
  }
}

function* batches(changes: ReadonlyMap<string, string | undefined>): Generator<Map<string, string | undefined>> {
  let batch = new Map<string, string | undefined>();
  let bytes = 0;
  for (const [key, value] of changes) {
    const size = Buffer.byteLength(value ?? "");
    if (batch.size === KEYS_PER_TRANSACTION || (batch.size > 0 && bytes + size > BYTES_PER_TRANSACTION)) {
      yield batch;
      batch = new Map();
      bytes = 0;
    }
    batch.set(key, value);
    bytes += size;
  }
  yield batch;
}

async function store(client: EtcdClient, changes: ReadonlyMap<string, string | undefined>): Promise<void> {
  // The expectation also keeps a copy of this request that was held up from landing in the running cluster.
  const { succeeded } = await client
    .persist(() => client.transact({ expect: new Map([[FORMAT, 0]]), changes }))
    .catch((error: Error) => {
      throw new Error(`${[...changes.keys()][0]} cannot be stored: ${error.message}`, { cause: error });
    });
  if (!succeeded) throw new Error("a server has started another cluster on this etcd meanwhile");
}

async function verify(client: EtcdClient, wanted: ReadonlyMap<string, string>): Promise<void> {
  const unseen = new Set(wanted.keys());
  for await (const { key, value } of client.scan(under(ROOT))) {
    if (value !== wanted.get(key)) throw new Error(`etcd's copy of ${key} differs from the original`);
    unseen.delete(key);
  }
  for (const key of unseen) throw new Error(`etcd's copy lacks ${key}`);
}
