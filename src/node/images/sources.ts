// What the cluster says about where images come from. It is read for each pull, so an idle node watches none of it.
import type { Client } from "../../client/client.ts";
import { type Clock, sleep } from "../../model/clock.ts";
import { ConfigMap, Endpoints, Secret } from "../../model/generated/core-v1.ts";
import {
  Image as ImageConfig,
  ImageDigestMirrorSet,
  ImageTagMirrorSet,
} from "../../model/generated/openshift-config-v1.ts";
import {
  authoritiesKey,
  CLUSTER_PULL_SECRET,
  IMAGE_CONFIG,
  type RegistryPolicy,
  registryPolicy,
} from "../../model/mirrors.ts";
import { REGISTRY_HOSTS, REGISTRY_SERVICE } from "../../model/registry.ts";
import { isStatus } from "../../model/status.ts";
import type { Dial } from "../../model/dial.ts";

export interface ImageSources {
  readonly policy: RegistryPolicy;
  /** The cluster's own, for every pod. */
  readonly secrets: readonly Secret[];
  /** Replaces the node's way out, with one that also reaches the integrated registry. */
  through(dial: Dial): Dial;
}

export const NO_SOURCES: ImageSources = { policy: registryPolicy({}), secrets: [], through: (dial) => dial };

/** After this, a pull goes by the last answer: an API that is away must not keep a container from restarting. */
const PATIENCE_MS = 5000;

interface Parts {
  readonly client: Client;
  readonly clock: Clock;
  /** The cluster's, which signed the integrated registry's certificate. */
  readonly caCert: string;
  /** From the node's own network, where the servers are. */
  readonly dial: Dial;
}

export function clusterSources(parts: Parts): () => Promise<ImageSources> {
  let last = NO_SOURCES;
  let reading: Promise<unknown> | undefined;
  return async () => {
    // While the API hangs, the pulls of the whole node leave one set of requests open.
    const previous = reading;
    const done = new AbortController();
    const fresh = (async (): Promise<void> => {
      await previous;
      if (!done.signal.aborted) last = await read(parts);
    })().catch(() => {});
    reading = fresh;
    await Promise.race([fresh, sleep(parts.clock, PATIENCE_MS, done.signal)]);
    done.abort();
    return last;
  };
}

/** Another vendor's API server lacks these kinds, or keeps them from nodes. */
function unlessWithheld(error: unknown): undefined {
  if (!isStatus(error, "NotFound", "Forbidden")) throw error;
}

async function read({ client, caCert, dial }: Parts): Promise<ImageSources> {
  const [digestSets, tagSets, config, secret, endpoints] = await Promise.all([
    client.list(ImageDigestMirrorSet).catch(unlessWithheld),
    client.list(ImageTagMirrorSet).catch(unlessWithheld),
    client.get(ImageConfig, IMAGE_CONFIG).catch(unlessWithheld),
    client.get(Secret, CLUSTER_PULL_SECRET).catch(unlessWithheld),
    client.get(Endpoints, REGISTRY_SERVICE).catch(unlessWithheld),
  ]);
  const key = authoritiesKey(config);
  const authorities = key && (await client.get(ConfigMap, key).catch(unlessWithheld));
  const policy = registryPolicy({ digestSets: digestSets?.items, tagSets: tagSets?.items, config, authorities });
  const { addresses: [server] = [], ports: [served] = [] } = endpoints?.subsets?.[0] ?? {};
  const ownAuthority = Object.fromEntries(REGISTRY_HOSTS.map((host) => [host, caCert]));
  return {
    policy: { ...policy, authorities: { ...policy.authorities, ...ownAuthority } },
    secrets: secret ? [secret] : [],
    through: (outward) => (host, port, signal, reach) =>
      server && served && REGISTRY_HOSTS.includes(`${host}:${port}`)
        ? dial(server.ip, served.port, signal)
        : outward(host, port, signal, reach),
  };
}
