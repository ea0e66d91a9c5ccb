// A snapshot that notes what it is asked for. The explainers thereby say themselves what has to be read.
import { keyOf, type KubeObject, type ObjectKey, type Reference, type Resource } from "../../../model/object.ts";
import { byControllerUid, type Index, type ReadonlyTable, Table } from "../../../model/table.ts";
import { Event } from "../../../model/generated/core-v1.ts";
import { TableWorld } from "../../../reconcile/table-world.ts";
import type { World } from "../../../reconcile/world.ts";
import type { Capture, ContainerLog, KindName } from "../../capture.ts";
import { Snapshot } from "../../snapshot.ts";

/** Without a kind: every kind. Without a namespace: everywhere. Without a name: all of them. */
export interface ObjectNeed extends Partial<ObjectKey> {
  readonly kind?: KindName;
}

export type LogNeed = Omit<ContainerLog, "lastLines">;

export class NotingSnapshot extends Snapshot {
  readonly objectNeeds = new Map<string, ObjectNeed>();
  readonly logNeeds = new Map<string, LogNeed>();
  override readonly world: World = new NotingWorld(this);
  readonly #namespaces: ReadonlySet<string | undefined>;
  /** Set during a call that has noted its need, more narrowly than the calls that it makes would. */
  #isNoted = false;

  constructor(capture: Capture) {
    super(capture);
    this.#namespaces = new Set(capture.objects.map(({ metadata }) => metadata.namespace));
  }

  #noting<T>(need: ObjectNeed, read: () => T): T {
    if (this.#isNoted) return read();
    this.objectNeeds.set(`${need.kind?.kind}.${need.kind?.group}/${need.namespace}/${need.name}`, need);
    this.#isNoted = true;
    try {
      return read();
    } finally {
      this.#isNoted = false;
    }
  }

  override get<T extends KubeObject>(kind: KindName<T>, key: ObjectKey): T | undefined {
    return this.#noting({ kind, namespace: key.namespace, name: key.name }, () => super.get(kind, key));
  }

  override presenceOf(kind: KindName, key: ObjectKey): "present" | "absent" | "unknown" {
    return this.#noting({ kind, namespace: key.namespace, name: key.name }, () => super.presenceOf(kind, key));
  }

  override list<T extends KubeObject>(kind: KindName<T>, namespace?: string): readonly T[] {
    return this.#noting({ kind, namespace }, () => super.list(kind, namespace));
  }

  /** An index's value that is a key, `namespace/name`, is taken to lead to objects of that namespace. */
  override lookup<T extends KubeObject>(kind: KindName<T>, index: Index<NoInfer<T>>, value: string): readonly T[] {
    const first = /^([^/]+)\//.exec(value)?.[1];
    const namespace = this.#namespaces.has(first) ? first : undefined;
    return this.#noting({ kind, namespace }, () => super.lookup(kind, index, value));
  }

  override controlled<T extends KubeObject>(kind: KindName<T>, { metadata }: KubeObject): readonly T[] {
    return this.#noting({ kind, namespace: metadata.namespace }, () =>
      this.lookup(kind, byControllerUid, metadata.uid),
    );
  }

  override everything(namespace?: string): KubeObject[] {
    return this.#noting({ namespace }, () => super.everything(namespace));
  }

  override hasAll(kind: KindName, namespace?: string): boolean {
    return this.#noting({ kind, namespace }, () => super.hasAll(kind, namespace));
  }

  /** The events of objects outside any namespace are kept in `default`. */
  override eventsAbout(about: Reference): Event[] {
    return this.#noting({ kind: Event, namespace: about.namespace ?? "default" }, () => super.eventsAbout(about));
  }

  override logOf(pod: ObjectKey, container: string, isPrevious: boolean): ContainerLog | undefined {
    const need = { namespace: pod.namespace ?? "", pod: pod.name, container, isPrevious };
    this.logNeeds.set(`${keyOf(pod)}/${container}/${isPrevious}`, need);
    return super.logOf(pod, container, isPrevious);
  }
}

class NotingWorld extends TableWorld {
  readonly #snapshot: Snapshot;
  readonly #tables = new Map<Resource, Table<KubeObject>>();

  constructor(snapshot: Snapshot) {
    super(snapshot.nowMs, "default", undefined);
    this.#snapshot = snapshot;
  }

  protected tableOf<T extends KubeObject>(resource: Resource<T>): ReadonlyTable<T> {
    const table = this.#tables.get(resource) ?? new Table();
    if (!this.#tables.has(resource))
      for (const object of this.#snapshot.list(resource)) table.set(keyOf(object.metadata), object);
    this.#tables.set(resource, table);
    return table as Table<T>;
  }

  kinds(): [] {
    return [];
  }

  problemWith(): undefined {
    return undefined;
  }
}
