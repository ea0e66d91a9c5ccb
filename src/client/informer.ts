import { backOffMs, sleep, type Clock } from "../model/clock.ts";
import { equal } from "../model/json.ts";
import { messageOf } from "../model/log.ts";
import { keyOf, type KubeObject, qualifiedName, type Resource } from "../model/object.ts";
import { Sharing } from "../model/sharing.ts";
import { isStatus } from "../model/status.ts";
import { Table, type ReadonlyTable } from "../model/table.ts";
import type { Client, Selection } from "./client.ts";
import type { Copies, Keep } from "./copies.ts";

export interface InformerState {
  /** Whether the table has held a complete list. It then stays true: while the API is away, the table is only stale. */
  readonly loaded: boolean;
  /** Whether the table holds an earlier process's copy, for want of a first list. */
  readonly isRecalled?: boolean;
  /** Why the latest list or watch failed, until one works again. */
  readonly problem?: string;
}

export interface InformerEnvironment {
  readonly client: Client;
  readonly clock: Clock;
  /** Stops the informer. */
  readonly signal: AbortSignal;
  readonly copies?: Copies;
}

/** The key of the one row in an informer's `states`. */
export const STATE = "state";

/** Short, because every wait that depends on this informer is promised to move within a second. */
const LONGEST_RETRY_MS = 1000;

/** Keeps a table, by `keyOf`, equal to the API's objects of one kind: by a list, then watches, and a list again if need be. */
export class Informer<T extends KubeObject> {
  readonly #table = new Table<T>();
  readonly #states = new Table<InformerState>();
  readonly #sharing = new Sharing();
  readonly #resource: Resource<T>;
  readonly #selection: Selection;
  readonly #environment: InformerEnvironment;
  /** Called whenever the informer has learnt something, even if no object changed. */
  readonly #waiters = new Set<() => void>();
  readonly #keep: Keep<readonly KubeObject[]> | undefined;
  #revision = "";
  #isServed = true;

  constructor(resource: Resource<T>, environment: InformerEnvironment, selection: Selection = {}) {
    this.#resource = resource;
    this.#environment = environment;
    this.#selection = selection;
    this.#setState({ loaded: false });
    const name = `${qualifiedName(resource)}/${resource.version} ${JSON.stringify(selection)}`;
    this.#keep = environment.copies?.open<readonly KubeObject[]>(name, environment.signal, (items) => {
      this.#replace(items as readonly T[]);
      this.#setState({ ...this.state, isRecalled: true });
    });
    void this.#run();
  }

  get table(): ReadonlyTable<T> {
    return this.#table;
  }

  /** The state as a table with the one key STATE, so that a decision can depend on it. */
  get states(): ReadonlyTable<InformerState> {
    return this.#states;
  }

  get state(): InformerState {
    return this.#states.get(STATE) ?? { loaded: false };
  }

  /** Whether the table is complete, by the API's word or by a copy. What must not act on the past asks for `loaded`. */
  get isKnown(): boolean {
    return this.state.loaded || !!this.state.isRecalled;
  }

  /** Whether the API has said that it does not serve the kind. */
  get isResting(): boolean {
    return !this.#isServed;
  }

  /** Whether the table includes the write that returned this resource version. */
  hasSeen(resourceVersion: string): boolean {
    return Number(this.#revision) >= Number(resourceVersion);
  }

  /** Resolves once the table holds a complete list, or the informer stops. */
  loaded(): Promise<void> {
    return this.until(() => this.state.loaded);
  }

  /** Resolves once `isKnown`, the time is up, or the informer stops. */
  known(timeoutMs?: number): Promise<void> {
    return this.until(() => this.isKnown, timeoutMs);
  }

  /** Resolves once the condition holds, the time is up, or the informer stops. */
  until(condition: () => boolean, timeoutMs?: number): Promise<void> {
    const { clock, signal } = this.#environment;
    if (condition() || signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const finish = (): void => {
        this.#waiters.delete(check);
        cancel?.();
        resolve();
      };
      const check = (): void => void ((condition() || signal.aborted) && finish());
      const cancel = timeoutMs === undefined ? undefined : clock.after(timeoutMs, finish);
      this.#waiters.add(check);
    });
  }

  /** An informer whose kind the API does not serve rests, with an empty table. This starts it again. */
  resume(): void {
    if (this.#isServed) return;
    this.#isServed = true;
    this.#setState({ loaded: false });
    void this.#run();
  }

  async #run(): Promise<void> {
    const { clock, signal } = this.#environment;
    let failures = 0;
    let mustList = true;
    while (!signal.aborted && this.#isServed) {
      try {
        if (mustList) await this.#list();
        mustList = false;
        const began = clock.nowMs();
        await this.#watch();
        failures = clock.nowMs() - began < LONGEST_RETRY_MS ? failures + 1 : 0;
      } catch (error) {
        if (isStatus(error, "NotFound")) return this.#rest();
        if (!isStatus(error, "Expired", "Gone") && !signal.aborted)
          this.#setState({ ...this.state, problem: messageOf(error) });
        mustList = true;
        failures++;
      }
      if (failures > 1) await sleep(clock, backOffMs(failures - 1, 20, LONGEST_RETRY_MS), signal);
    }
    this.#notify();
  }

  async #list(): Promise<void> {
    const { client, signal } = this.#environment;
    const { items, metadata } = await client.list(this.#resource, { ...this.#selection, signal });
    this.#replace(items);
    this.#revision = metadata.resourceVersion;
    this.#copy();
    this.#setState({ loaded: true });
  }

  async #watch(): Promise<void> {
    const { client, signal } = this.#environment;
    const options = { ...this.#selection, resourceVersion: this.#revision, allowWatchBookmarks: true, signal };
    for await (const { type, object } of client.watch(this.#resource, options)) {
      this.#revision = object.metadata.resourceVersion;
      if (type !== "BOOKMARK") {
        this.#set(keyOf(object.metadata), type === "DELETED" ? undefined : object);
        this.#copy();
      }
      this.#notify();
    }
  }

  #rest(): void {
    this.#isServed = false;
    this.#replace([]);
    this.#copy();
    this.#setState({ loaded: true });
  }

  #copy(): void {
    this.#keep?.(() => this.#table.all());
  }

  #replace(items: readonly T[]): void {
    const listed = new Map(items.map((item) => [keyOf(item.metadata), item]));
    for (const key of this.#table.keys()) if (!listed.has(key)) this.#table.set(key, undefined);
    for (const [key, item] of listed) {
      if (this.#table.get(key)?.metadata.resourceVersion !== item.metadata.resourceVersion) this.#set(key, item);
    }
  }

  #set(key: string, object: T | undefined): void {
    this.#table.set(key, object && this.#sharing.freeze(object, this.#table.get(key)));
  }

  #setState(next: InformerState): void {
    if (!equal(this.#states.get(STATE), next)) this.#states.set(STATE, next);
    this.#notify();
  }

  #notify(): void {
    for (const waiter of this.#waiters) waiter();
  }
}
