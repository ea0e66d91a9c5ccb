import { setMaxListeners } from "node:events";
import { backOffMs, sleep } from "../model/clock.ts";
import { CustomResourceDefinition } from "../model/generated/apiextensions-v1.ts";
import { APIService } from "../model/generated/apiregistration-v1.ts";
import { equal } from "../model/json.ts";
import { qualifiedName, type KubeObject, type Resource } from "../model/object.ts";
import { Table, type ReadonlyTable } from "../model/table.ts";
import { discover, type ServedResource } from "./discovery.ts";
import { Informer, type InformerEnvironment } from "./informer.ts";

/** The key of the one row in `Informers.kinds`. */
export const KINDS = "kinds";

/** The informers that the parts of one process share: one for each kind, over all namespaces, started on first use. */
export class Informers {
  readonly #environment: InformerEnvironment;
  readonly #started = new Map<string, Informer<KubeObject>>();
  #kinds: Table<readonly ServedResource[]> | undefined;

  constructor(environment: InformerEnvironment) {
    this.#environment = environment;
    setMaxListeners(0, environment.signal); // Each watch listens to it.
  }

  of<T extends KubeObject>(resource: Resource<T>): Informer<T> {
    const informer = this.started(resource) ?? new Informer(resource, this.#environment);
    this.#started.set(nameOf(resource), informer);
    return informer;
  }

  /** The informer of a kind, if anything has asked for it. */
  started<T extends KubeObject>(resource: Resource<T>): Informer<T> | undefined {
    return this.#started.get(nameOf(resource)) as Informer<T> | undefined;
  }

  /** What the API serves, under the one key KINDS, which is absent until it is first known. */
  get kinds(): ReadonlyTable<readonly ServedResource[]> {
    if (!this.#kinds) {
      this.#kinds = new Table();
      void this.#followKinds(this.#kinds);
    }
    return this.#kinds;
  }

  /** Kinds come and go with CustomResourceDefinitions and APIServices, so discovery is read again when those change. */
  async #followKinds(kinds: Table<readonly ServedResource[]>): Promise<void> {
    const { client, clock, signal } = this.#environment;
    let changed = new AbortController();
    this.of(CustomResourceDefinition).table.subscribe(() => changed.abort());
    this.of(APIService).table.subscribe(() => changed.abort());
    signal.addEventListener("abort", () => changed.abort());

    for (let failures = 0; !signal.aborted;) {
      changed = new AbortController();
      try {
        const served = await discover(client);
        // Discovery lists the preferred version, but an informer may be of any.
        const names = new Set(served.map(qualifiedName));
        for (const [name, informer] of this.#started) if (names.has(name.split("/")[0] ?? "")) informer.resume();
        if (!equal(served, kinds.get(KINDS))) kinds.set(KINDS, served);
        failures = 0;
        // Upstream's discovery can trail the change that caused it, and no later event would say so.
        await sleep(clock, 30_000, changed.signal);
      } catch {
        await sleep(clock, backOffMs(++failures, 50, 1000), signal);
      }
    }
  }
}

function nameOf(resource: Resource): string {
  return `${qualifiedName(resource)}/${resource.version}`;
}
