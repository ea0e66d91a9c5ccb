// Which servers are alive. On a shared store each keeps a Lease of its own, and deletes those that others have let lapse.
import { microTimestamp } from "../model/clock.ts";
import { Lease } from "../model/generated/coordination-v1.ts";
import { keyOf } from "../model/object.ts";
import { byNamespace } from "../model/table.ts";
import type { ApiContext } from "./context.ts";
import { startUpkeep } from "./upkeep.ts";

const NAMESPACE = "kube-system";
const PREFIX = "underway-server-";
const RENEW_EVERY_MS = 3000;
const LAPSES_AFTER_MS = 15_000;

function serverOf({ metadata, spec }: Lease): { address: string; port: number } | undefined {
  if (metadata.namespace !== NAMESPACE || !metadata.name.startsWith(PREFIX)) return undefined;
  const [, address, port] = /^([\d.]+):(\d+)$/.exec(spec?.holderIdentity ?? "") ?? [];
  return address ? { address, port: Number(port) } : undefined;
}

/** Every server computes the same from the same Leases. A Service has one target port, so the first server's counts. */
export function liveServers(context: ApiContext): { addresses: string[]; port: number } {
  const leases = context.isReplicated ? context.table(Lease).lookup(byNamespace, NAMESPACE) : [];
  const servers = leases
    .toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
    .flatMap((lease) => serverOf(lease) ?? []);
  const [first = context.settings.advertise] = servers;
  const addresses = [first, ...servers].filter(({ port }) => port === first.port).map(({ address }) => address);
  return { addresses: [...new Set(addresses)], port: first.port };
}

export function onServersChanged(context: ApiContext, listener: () => void): void {
  if (!context.isReplicated) return;
  context.table(Lease).subscribe((_key, lease, old) => {
    const changed = lease ?? old;
    if (changed && serverOf(changed) && lease?.spec?.holderIdentity !== old?.spec?.holderIdentity) listener();
  });
}

export async function announceServer(context: ApiContext): Promise<void> {
  const { client, clock, settings } = context;
  const { address, port } = settings.advertise;
  const own = { namespace: NAMESPACE, name: `${PREFIX}${address}-${port}` };
  const leases = context.table(Lease);
  /** When this server first saw each Lease as it is now. Another machine's clock is never trusted. */
  const seenAtMs = new WeakMap<Lease, number>();

  async function renew(): Promise<number> {
    const spec = {
      holderIdentity: `${address}:${port}`,
      leaseDurationSeconds: LAPSES_AFTER_MS / 1000,
      renewTime: microTimestamp(clock.nowMs()),
    };
    if (leases.get(keyOf(own))) await context.change(Lease, own, (lease) => void (lease.spec = spec));
    else await client.create(Lease, { metadata: own, spec });
    return RENEW_EVERY_MS;
  }

  async function expire(lease: Lease | undefined): Promise<number | undefined> {
    if (!lease) return undefined;
    if (!seenAtMs.has(lease)) seenAtMs.set(lease, clock.nowMs());
    const leftMs = (seenAtMs.get(lease) ?? 0) + LAPSES_AFTER_MS - clock.nowMs();
    if (leftMs > 0) return leftMs;
    const { resourceVersion } = lease.metadata;
    await client.delete(Lease, lease.metadata, { preconditions: { resourceVersion } });
    return undefined;
  }

  const { wake, settle } = startUpkeep("Lease", context, (key) =>
    // The renewal keeps its pace through failures, so that a server is listed again soon after an outage.
    key === keyOf(own) ? renew().catch(() => RENEW_EVERY_MS) : expire(leases.get(key)),
  );
  leases.subscribe((key, lease) => lease && serverOf(lease) && key !== keyOf(own) && wake(key));
  const known = leases.lookup(byNamespace, NAMESPACE).filter(serverOf);
  await settle([keyOf(own), ...known.map(({ metadata }) => keyOf(metadata))]);
}
