// The places that may have an image, and the credentials that may open each.
import { setMaxListeners } from "node:events";
import type { Secret } from "../../model/generated/core-v1.ts";
import { DOCKER_HUB, type ImageReference } from "../../model/image-reference.ts";
import { messageOf } from "../../model/log.ts";
import { candidatesFor, type Location } from "../../model/mirrors.ts";
import { credentialsFor } from "./credentials.ts";
import type { Network } from "./http.ts";
import { Refused, Repository } from "./repository.ts";

export interface Source extends Location {
  readonly origin: string;
  readonly isMirror: boolean;
}

/** The mirrors in registries.yaml, those of the cluster, and then the registry itself unless that is ruled out. */
export function sourcesOf(
  reference: ImageReference,
  { registries, policy }: Pick<Network, "registries" | "policy">,
): Source[] {
  const listed = registries.get(new URL(`https://${reference.registry}`).host)?.mirrors ?? [];
  const candidates = policy ? candidatesFor(policy, reference) : [reference];
  return [
    ...listed.map(({ host, origin, pathname }) => {
      const repository = [...pathname.split("/").filter(Boolean), reference.repository].join("/");
      return { registry: host, repository, origin, isMirror: true };
    }),
    ...candidates.map(({ registry, repository }) => ({
      registry,
      repository,
      origin: new URL(`https://${registry === DOCKER_HUB ? "registry-1.docker.io" : registry}`).origin,
      isMirror: registry !== reference.registry || repository !== reference.repository,
    })),
  ];
}

/**
 * Does some work at the first source where it succeeds. If there is none, the error gives each one's cause, and has the
 * last one's as its own. A mirror is given the credentials for its own host, never those for the registry that it stands in for.
 */
export async function atFirstSource<V>(
  sources: readonly Source[],
  secrets: readonly Secret[],
  network: Network,
  work: (repository: Repository, signal: AbortSignal) => Promise<V>,
): Promise<V> {
  const failures: string[] = [];
  let cause: unknown;
  for (const source of sources) {
    try {
      // Only an administrator can name a mirror, so it may send a client on to wherever it likes.
      const allowed = source.isMirror ? { ...network, localHosts: undefined } : network;
      return await scoped([network.signal], (signal) => withCredentials(source, secrets, { ...allowed, signal }, work));
    } catch (error) {
      network.signal.throwIfAborted();
      failures.unshift(source.isMirror ? `from the mirror: ${messageOf(error)}` : messageOf(error));
      cause = error;
    }
  }
  throw new Error(failures.join("; ") || "its registry is never to be contacted, and no mirror applies", { cause });
}

async function withCredentials<V>(
  { registry, repository, origin }: Source,
  secrets: readonly Secret[],
  network: Network,
  work: (repository: Repository, signal: AbortSignal) => Promise<V>,
): Promise<V> {
  const { credentials, problems } = credentialsFor(secrets, registry, repository);
  const refusals = new Set<string>();
  for (const credential of credentials.length > 0 ? credentials : [undefined]) {
    try {
      return await work(new Repository(origin, repository, credential, network), network.signal);
    } catch (error) {
      if (!(error instanceof Refused)) throw error;
      refusals.add(error.message);
    }
  }
  throw new Refused([...refusals, ...problems].join("; "));
}

/** Runs work under a signal that aborts with any of the given ones, and at the latest when the work ends. */
export async function scoped<V>(
  signals: readonly AbortSignal[],
  work: (signal: AbortSignal) => Promise<V>,
): Promise<V> {
  const scope = new AbortController();
  setMaxListeners(0, scope.signal);
  for (const signal of signals) {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => scope.abort(signal.reason), { signal: scope.signal });
  }
  try {
    return await work(scope.signal);
  } finally {
    scope.abort();
  }
}
