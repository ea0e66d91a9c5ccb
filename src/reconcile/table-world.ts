import type { ServedResource } from "../client/discovery.ts";
import { keyOf, type KubeObject, type ObjectKey, type Resource } from "../model/object.ts";
import type { Profile } from "../model/profile.ts";
import { byControllerUid, byNamespace, everything, type Index, type ReadonlyTable } from "../model/table.ts";
import type { Read } from "./dependencies.ts";
import type { Failure, World } from "./world.ts";

/** A World over tables, which notes each read. Subclasses say where the tables come from. */
export abstract class TableWorld implements World {
  readonly nowMs: number;
  readonly profile: Profile;
  readonly failure: Failure | undefined;
  readonly reads: Read[] = [];
  /** How many items the reads by index have gone through. */
  searched = 0;

  constructor(nowMs: number, profile: Profile, failure: Failure | undefined) {
    this.nowMs = nowMs;
    this.profile = profile;
    this.failure = failure;
  }

  protected abstract tableOf<T extends KubeObject>(resource: Resource<T>): ReadonlyTable<T>;
  abstract kinds(): readonly ServedResource[];
  abstract problemWith(resource: Resource): string | undefined;

  get<T extends KubeObject>(resource: Resource<T>, key: ObjectKey): T | undefined {
    return this.read(this.tableOf(resource), resource.namespaced ? keyOf(key) : key.name);
  }

  list<T extends KubeObject>(resource: Resource<T>, namespace?: string, where?: (item: T) => boolean): readonly T[] {
    return this.lookup(resource, namespace === undefined ? everything : byNamespace, namespace ?? "", where);
  }

  controlled<T extends KubeObject>(resource: Resource<T>, owner: KubeObject): readonly T[] {
    const items = this.lookup(resource, byControllerUid, owner.metadata.uid);
    // An owner reference reaches no further than its own namespace, whatever uid it names.
    const isNear = (item: T): boolean =>
      !owner.metadata.namespace || item.metadata.namespace === owner.metadata.namespace;
    return items.every(isNear) ? items : items.filter(isNear);
  }

  lookup<T extends KubeObject>(
    resource: Resource<T>,
    index: Index<NoInfer<T>>,
    value: string,
    where?: (item: T) => boolean,
  ): readonly T[] {
    return this.search(this.tableOf(resource), index, value, where);
  }

  read<V>(table: ReadonlyTable<V>, key: string): V | undefined {
    this.reads.push({ table, value: key });
    return table.get(key);
  }

  search<V>(table: ReadonlyTable<V>, index: Index<V>, value: string, where?: (item: V) => boolean): readonly V[] {
    this.reads.push({ table, index, value, where } as Read);
    const items = index === everything ? table.all() : table.lookup(index, value);
    this.searched += items.length;
    return where ? items.filter(where) : items;
  }
}
