import type { ClusterDir } from "../cluster/directory.ts";
import { migrateToEtcd } from "../cluster/migrate.ts";
import { etcdAccessOf, type EtcdWishes } from "../cluster/settings.ts";
import { print, say } from "./output.ts";

export async function migrate(dir: ClusterDir, wishes: EtcdWishes): Promise<void> {
  const etcd = etcdAccessOf(wishes, undefined);
  if (!etcd) throw new Error("Name the etcd to move to with --etcd.");
  const { objects, records, keptAt } = await migrateToEtcd(dir, etcd, say);
  print(
    `Moved and verified ${objects} objects and ${records} deletion records. The server uses etcd from its next start.`,
    `The old store is no longer read, and is kept as ${keptAt}.`,
  );
}
