// What is kept in etcd, and under which keys.
import { generateStoreKey } from "../keyring.ts";
import type { Location } from "../store.ts";
import type { EtcdClient } from "./client.ts";
import { under } from "./messages.ts";

export const ROOT = "/underway/";
/** `<collection>/<key>`: an object as a Keyring writes it, without its resource version. */
export const OBJECTS = `${ROOT}objects/`;
/** `<namespace>/<uid>`: a DatedRecord. */
export const RECORDS = `${ROOT}deletions/`;
/** `<name>`: which server last wrote under this guard. */
export const GUARDS = `${ROOT}guards/`;
/** The id of the latest write of an object. Its revision is how far a cache must be to be current. */
export const HEAD = `${ROOT}head`;
/** Every write expects this key's revision, so to touch it is to cancel all that are still on their way. */
export const EPOCH = `${ROOT}epoch`;
/** A Format. It is stored last, so whatever stands under the root without it is an unfinished migration. */
export const FORMAT = `${ROOT}format`;
/** What all servers of the cluster must agree on. The store does not look into it. */
export const SHARED = `${ROOT}shared`;
/** The Keyring's keys, as a JSON list. Format 1 had none. */
export const KEYS = `${ROOT}keys`;

export const FORMAT_VERSION = 2;

export interface Format {
  readonly version: number;
  /** Added to etcd's revisions, so that they go on from where the cluster's earlier store ended. */
  readonly revisionOffset: number;
}

export function objectKey({ collection, key }: Location): string {
  return `${OBJECTS}${collection}/${key}`;
}

export function locationOf(etcdKey: string): Location {
  const slash = etcdKey.indexOf("/", OBJECTS.length);
  return { collection: etcdKey.slice(OBJECTS.length, slash), key: etcdKey.slice(slash + 1) };
}

/** Makes what is under the root a cluster of this format, unless the format's key is no longer at `expected`. */
export async function establish(client: EtcdClient, revisionOffset: number, key: string, expected = 0): Promise<void> {
  const format: Format = { version: FORMAT_VERSION, revisionOffset };
  const changes = new Map([
    [FORMAT, JSON.stringify(format)],
    [KEYS, JSON.stringify([key])],
  ]);
  if (expected === 0) changes.set(HEAD, "");
  await client.persist(() => client.transact({ expect: new Map([[FORMAT, expected]]), changes }));
}

export async function isEmpty(client: EtcdClient): Promise<boolean> {
  return (await client.range({ ...under(ROOT), limit: 1, keysOnly: true })).entries.length === 0;
}

/** Reads the format, after starting a cluster or updating an older one. What this version cannot read is left untouched. */
export async function openFormat(client: EtcdClient): Promise<Format> {
  if (await isEmpty(client)) await establish(client, 0, generateStoreKey());
  const stored = await client.get(FORMAT);
  if (!stored?.value) throw new Error(`etcd holds an unfinished migration under ${ROOT}; run "underway migrate" again`);
  const format: Format = JSON.parse(stored.value);
  if (format.version > FORMAT_VERSION) {
    throw new Error(
      `etcd holds format ${format.version}, and this version reads up to format ${FORMAT_VERSION}; use a newer Underway`,
    );
  }
  if (format.version === FORMAT_VERSION) return format;
  await establish(client, format.revisionOffset, generateStoreKey(), stored.revision);
  return openFormat(client);
}

/** Stores what the servers share, unless another server already has. Resolves to what is stored. */
export async function agreeOn(client: EtcdClient, proposal: string): Promise<string> {
  const transaction = { expect: new Map([[SHARED, 0]]), changes: new Map([[SHARED, proposal]]) };
  await client.persist(() => client.transact(transaction));
  return (await client.get(SHARED))?.value ?? proposal;
}
