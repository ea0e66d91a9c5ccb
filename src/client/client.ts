import { DELETION_CAUSE_HEADER, type DeletionCause } from "../model/deletion.ts";
import type { DeleteOptions, Status } from "../model/generated/meta-v1.ts";
import {
  apiVersionOf,
  type Draft,
  type KubeObject,
  type List,
  type ObjectKey,
  type Resource,
  type WatchEvent,
} from "../model/object.ts";
import { isStatus, StatusError } from "../model/status.ts";
import type { ClientRequest, Transport } from "./transport.ts";

export interface Selection {
  /** Absent: every namespace. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
}

export interface ListOptions extends Selection {
  readonly resourceVersion?: string;
  readonly limit?: number;
  readonly continue?: string;
  readonly signal?: AbortSignal;
}

export interface WatchOptions extends Selection {
  readonly resourceVersion?: string;
  readonly allowWatchBookmarks?: boolean;
  readonly timeoutSeconds?: number;
  readonly signal?: AbortSignal;
}

export interface WriteOptions {
  readonly subresource?: string;
  readonly dryRun?: "All";
  readonly fieldManager?: string;
  readonly fieldValidation?: "Ignore" | "Warn" | "Strict";
  readonly signal?: AbortSignal;
}

const PATCH_TYPES = {
  json: "application/json-patch+json",
  merge: "application/merge-patch+json",
  strategic: "application/strategic-merge-patch+json",
  apply: "application/apply-patch+yaml",
} as const;

export interface PatchOptions extends WriteOptions {
  /** `merge` unless given. */
  readonly type?: keyof typeof PATCH_TYPES;
  /** For `apply`: take over the fields that other managers own. */
  readonly force?: boolean;
}

export interface RemoveOptions extends DeleteOptions {
  /** Kept in the object's deletion record. */
  readonly cause?: DeletionCause;
}

/** The one way in which parts talk to the API, in the server's process or over HTTP, ours or upstream's. */
export class Client {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  get<T extends KubeObject>(resource: Resource<T>, key: ObjectKey): Promise<T> {
    return this.request({ method: "GET", path: pathOf(resource, key) });
  }

  /** Like `get`, but a missing object is no error. */
  async find<T extends KubeObject>(resource: Resource<T>, key: ObjectKey): Promise<T | undefined> {
    try {
      return await this.get(resource, key);
    } catch (error) {
      if (isStatus(error, "NotFound")) return undefined;
      throw error;
    }
  }

  async list<T extends KubeObject>(
    resource: Resource<T>,
    { namespace, signal, ...query }: ListOptions = {},
  ): Promise<List<T>> {
    const list = await this.request<List<T>>({ method: "GET", path: pathOf(resource, { namespace }), query, signal });
    // Upstream leaves the kind off a list's items.
    const typed = (item: T): T =>
      item.kind ? item : { ...item, apiVersion: apiVersionOf(resource), kind: resource.kind };
    return { ...list, items: (list.items ?? []).map(typed) };
  }

  /** One watch request. It ends quietly when the server ends it, and throws on an ERROR event, such as a 410. */
  async *watch<T extends KubeObject>(
    resource: Resource<T>,
    { namespace, signal, ...query }: WatchOptions = {},
  ): AsyncGenerator<WatchEvent<T>> {
    const request: ClientRequest = {
      method: "GET",
      path: pathOf(resource, { namespace }),
      query: { ...query, watch: true },
      signal,
    };
    for await (const value of this.#transport.stream(request)) {
      const event = value as WatchEvent<T> | { type: "ERROR"; object: StatusError["status"] };
      if (event.type === "ERROR") throw new StatusError(event.object);
      yield event;
    }
  }

  create<T extends KubeObject>(
    resource: Resource<T>,
    draft: NoInfer<Draft<T>>,
    { signal, ...query }: Omit<WriteOptions, "subresource"> = {},
  ): Promise<T> {
    const body = { apiVersion: apiVersionOf(resource), kind: resource.kind, ...draft };
    return this.request({
      method: "POST",
      path: pathOf(resource, { namespace: draft.metadata.namespace }),
      query,
      body,
      signal,
    });
  }

  update<T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    { subresource, signal, ...query }: WriteOptions = {},
  ): Promise<T> {
    return this.request({
      method: "PUT",
      path: pathOf(resource, object.metadata, subresource),
      query,
      body: object,
      signal,
    });
  }

  patch<T extends KubeObject>(
    resource: Resource<T>,
    key: ObjectKey,
    patch: unknown,
    { type = "merge", subresource, signal, ...query }: PatchOptions = {},
  ): Promise<T> {
    const headers = { "content-type": PATCH_TYPES[type] };
    return this.request({
      method: "PATCH",
      path: pathOf(resource, key, subresource),
      query,
      headers,
      body: patch,
      signal,
    });
  }

  /** Resolves to the object if it lingers. If it is gone, some kinds answer with its last state and some with a Status. */
  delete<T extends KubeObject>(
    resource: Resource<T>,
    key: ObjectKey,
    options: RemoveOptions = {},
  ): Promise<T | Status> {
    return this.request({ method: "DELETE", path: pathOf(resource, key), ...deletion(options) });
  }

  async deleteAll(resource: Resource, { namespace, ...query }: Selection, options: RemoveOptions = {}): Promise<void> {
    await this.request({ method: "DELETE", path: pathOf(resource, { namespace }), query, ...deletion(options) });
  }

  /** Posts to a subresource such as `binding`, `eviction` or `token`. An eviction can carry a cause. */
  post<Answer>(
    resource: Resource,
    key: ObjectKey,
    subresource: string,
    body: unknown,
    cause?: DeletionCause,
  ): Promise<Answer> {
    return this.request({
      method: "POST",
      path: pathOf(resource, key, subresource),
      headers: causeHeader(cause),
      body,
    });
  }

  /** Any other request. */
  request<Answer>(request: ClientRequest): Promise<Answer> {
    return this.#transport.send(request) as Promise<Answer>;
  }

  close(): void {
    this.#transport.close();
  }
}

/** The URL path of a collection, an object or a subresource. */
export function pathOf(resource: Resource, { namespace, name }: Partial<ObjectKey> = {}, subresource?: string): string {
  const root = resource.group ? `/apis/${resource.group}/${resource.version}` : `/api/${resource.version}`;
  const scope = resource.namespaced && namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `${root}${scope}/${resource.plural}${name ? `/${encodeURIComponent(name)}` : ""}${subresource ? `/${subresource}` : ""}`;
}

function deletion({ cause, ...options }: RemoveOptions): Pick<ClientRequest, "headers" | "body"> {
  return { headers: causeHeader(cause), body: { apiVersion: "v1", kind: "DeleteOptions", ...options } };
}

function causeHeader(cause: DeletionCause | undefined): ClientRequest["headers"] {
  return cause && { [DELETION_CAUSE_HEADER]: encodeURIComponent(JSON.stringify(cause)) };
}
