import type { Client } from "../client/client.ts";
import type { Clock } from "../model/clock.ts";
import type { DeletionCause } from "../model/deletion.ts";
import type { Dial } from "../model/dial.ts";
import type { DeleteOptions } from "../model/generated/meta-v1.ts";
import type { Log } from "../model/log.ts";
import type { KubeObject, ObjectKey, Resource } from "../model/object.ts";
import type { Profile } from "../model/profile.ts";
import type { ReadonlyTable, Table } from "../model/table.ts";
import type { Auth } from "./auth/auth.ts";
import type { ApiRequest, ApiResponse } from "./exchange.ts";
import type { Kind } from "./kind.ts";

/** A certificate and its private key, as PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface ApiSettings {
  readonly profile: Profile;
  /** The `kubernetes` Service has its first address, and cluster DNS its tenth. */
  readonly serviceCidr: string;
  /** The addresses of all pods. */
  readonly clusterCidr?: string;
  /** The user ids that projects get, as `first-last/size`. Absent: OpenShift's. */
  readonly uidRange?: string;
  /** A Route that names no host gets one under this domain. */
  readonly appsDomain: string;
  /** Where nodes and pods reach this server. */
  readonly advertise: { readonly address: string; readonly port: number };
  /** Where people reach it. */
  readonly publishedUrl: string;
  /** Signs the certificates of servers, nodes and users. */
  readonly caCert: string;
  /** What the server presents to agents. */
  readonly agentClient: KeyPair;
  /** What the server presents to aggregated APIs, and the separate CA that signed it. */
  readonly frontProxy: KeyPair & { readonly caCert: string };
  /** The P-256 private key, as PEM, that signs service account tokens. */
  readonly serviceAccountKey: string;
  /** The nodes' `registries.yaml`, which imports go by too. It need not exist. */
  readonly registriesFile?: string;
  /** Whether the nodes have no way out to public registries. */
  readonly isOffline?: boolean;
  /** For a cluster that runs without root, the highest user and group id that its pods can have. */
  readonly highestRootlessId?: number;
  /** For such a cluster, the cgroup controllers that it has. */
  readonly delegatedControllers?: readonly string[];
  /** Where the integrated registry keeps what is pushed. */
  readonly registryDir: string;
  /** Where to append the audit log. Absent: none is kept. */
  readonly auditLogPath?: string;
}

/** The running API server, as kinds, admission plugins and endpoints see it. State of their own goes in a `perServer`. */
export interface ApiContext {
  readonly settings: ApiSettings;
  readonly clock: Clock;
  readonly log: Log;
  /** Aborts when the server stops. */
  readonly signal: AbortSignal;
  /** True until the seeds are stored and every kind has started. No request from outside comes before that. */
  readonly isStarting: boolean;
  /** Whether other servers write to the same store. */
  readonly isReplicated: boolean;
  /** Reaches nodes, pods and outside hosts alike. */
  readonly dial: Dial;
  readonly auth: Auth;
  /** The server's own client, with every right. Its writes pass admission. */
  readonly client: Client;
  /** The kinds served, by `kindKey`. Custom kinds are added and removed here. */
  readonly kinds: Table<Kind>;

  /** The stored objects of a kind by `keyOf`, frozen. A write is here before it is acknowledged. */
  table<T extends KubeObject>(resource: Resource<T>): ReadonlyTable<T>;
  /** Resolves once the tables hold every write that any server has acknowledged. Every request begins with it. */
  catchUp(): Promise<void>;
  /** Stores a change to a copy of an object, past admission and validation. `edit` runs again after a conflict. */
  change<T extends KubeObject>(
    resource: Resource<T>,
    key: ObjectKey,
    edit: (object: T) => void,
    dryRun?: boolean,
  ): Promise<T>;
  /** Deletes an object on behalf of a request, past admission, and with the cause that the request names, if any. */
  remove(
    resource: Resource,
    key: ObjectKey,
    options: DeleteOptions,
    request: ApiRequest,
    cause: DeletionCause,
  ): Promise<void>;
}

/** Makes a value once for each server, on first use: an allocator, a cache, a parsed key. */
export function perServer<V>(make: (context: ApiContext) => V): (context: ApiContext) => V {
  const values = new WeakMap<ApiContext, V>();
  return (context) => {
    if (!values.has(context)) values.set(context, make(context));
    return values.get(context) as V;
  };
}

/** Answers paths that are no resource, such as `/version`. It is asked after authorization; undefined means "not mine". */
export type Endpoint = (
  request: ApiRequest,
  context: ApiContext,
) => ApiResponse | undefined | Promise<ApiResponse | undefined>;
