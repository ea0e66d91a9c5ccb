// Keeps a list up to date: by a watch where the kind and the user's rights allow one, and otherwise by polling.
import { pathOf, type Selection } from "../../../client/client.ts";
import { backOffMs } from "../../../model/clock.ts";
import { apiVersionOf, keyOf, type KubeObject, qualifiedName, type Resource } from "../../../model/object.ts";
import { isStatus, StatusError } from "../../../model/status.ts";
import { pause, untilVisible } from "../store.ts";
import { kindNamed } from "./kinds.ts";
import { changes, client, readLines } from "./transport.ts";

export interface Query extends Selection {
  readonly name?: string;
  /** Asks for rows with the columns of `oc get`, in place of objects. */
  readonly asTable?: boolean;
  readonly pollMs?: number;
}

export interface ServerColumn {
  readonly name: string;
  readonly type: string;
  readonly priority?: number;
}

export type Row = KubeObject & { readonly cells: readonly unknown[] };

export interface Listed<T> {
  readonly items: readonly T[];
  readonly columns?: readonly ServerColumn[];
  readonly isLoading?: boolean;
  readonly error?: unknown;
}

/** A list, a table, or one object. */
interface Answer {
  readonly metadata: { readonly resourceVersion?: string; readonly continue?: string };
  readonly items?: KubeObject[];
  readonly columnDefinitions?: ServerColumn[];
  readonly rows?: { cells: unknown[]; object: KubeObject }[];
}

const TABLE = { accept: "application/json;as=Table;g=meta.k8s.io;v=v1" };
const PAGE_SIZE = 2000;
const POLL_MS = 10_000;
const REFUSED_RETRY_MS = 30_000;
/** However many changes come, a list is drawn at most this often. */
const DRAW_EVERY_MS = 150;
/** A watch that outlasts its time-out has lost its connection unnoticed, as after a laptop's sleep. */
const WATCH_SECONDS = 240;

export class Follower {
  readonly #resource: Resource;
  readonly #query: Query;
  readonly #signal: AbortSignal;
  readonly #show: (listed: Listed<KubeObject>) => void;
  readonly #verbs: Set<string>;
  #items: Map<string, KubeObject> | undefined;
  #columns: ServerColumn[] | undefined;
  #drawing: ReturnType<typeof setTimeout> | undefined;

  constructor(resource: Resource, query: Query, signal: AbortSignal, show: (listed: Listed<KubeObject>) => void) {
    this.#resource = resource;
    this.#query = query;
    this.#signal = signal;
    this.#show = (listed) => signal.aborted || show(listed);
    this.#verbs = new Set(kindNamed(qualifiedName(resource))?.verbs ?? ["list"]);
  }

  async run(): Promise<void> {
    for (let failures = 0; !this.#signal.aborted;) {
      const beganAtMs = performance.now();
      try {
        const version = await this.#read();
        this.#draw();
        if (this.#verbs.has("watch")) await this.#watch(version);
        await pause(this.#query.pollMs ?? POLL_MS, this.#signal);
        await untilVisible(this.#signal);
        failures = 0;
      } catch (error) {
        // A watch that breaks at once, again and again, is a failure that lasts.
        if (performance.now() - beganAtMs > POLL_MS) failures = 0;
        // Through an outage, what was last known stays on the page.
        const isRefused = isStatus(error, "Forbidden", "NotFound", "BadRequest", "MethodNotAllowed");
        if (isRefused || !this.#items) this.#show({ items: [], error });
        const isLasting = isRefused || isStatus(error, "Unauthorized");
        await pause(isLasting ? REFUSED_RETRY_MS : backOffMs(++failures, 250, 5000), this.#signal);
      }
    }
  }

  /** Resolves to the version to watch from. */
  async #read(): Promise<string | undefined> {
    const { namespace, name } = this.#query;
    try {
      if (this.#verbs.has("list") || !name) return await this.#list();
    } catch (error) {
      if (!name || !isStatus(error, "Forbidden")) throw error;
      this.#verbs.clear();
    }
    const path = pathOf(this.#resource, { namespace, name });
    const one = await client.request<Answer>({ ...this.#request(), path, query: {} }).catch((error: unknown) => {
      if (!isStatus(error, "NotFound")) throw error;
    });
    this.#items = new Map(one ? this.#entriesIn(one) : []);
    return undefined;
  }

  async #list(): Promise<string | undefined> {
    const items = new Map<string, KubeObject>();
    let page: Answer | undefined;
    do {
      page = await client.request<Answer>(this.#request({ limit: PAGE_SIZE, continue: page?.metadata.continue }));
      for (const [key, item] of this.#entriesIn({ items: [], ...page })) items.set(key, item);
    } while (page.metadata.continue);
    this.#items = items;
    return page.metadata.resourceVersion;
  }

  /** Resolves only if it turns out that the user may not watch. */
  async #watch(resourceVersion: string | undefined): Promise<void> {
    try {
      for (;;) {
        const query = { watch: true, resourceVersion, allowWatchBookmarks: true, timeoutSeconds: WATCH_SECONDS };
        const signal = AbortSignal.any([this.#signal, AbortSignal.timeout((WATCH_SECONDS + 15) * 1000)]);
        for await (const lines of readLines({ ...this.#request(query), signal }))
          for (const line of lines) resourceVersion = this.#apply(line);
        await pause(250, this.#signal);
      }
    } catch (error) {
      if (!isStatus(error, "Forbidden", "MethodNotAllowed")) throw error;
      this.#verbs.delete("watch");
    }
  }

  #apply(line: string): string | undefined {
    const { type, object } = JSON.parse(line) as { type: string; object: Answer & StatusError["status"] };
    if (type === "ERROR") throw new StatusError(object);
    if (type === "BOOKMARK") return object.metadata.resourceVersion;
    for (const [key, item] of this.#entriesIn(object)) {
      if (type === "DELETED") this.#items?.delete(key);
      else this.#items?.set(key, item);
    }
    this.#drawing ??= setTimeout(() => {
      this.#draw();
      changes.set(changes.value + 1);
    }, DRAW_EVERY_MS);
    return object.metadata.resourceVersion;
  }

  #draw(): void {
    clearTimeout(this.#drawing);
    this.#drawing = undefined;
    this.#show({ items: [...(this.#items?.values() ?? [])], columns: this.#columns });
  }

  #request(more: Record<string, string | number | boolean | undefined> = {}): Parameters<typeof readLines>[0] {
    const { namespace, name, labelSelector, asTable } = this.#query;
    const fieldSelector = name ? `metadata.name=${name.replaceAll(/[\\,=]/g, "\\$&")}` : this.#query.fieldSelector;
    const [path, headers] = [pathOf(this.#resource, { namespace }), asTable ? TABLE : {}];
    return { method: "GET", path, headers, query: { labelSelector, fieldSelector, ...more }, signal: this.#signal };
  }

  #entriesIn(answer: Answer): [string, KubeObject][] {
    const { asTable } = this.#query;
    if (asTable && answer.columnDefinitions?.length) this.#columns = answer.columnDefinitions;
    const rows = asTable ? (answer.rows ?? []).map(({ cells, object }) => ({ ...object, cells })) : undefined;
    // One object of a custom kind may have a field called `items`, but a list has no name.
    const found = rows ?? ("name" in answer.metadata ? [answer as KubeObject] : (answer.items ?? []));
    const type = { apiVersion: apiVersionOf(this.#resource), kind: this.#resource.kind };
    return found.map(({ metadata: { managedFields: _managed, ...metadata }, ...rest }) => [
      keyOf(metadata),
      { ...rest, ...type, metadata },
    ]);
  }
}
