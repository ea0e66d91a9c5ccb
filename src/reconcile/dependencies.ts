import type { Index, ReadonlyTable } from "../model/table.ts";

/** One thing that a decision looked at: the items under a value of an index, or without `index` the item under a key. */
export interface Read<V = unknown> {
  readonly table: ReadonlyTable<V>;
  readonly index?: Index<V>;
  readonly value: string;
  readonly where?: (item: V) => boolean;
}

/** For one table: by index, then by value, the reads and whose they are. */
type Readers = Map<Index<unknown> | undefined, Map<string, Map<Read, string>>>;

/** Remembers what each subject's latest decision read, and names the subjects that a change affects. */
export class Dependencies {
  readonly #reads = new Map<string, readonly Read[]>();
  readonly #tables = new Map<ReadonlyTable<unknown>, { readers: Readers; unsubscribe(): void }>();
  readonly #wake: (subject: string, table: ReadonlyTable<unknown>, key: string) => void;

  constructor(wake: (subject: string, table: ReadonlyTable<unknown>, key: string) => void) {
    this.#wake = wake;
  }

  replace(subject: string, reads: readonly Read[]): void {
    const old = this.#reads.get(subject) ?? [];
    for (const read of reads) this.#add(read, subject);
    const kept = new Set(reads);
    for (const read of old) if (!kept.has(read)) this.#remove(read);
    if (reads.length > 0) this.#reads.set(subject, reads);
    else this.#reads.delete(subject);
  }

  clear(): void {
    for (const { unsubscribe } of this.#tables.values()) unsubscribe();
    this.#tables.clear();
    this.#reads.clear();
  }

  #add(read: Read, subject: string): void {
    const { readers } = this.#tables.get(read.table) ?? this.#follow(read.table);
    const byValue = readers.get(read.index) ?? new Map<string, Map<Read, string>>();
    readers.set(read.index, byValue);
    byValue.set(read.value, (byValue.get(read.value) ?? new Map<Read, string>()).set(read, subject));
  }

  #remove(read: Read): void {
    const followed = this.#tables.get(read.table);
    const byValue = followed?.readers.get(read.index);
    const reads = byValue?.get(read.value);
    if (!followed || !byValue || !reads) return;
    reads.delete(read);
    if (reads.size === 0) byValue.delete(read.value);
    if (byValue.size === 0) followed.readers.delete(read.index);
    if (followed.readers.size > 0) return;
    followed.unsubscribe();
    this.#tables.delete(read.table);
  }

  #follow(table: ReadonlyTable<unknown>): { readers: Readers } {
    const readers: Readers = new Map();
    const unsubscribe = table.subscribe((key, item, old) => {
      for (const version of [item, old]) {
        if (version === undefined) continue;
        for (const [index, byValue] of readers) {
          for (const value of index ? index(version) : [key]) {
            for (const [{ where }, subject] of byValue.get(value) ?? []) {
              if (!where || where(version)) this.#wake(subject, table, key);
            }
          }
        }
      }
    });
    const followed = { readers, unsubscribe };
    this.#tables.set(table, followed);
    return followed;
  }
}
