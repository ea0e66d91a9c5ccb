import { resolve } from "node:path";
import type { Client } from "../../client/client.ts";
import type { Copies } from "../../client/copies.ts";
import type { Clock } from "../../model/clock.ts";
import { ConfigMap, type Pod, Secret, Service } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { keyOf, type KubeObject, type Resource } from "../../model/object.ts";
import { claimsOf, isPodFinished, podInputs } from "../../model/pod.ts";
import { type ReadonlyTable, Table } from "../../model/table.ts";
import type { World } from "../../reconcile/world.ts";
import type { Claimed } from "../claims/claims.ts";
import { followClaim } from "../claims/feed.ts";
import type { NodeStorage } from "../claims/index.ts";
import { type Input, LOADING, type Placement } from "../environment/inputs.ts";
import { type Feed, followHostPath, followObject, followToken, tokenKey } from "./feeds.ts";
import type { FileType, VolumeInputs } from "./volumes.ts";

/** What a node has fetched for its pods. A key that a table lacks has not been loaded yet. */
export interface InputTables {
  /** By `keyOf`. The Secrets include the pull secrets. */
  readonly configMaps: ReadonlyTable<Input<ConfigMap>>;
  readonly secrets: ReadonlyTable<Input<Secret>>;
  readonly claims: ReadonlyTable<Input<Claimed>>;
  readonly tokens: ReadonlyTable<Input<string>>;
  readonly hostPaths: ReadonlyTable<Input<FileType>>;
}

/** A pod's inputs as a decision sees them, for `planVolumes` and `planProcess`. Only what they ask for is read. */
export function readInputs(
  world: World,
  tables: InputTables,
  pod: Pod,
  placement: Placement,
  storage: NodeStorage,
): VolumeInputs {
  const { namespace } = pod.metadata;
  return {
    ...placement,
    profile: world.profile,
    configMap: (name) => world.read(tables.configMaps, keyOf({ namespace, name })) ?? LOADING,
    secret: (name) => world.read(tables.secrets, keyOf({ namespace, name })) ?? LOADING,
    token: (source) => world.read(tables.tokens, tokenKey(pod, source)) ?? LOADING,
    hostPath: (path) => world.read(tables.hostPaths, resolve("/", path)) ?? LOADING,
    claim: (name) => world.read(tables.claims, keyOf({ namespace, name })) ?? LOADING,
    ownNode: () => world.read(storage.ownNode, pod.spec.nodeName ?? ""),
    driver: (name) => storage.drivers.named(name),
    usersOf: (uniqueName) => world.read(storage.stager.staged, uniqueName)?.users ?? [],
    services: (inNamespace) => world.list(Service, inNamespace),
  };
}

interface Environment {
  readonly client: Client;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly copies?: Copies;
}

/** Follows all that the unfinished pods in the table use: each thing once, and until the last pod that uses it ends. */
export function followInputs(pods: ReadonlyTable<Pod>, environment: Environment): InputTables {
  const configMaps = new SharedFeeds<ConfigMap>(environment);
  const secrets = new SharedFeeds<Secret>(environment);
  // A volume that is mounted has a record of its own, and none is mounted on the word of a copy.
  const claims = new SharedFeeds<Claimed>({ ...environment, copies: undefined });
  const tokens = new SharedFeeds<string>(environment);
  const hostPaths = new SharedFeeds<FileType>(environment);

  function hold(pod: Pod): (() => void)[] {
    const objects = <T extends KubeObject>(
      feeds: SharedFeeds<T>,
      resource: Resource<T>,
      names: Set<string>,
    ): (() => void)[] =>
      [...names]
        .map((name) => ({ namespace: pod.metadata.namespace, name }))
        .map((key) => feeds.hold(keyOf(key), (feed) => followObject(resource, key, feed)));
    const named = podInputs(pod.spec);
    const volumes = pod.spec.volumes ?? [];
    return [
      ...objects(configMaps, ConfigMap, named.configMaps),
      ...objects(secrets, Secret, named.secrets),
      ...claimsOf(pod)
        .map((name) => ({ namespace: pod.metadata.namespace, name }))
        .map((key) => claims.hold(keyOf(key), (feed) => followClaim(key, feed))),
      ...volumes
        .flatMap(({ projected }) => projected?.sources?.flatMap((source) => source.serviceAccountToken ?? []) ?? [])
        .map((source) => tokens.hold(tokenKey(pod, source), (feed) => followToken(pod, source, feed))),
      ...volumes
        .flatMap(({ hostPath }) => (hostPath ? [resolve("/", hostPath.path)] : []))
        .map((path) => hostPaths.hold(path, (feed) => followHostPath(path, feed))),
    ];
  }

  const releases = new Map<string, (() => void)[]>();
  function update(key: string, pod: Pod | undefined): void {
    const old = releases.get(key) ?? [];
    // Holding before releasing keeps what the pod still uses.
    if (pod && !isPodFinished(pod)) releases.set(key, hold(pod));
    else releases.delete(key);
    for (const release of old) release();
  }

  if (!environment.signal.aborted) {
    const unsubscribe = pods.subscribe(update);
    for (const key of pods.keys()) update(key, pods.get(key));
    environment.signal.addEventListener("abort", () => {
      unsubscribe();
      for (const key of releases.keys()) update(key, undefined);
    });
  }
  return {
    configMaps: configMaps.table,
    secrets: secrets.table,
    claims: claims.table,
    tokens: tokens.table,
    hostPaths: hostPaths.table,
  };
}

class SharedFeeds<T> {
  readonly table = new Table<Input<T>>();
  readonly #running = new Map<string, { holders: number; readonly stop: AbortController }>();
  readonly #environment: Environment;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  /** Starts the feed unless it is running. Returns a function that lets go of it. */
  hold(key: string, start: (feed: Feed<T>) => unknown): () => void {
    const running = this.#running.get(key) ?? { holders: 0, stop: new AbortController() };
    if (running.holders++ === 0) {
      this.#running.set(key, running);
      const { signal } = running.stop;
      const report = (input: Input<T>): void => {
        if (!signal.aborted && !equal(input, this.table.get(key))) this.table.set(key, input);
      };
      start({ ...this.#environment, signal, report });
    }
    return () => {
      if (--running.holders > 0) return;
      running.stop.abort();
      this.#running.delete(key);
      this.table.set(key, undefined);
    };
  }
}
