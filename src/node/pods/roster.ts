import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Informer } from "../../client/informer.ts";
import { hasCode } from "../../linux/libc.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { keyOf } from "../../model/object.ts";
import { Table, type ReadonlyTable } from "../../model/table.ts";
import { readRecord, writeRecord } from "../runtime/records.ts";
import type { PodRecord } from "./facts.ts";

/** The pods that a node has to think about: those that the API gives it, and those that it has taken on before. */
export class Roster {
  readonly #records = new Table<PodRecord>();
  readonly #subjects = new Table<Pod>();
  readonly #present = new Table<Pod>();
  readonly #dir: string;
  readonly #assigned: Informer<Pod>;
  /** From when the API was last missed until its next list has been taken in. */
  #isCatchingUp = true;

  constructor(dir: string, assigned: Informer<Pod>) {
    this.#dir = dir;
    this.#assigned = assigned;
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(dir)) {
      const record = name.endsWith(".json") ? readRecord<PodRecord>(join(dir, name)) : undefined;
      if (record) this.#records.set(keyOf(record.pod.metadata), record);
      else rmSync(join(dir, name));
    }
    const refreshAll = (): void => {
      for (const key of [...this.#records.keys(), ...assigned.table.keys()]) this.#refresh(key);
      this.#isCatchingUp = !assigned.state.loaded || !!assigned.state.problem;
    };
    assigned.table.subscribe((key) => this.#refresh(key));
    assigned.states.subscribe(refreshAll);
    refreshAll();
  }

  /** By `keyOf`. A name has one record at most: a pod is not admitted until an earlier one of its name is forgotten. */
  get records(): ReadonlyTable<PodRecord> {
    return this.#records;
  }

  /** By `keyOf`: the API's pod, or else the node's own copy. */
  get subjects(): ReadonlyTable<Pod> {
    return this.#subjects;
  }

  /** The subjects without those that the API is known to have dropped, for which it gives the node nothing more. */
  get present(): ReadonlyTable<Pod> {
    return this.#present;
  }

  add(record: PodRecord): void {
    const { metadata } = record.pod;
    const stored = { ...record, pod: { ...record.pod, metadata: { ...metadata, managedFields: undefined } } };
    writeRecord(this.#fileOf(record.pod), stored);
    this.#records.set(keyOf(metadata), stored);
    this.#refresh(keyOf(metadata));
  }

  update({ metadata }: Pod, change: Partial<PodRecord>): void {
    const record = this.#records.get(keyOf(metadata));
    if (record?.pod.metadata.uid === metadata.uid) this.add({ ...record, ...change });
  }

  /** Goes ahead in memory if the disk is full, for a change that is to free it. A later write stores it. */
  updateUrgently(pod: Pod, change: Partial<PodRecord>): void {
    try {
      this.update(pod, change);
    } catch (error) {
      const record = this.#records.get(keyOf(pod.metadata));
      if (!record || !hasCode(error, "ENOSPC", "EDQUOT")) throw error;
      this.#records.set(keyOf(pod.metadata), { ...record, ...change });
    }
  }

  remove(pod: Pod): void {
    rmSync(this.#fileOf(pod), { force: true });
    this.#records.set(keyOf(pod.metadata), undefined);
    this.#refresh(keyOf(pod.metadata));
  }

  #refresh(key: string): void {
    const [pod, record] = [this.#assigned.table.get(key), this.#records.get(key)];
    // Only a complete list can show that a pod is gone. Silence from the API shows nothing.
    const isGone = (pod || this.#assigned.state.loaded) && pod?.metadata.uid !== record?.pod.metadata.uid;
    if (record && isGone && !record.hasVanished) {
      this.#records.set(key, { ...record, hasVanished: true, isStray: this.#isCatchingUp });
    }
    this.#present.set(key, pod ?? (this.#records.get(key)?.hasVanished ? undefined : record?.pod));
    this.#subjects.set(key, pod ?? record?.pod);
  }

  #fileOf({ metadata }: Pod): string {
    return join(this.#dir, `${metadata.uid}.json`);
  }
}
