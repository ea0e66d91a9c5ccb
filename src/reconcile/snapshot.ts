import type { ServedResource } from "../client/discovery.ts";
import { isKind, keyOf, type KubeObject, type Resource } from "../model/object.ts";
import type { Profile } from "../model/profile.ts";
import { Table, type ReadonlyTable } from "../model/table.ts";
import { TableWorld } from "./table-world.ts";
import type { Failure, World } from "./world.ts";

export interface SnapshotOptions {
  readonly profile?: Profile;
  readonly failure?: Failure;
  readonly kinds?: readonly ServedResource[];
}

/** A world that holds just these objects, for asking a controller what it would decide. */
export function worldOf(objects: readonly KubeObject[], nowMs: number, options: SnapshotOptions = {}): World {
  return new SnapshotWorld(objects, nowMs, options);
}

class SnapshotWorld extends TableWorld {
  readonly #objects: readonly KubeObject[];
  readonly #kinds: readonly ServedResource[];
  readonly #tables = new Map<Resource, Table<KubeObject>>();

  constructor(
    objects: readonly KubeObject[],
    nowMs: number,
    { profile = "default", failure, kinds = [] }: SnapshotOptions,
  ) {
    super(nowMs, profile, failure);
    this.#objects = objects;
    this.#kinds = kinds;
  }

  protected tableOf<T extends KubeObject>(resource: Resource<T>): ReadonlyTable<T> {
    let table = this.#tables.get(resource);
    if (!table) {
      table = new Table();
      for (const object of this.#objects) if (isKind(object, resource)) table.set(keyOf(object.metadata), object);
      this.#tables.set(resource, table);
    }
    return table as Table<T>;
  }

  kinds(): readonly ServedResource[] {
    return this.#kinds;
  }

  problemWith(): undefined {
    return undefined;
  }
}
