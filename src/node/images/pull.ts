import { setMaxListeners } from "node:events";
import { join } from "node:path";
import type { Secret } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { collect } from "../../client/registry/bytes.ts";
import { credentialsFor } from "../../client/registry/credentials.ts";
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
import { DOCKER_HUB, type ImageReference } from "../../model/image-reference.ts";
import { readRegistries } from "../../client/registry/registries.ts";
import { Refused, Repository } from "../../client/registry/repository.ts";

const LAYERS_AT_ONCE = 4;

export interface PullEnvironment extends Pick<Network, "dial" | "clock" | "environment"> {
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
  const own = new URL(`https://${reference.registry === DOCKER_HUB ? "registry-1.docker.io" : reference.registry}`);
  const mirrors = registries.get(new URL(`https://${reference.registry}`).host)?.mirrors ?? [];
  const failures: string[] = [];
  for (const source of [...mirrors, own]) {
    try {
      const registry = source === own ? reference.registry : source.host;
      return await scoped(signals, (signal) =>
        pullAs(source, registry, reference, secrets, { ...environment, registries, signal }),
      );
    } catch (error) {
      for (const signal of signals) signal.throwIfAborted();
      failures.unshift(source === own ? messageOf(error) : `from the mirror: ${messageOf(error)}`);
    }
  }
  throw new Error(failures.join("; "));
}

/** Runs work under a signal that aborts with any of the given ones, and at the latest when the work ends. */
async function scoped(signals: readonly AbortSignal[], work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const scope = new AbortController();
  setMaxListeners(0, scope.signal);
  for (const signal of signals) {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => scope.abort(signal.reason), { signal: scope.signal });
  }
  try {
    await work(scope.signal);
  } finally {
    scope.abort();
  }
}

/** A mirror is given the credentials for its own host, never those for the registry that it stands in for. */
async function pullAs(
  source: URL,
  registry: string,
  reference: ImageReference,
  secrets: readonly Secret[],
  pull: Pull,
): Promise<void> {
  const name = [...source.pathname.split("/").filter(Boolean), reference.repository].join("/");
  const { credentials, problems } = credentialsFor(secrets, registry, name);
  const refusals = new Set<string>();
  for (const credential of credentials.length > 0 ? credentials : [undefined]) {
    try {
      return await pullFrom(new Repository(source.origin, name, credential, pull), reference, pull);
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      refusals.add(error.message);
    }
  }
  throw new Error([...refusals, ...problems].join("; "));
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
