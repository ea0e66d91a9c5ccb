import { setMaxListeners } from "node:events";
import { Client } from "../client/client.ts";
import { clone, equal } from "../model/json.ts";
import { Namespace } from "../model/generated/core-v1.ts";
import { keyOf, qualifiedName, type KubeObject, type ObjectKey, type Resource } from "../model/object.ts";
import { isStatus, notFound } from "../model/status.ts";
import { Table, type ReadonlyTable } from "../model/table.ts";
import { WatchCache } from "../store/cache.ts";
import type { Store } from "../store/store.ts";
import { isLivenessCheck } from "./about.ts";
import { serveAggregated } from "./aggregation/index.ts";
import { audited } from "./audit.ts";
import { API_SERVER, AUTHENTICATED, MASTERS } from "./auth/identities.ts";
import { createAuth } from "./auth/index.ts";
import type { ApiContext } from "./context.ts";
import { endpoints } from "./endpoints.ts";
import type { ApiRequest, ApiResponse } from "./exchange.ts";
import { inProcessTransport, type Handler } from "./in-process.ts";
import { kindKey, type Kind } from "./kind.ts";
import { isPermittedScrape } from "./monitoring/nodes.ts";
import { isOAuthPath, serveOAuth } from "./oauth/index.ts";
import { tidy } from "./pipeline/body.ts";
import { statedCause } from "./pipeline/delete-options.ts";
import { tryDelete } from "./pipeline/delete.ts";
import { dispatch, noSuchPath } from "./pipeline/dispatch.ts";
import { expireObjects } from "./pipeline/expiry.ts";
import { target } from "./pipeline/operation.ts";
import { asRefusal, collectionOf, Storage, untilWritten } from "./pipeline/storage.ts";
import { builtInKinds } from "./resources/index.ts";
import { accessOf, routeOf, type Route } from "./route.ts";
import type { User } from "./user.ts";

export interface ApiParts extends Pick<ApiContext, "settings" | "clock" | "log" | "dial" | "signal"> {
  readonly store: Store;
}

export interface Api {
  readonly context: ApiContext;
  /** Authorizes and serves a request. A refusal is thrown as a StatusError. */
  readonly handle: Handler;
  /** A client in this process that acts as the user. `userAgent` is its default field manager. */
  clientFor(user: User, userAgent?: string): Client;
}

const SERVER: User = { name: API_SERVER, groups: [MASTERS, AUTHENTICATED] };

/** Loads the store and creates what must exist. Nothing listens yet: see `http/server.ts`. */
export async function startApi({ store, ...parts }: ApiParts): Promise<Api> {
  setMaxListeners(0, parts.signal); // Each watch listens to it.
  const cache = await WatchCache.load(store, parts);
  const kinds = new Table<Kind>();
  for (const kind of builtInKinds) kinds.set(kindKey(kind.resource), kind);

  const clientFor: Api["clientFor"] = (user, userAgent = "underway") =>
    new Client(inProcessTransport(handle, user, userAgent, parts.signal));
  const kindOf = (resource: Resource): Kind => {
    const kind = kinds.get(kindKey(resource));
    if (!kind) throw noSuchPath();
    return kind;
  };

  let isStarting = true;
  const context: ApiContext = {
    ...parts,
    get isStarting() {
      return isStarting;
    },
    isReplicated: store.sharing !== undefined,
    catchUp: async () => store.sharing?.catchUp().catch((error: unknown) => Promise.reject(asRefusal(error))),
    kinds,
    client: clientFor(SERVER, "kube-apiserver"),
    get auth() {
      return auth;
    },
    table: <T extends KubeObject>(resource: Resource<T>) => cache.table(qualifiedName(resource)) as ReadonlyTable<T>,
    change: (resource, key, edit, dryRun = false) => change(storage, kindOf(resource), key, edit, dryRun),
    async remove(resource, key, options, request, cause) {
      const dryRun = options.dryRun !== undefined || request.query.has("dryRun");
      const operation = {
        kind: kindOf(resource),
        context,
        storage,
        request,
        namespace: key.namespace,
        name: key.name,
        dryRun,
      };
      await untilWritten(async () =>
        tryDelete(operation, await target(operation), options, statedCause(request) ?? cause),
      );
    },
  };
  const storage = new Storage(store, cache, context);
  const auth = createAuth(context);

  async function handle(request: ApiRequest): Promise<ApiResponse> {
    // This makes reads linearizable, and brings in any version that a client has had from another server.
    if (store.sharing && !isLivenessCheck(request)) await context.catchUp();
    const route = routeOf(request);
    const access = accessOf(request, route);
    return audited(request, access, context, () => {
      if (isOAuthPath(request.path)) return serveOAuth(request, context);
      const kind = route && kinds.get(kindKey({ group: route.group, version: route.version, plural: route.resource }));
      const isDeferred = kind?.authorizesItself && request.user.groups.includes(AUTHENTICATED);
      if (isDeferred && route) return dispatch(kind, route, request, context, storage);
      if (!isPermittedScrape(request, route, context)) auth.require(request.user, access);
      return serve(request, route, kind);
    });
  }

  function serve(request: ApiRequest, route: Route | undefined, kind: Kind | undefined): Promise<ApiResponse> {
    return (
      serveAggregated(request, route, context) ??
      (route && kind ? dispatch(kind, route, request, context, storage) : serveEndpoint(request))
    );
  }

  async function serveEndpoint(request: ApiRequest): Promise<ApiResponse> {
    for (const endpoint of endpoints) {
      const response = await endpoint(request, context);
      if (response) return response;
    }
    throw noSuchPath();
  }

  // Namespaces come first, since other seeds lie in them.
  await seed(
    context,
    builtInKinds.filter(({ resource }) => resource === Namespace),
  );
  await seed(context, builtInKinds);
  await Promise.all(builtInKinds.map(async (kind) => kind.start?.(context)));
  for (const kind of builtInKinds) {
    if (kind.deletion?.expiresAfterMs && !kind.storedAs)
      expireObjects(kind, kind.deletion.expiresAfterMs, storage, context);
  }
  isStarting = false;
  return { context, handle, clientFor };
}

async function seed(context: ApiContext, kinds: readonly Kind[]): Promise<void> {
  const creations = kinds.flatMap(({ resource, seeds }) =>
    (seeds?.(context) ?? [])
      .filter(({ metadata: { namespace, name = "" } }) => !context.table(resource).get(keyOf({ namespace, name })))
      .map((draft) => context.client.create(resource, draft)),
  );
  for (const result of await Promise.allSettled(creations)) {
    // Another server that starts at the same time may be first.
    if (result.status === "rejected" && !isStatus(result.reason, "AlreadyExists")) throw result.reason;
  }
}

function change<T extends KubeObject>(
  storage: Storage,
  kind: Kind,
  key: ObjectKey,
  edit: (object: T) => void,
  dryRun: boolean,
): Promise<T> {
  return untilWritten(async () => {
    const old = await storage.get(kind, key);
    if (!old) throw notFound(kind.resource, key.name);
    const draft = clone(old) as T;
    const guards = kind.reserve && new Map([[collectionOf(kind), storage.cache.revision]]);
    edit(draft);
    const object = tidy(kind, draft).value;
    return (dryRun || equal(object, old) ? object : await storage.put(kind, object, old, undefined, guards)) as
      | T
      | undefined;
  });
}
