import { Event, Namespace } from "../model/generated/core-v1.ts";
import { keyOf, type KubeObject, type ObjectKey, type Reference } from "../model/object.ts";
import { byControllerUid, byNamespace, type Index, Table } from "../model/table.ts";
import { WAITING } from "../reconcile/wait.ts";
import { worldOf } from "../reconcile/snapshot.ts";
import type { World } from "../reconcile/world.ts";
import { type Capture, type ContainerLog, type KindName, kindNameOf } from "./capture.ts";

const kindKey = ({ group, kind }: KindName): string => `${kind}.${group}`;

const bySubject: Index<Event> = ({ involvedObject: { kind, namespace, name = "" } }) => [
  `${kind}/${keyOf({ namespace, name })}`,
];

/** When an event last happened. Its writers use different fields for that. */
export function lastSeenMs({ series, lastTimestamp, eventTime, metadata }: Event): number {
  return Date.parse(series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp);
}

/** A capture with indexes. It tells an object that the cluster lacked from one that was only not captured. */
export class Snapshot {
  readonly capture: Capture;
  readonly nowMs: number;
  /** For asking the controllers' own pure functions. */
  readonly world: World;
  readonly #tables = new Map<string, Table<KubeObject>>();
  readonly #listed: ReadonlySet<string>;
  readonly #logs: ReadonlyMap<string, ContainerLog>;

  constructor(capture: Capture) {
    this.capture = capture;
    this.nowMs = capture.capturedAtMs;
    for (const object of capture.objects) this.#tableOf(kindNameOf(object)).set(keyOf(object.metadata), object);
    this.world = worldOf(capture.objects, this.nowMs);
    this.#listed = new Set(capture.listed.map((listing) => `${kindKey(listing)}/${listing.namespace ?? ""}`));
    this.#logs = new Map(
      capture.containerLogs.map((log) => [`${log.namespace}/${log.pod}/${log.container}/${log.isPrevious}`, log]),
    );
  }

  #tableOf<T extends KubeObject>(kind: KindName<T>): Table<T> {
    const table = this.#tables.get(kindKey(kind)) ?? new Table();
    this.#tables.set(kindKey(kind), table);
    return table as Table<T>;
  }

  get<T extends KubeObject>(kind: KindName<T>, key: ObjectKey): T | undefined {
    return this.#tableOf(kind).get(keyOf(key));
  }

  /** The object that a reference names, if it is still that one and no successor of the same name. */
  follow(reference: Reference): KubeObject | undefined {
    const kind = kindNameOf(reference);
    const object = this.get(kind, reference) ?? this.get(kind, { name: reference.name });
    return !reference.uid || !object?.metadata.uid || object.metadata.uid === reference.uid ? object : undefined;
  }

  list<T extends KubeObject>(kind: KindName<T>, namespace?: string): readonly T[] {
    return namespace === undefined ? this.#tableOf(kind).all() : this.lookup(kind, byNamespace, namespace);
  }

  lookup<T extends KubeObject>(kind: KindName<T>, index: Index<NoInfer<T>>, value: string): readonly T[] {
    return this.#tableOf(kind).lookup(index, value);
  }

  controlled<T extends KubeObject>(kind: KindName<T>, owner: KubeObject): readonly T[] {
    return this.lookup(kind, byControllerUid, owner.metadata.uid);
  }

  /** The objects of every kind in one namespace, or with undefined all objects. */
  everything(namespace?: string): KubeObject[] {
    return [...this.#tables.values()].flatMap((table) =>
      namespace === undefined ? table.all() : table.lookup(byNamespace, namespace),
    );
  }

  /** Whether all objects of the kind in this namespace, or with undefined in the cluster, were captured. */
  hasAll(kind: KindName, namespace?: string): boolean {
    const isListedIn = (where: string): boolean => this.#listed.has(`${kindKey(kind)}/${where}`);
    if (namespace !== undefined || isListedIn("")) return isListedIn("") || isListedIn(namespace ?? "");
    // A dump lists a namespace at a time.
    const namespaces = this.#listed.has(`${kindKey(Namespace)}/`) ? this.#tableOf(Namespace).all() : [];
    return namespaces.length > 0 && namespaces.every(({ metadata }) => isListedIn(metadata.name));
  }

  presenceOf(kind: KindName, key: ObjectKey): "present" | "absent" | "unknown" {
    if (this.get(kind, key)) return "present";
    return this.hasAll(kind, key.namespace) ? "absent" : "unknown";
  }

  /** Oldest first. With a uid, those of an earlier object of the same name are left out. So are those that only repeat a wait. */
  eventsAbout({ kind, namespace, name, uid }: Reference): Event[] {
    // A kubelet gives its node's name as the uid.
    const isAboutIt = ({ involvedObject: about }: Event): boolean =>
      !uid || !about.uid || about.uid === uid || about.uid === name;
    return this.lookup(Event, bySubject, `${kind}/${keyOf({ namespace, name })}`)
      .filter((event) => event.reason !== WAITING && isAboutIt(event))
      .toSorted((a, b) => lastSeenMs(a) - lastSeenMs(b));
  }

  logOf(pod: ObjectKey, container: string, isPrevious: boolean): ContainerLog | undefined {
    return this.#logs.get(`${keyOf(pod)}/${container}/${isPrevious}`);
  }
}
