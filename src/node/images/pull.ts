import { join } from "node:path";
import type { Secret } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { isAmong } from "../../model/mirrors.ts";
import { collect } from "../../client/registry/bytes.ts";
import type { Network } from "../../client/registry/http.ts";
import { addImage, addLayer } from "./ingest.ts";
import type { Layout } from "./layout.ts";
import {
  type Descriptor,
  digestOf,
  LARGEST_DOCUMENT_BYTES,
  parseConfiguration,
  resolveManifest,
  verified,
} from "../../client/registry/manifest.ts";
import type { ImageReference } from "../../model/image-reference.ts";
import { configuredHosts, isLoopback, readRegistries } from "../../client/registry/registries.ts";
import type { Repository } from "../../client/registry/repository.ts";
import { atFirstSource, scoped, sourcesOf } from "../../client/registry/sources.ts";
import { UnlistedService } from "./unlisted.ts";

const LAYERS_AT_ONCE = 4;

export interface PullEnvironment extends Pick<Network, "dial" | "clock" | "environment" | "policy"> {
  readonly layout: Layout;
  /** The layers that this process is fetching, by diff id. */
  readonly downloads: Map<string, Promise<void>>;
}

type Pull = PullEnvironment & Network;

/** Tries the registry's mirrors and then the registry. If all fail, the error gives each one's cause. */
export async function pullImage(
  reference: ImageReference,
  secrets: readonly Secret[],
  environment: PullEnvironment,
  signals: readonly AbortSignal[],
): Promise<void> {
  const registries = await readRegistries(join(environment.layout.dir, "../registries.yaml"));
  const origin = new URL(`https://${reference.registry}`);
  const listed = configuredHosts(registries, environment.policy);
  // A registry on the machine itself is a developer's usual one, so a pod may name it outright.
  const local = isLoopback(origin) && !isAmong(listed, origin.host) ? new UnlistedService(origin.host) : undefined;
  const reach = local ? { localHosts: [...listed, origin.host], onContact: local.note } : { localHosts: listed };
  await scoped(signals, async (signal) => {
    const network = { ...environment, registries, ...reach, signal };
    await atFirstSource(sourcesOf(reference, network), secrets, network, (repository, attempt) =>
      pullFrom(repository, reference, { ...network, signal: attempt }),
    ).catch((error: unknown) => {
      throw local && !signal.aborted ? local.fitToShow(error) : error;
    });
  });
}

async function pullFrom(repository: Repository, reference: ImageReference, pull: Pull): Promise<void> {
  const top = await repository.manifest(reference.digest ?? reference.tag ?? "latest");
  const digest = reference.digest ?? digestOf(top);
  const { config, layers } = await resolveManifest(verified(top, digest, "manifest"), (next) =>
    repository.manifest(next),
  );
  const configuration = parseConfiguration(
    await collect(repository.blob(config), LARGEST_DOCUMENT_BYTES),
    layers.length,
  );
  const queue = configuration.diffIds.entries();
  const work = async (): Promise<void> => {
    for (const [position, diffId] of queue) await fetchLayer(repository, layers[position] as Descriptor, diffId, pull);
  };
  await Promise.all(Array.from({ length: LAYERS_AT_ONCE }, work));
  await addImage(pull.layout, reference, { ...configuration, digest, origin: "pulled" });
}

/** Waits for another pull that is fetching the same layer. If that one fails or is cancelled, this one has its own try. */
async function fetchLayer(repository: Repository, layer: Descriptor, diffId: string, pull: Pull): Promise<void> {
  const { layout, downloads, signal } = pull;
  while (!layout.hasLayer(diffId)) {
    signal.throwIfAborted();
    const other = downloads.get(diffId);
    if (other) {
      await new Promise((resolve) => {
        signal.addEventListener("abort", resolve);
        other.then(resolve, resolve);
      });
      continue;
    }
    const download = addLayer(layout, diffId, repository.blob(layer)).finally(() => downloads.delete(diffId));
    downloads.set(diffId, download);
    await download.catch((cause: unknown) => {
      throw new Error(`layer ${layer.digest}: ${messageOf(cause)}`, { cause });
    });
  }
}
