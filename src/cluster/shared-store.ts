// A cluster whose store is etcd. Its servers also find there what they must have in common: the keys and the ranges.
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import { messageOf } from "../model/log.ts";
import { EtcdClient, type EtcdSettings } from "../store/etcd/client.ts";
import { agreeOn, openFormat, SHARED } from "../store/etcd/layout.ts";
import { openEtcdStore } from "../store/etcd/store.ts";
import type { Store } from "../store/store.ts";
import { type Credentials, renewed } from "./credentials.ts";
import type { Daemon } from "./daemon.ts";
import type { ClusterSettings, EtcdAccess } from "./settings.ts";

/** A server that starts, or a migration, waits this long for an etcd that is starting too. */
const STARTING = { patienceMs: 20_000 };

/** Its form is part of the format of what etcd holds. */
export interface Shared {
  readonly keys: Pick<Credentials, "ca" | "frontProxyCa" | "serviceAccountKey">;
  readonly ranges: Pick<ClusterSettings, "clusterCidr" | "serviceCidr" | "clusterDomain">;
}

export function sharedOf(settings: ClusterSettings, { ca, frontProxyCa, serviceAccountKey }: Credentials): Shared {
  const { clusterCidr, serviceCidr, clusterDomain } = settings;
  return { keys: { ca, frontProxyCa, serviceAccountKey }, ranges: { clusterCidr, serviceCidr, clusterDomain } };
}

/** The files are read at every start, so certificates are renewed by replacing them and restarting. */
export function etcdSettings({ urls, caFile, certFile, keyFile }: EtcdAccess): EtcdSettings {
  const read = (flag: string, file: string | undefined): string | undefined => {
    try {
      const text = file && readFileSync(file, "utf8");
      if (text === undefined || text.includes("-----BEGIN ")) return text;
      throw new Error("it is not PEM");
    } catch (error) {
      throw new Error(`${file}, given as ${flag}, cannot be read: ${messageOf(error)}.`, { cause: error });
    }
  };
  const tls = { ca: read("--etcd-ca", caFile), cert: read("--etcd-cert", certFile), key: read("--etcd-key", keyFile) };
  try {
    createSecureContext(tls);
  } catch (error) {
    throw new Error(`${certFile} and ${keyFile} are not a certificate and its key: ${messageOf(error)}.`, {
      cause: error,
    });
  }
  return { urls, ...tls };
}

async function withClient<V>(access: EtcdAccess, work: (client: EtcdClient) => Promise<V>): Promise<V> {
  const client = new EtcdClient({ ...etcdSettings(access), ...STARTING });
  try {
    return await work(client);
  } finally {
    client.close();
  }
}

/** For a new server: what the cluster on etcd has, or, if this server is its first, new keys and its own ranges. */
export function foundOrJoin(access: EtcdAccess, settings: ClusterSettings, nowMs: number): Promise<Shared> {
  return withClient(access, async (client) => {
    await openFormat(client);
    return JSON.parse(await agreeOn(client, JSON.stringify(sharedOf(settings, renewed(undefined, settings, nowMs)))));
  });
}

/** Refuses an etcd that does not hold this server's cluster: its nodes would take an empty one at its word. */
export async function requireOwnCluster(
  access: EtcdAccess,
  { dir, credentials }: Pick<Daemon, "dir" | "credentials">,
): Promise<void> {
  const stored = (await withClient(access, (client) => client.get(SHARED)))?.value;
  const shared: Shared | undefined = stored && JSON.parse(stored);
  if (shared?.keys.ca.cert !== credentials.ca.cert) {
    throw new Error(
      `The etcd at ${access.urls.join(",")} holds ${shared ? "another" : "no"} cluster, not that of ${dir.path}; ` +
        "correct --etcd, or restore etcd from a snapshot.",
    );
  }
}

export async function openSharedStore(access: EtcdAccess, daemon: Daemon): Promise<Store> {
  const { clock, log } = daemon;
  await requireOwnCluster(access, daemon);
  const store = await openEtcdStore(etcdSettings(access), {
    clock,
    log,
    onLost(reason) {
      log.error("exiting, since only a new start can load the store afresh", { reason });
      process.exit(1);
    },
  });
  store.reencrypt().catch((error: unknown) => {
    log.warn('some Secrets may be unencrypted; run "underway rotate-key"', { error: messageOf(error) });
  });
  return store;
}
