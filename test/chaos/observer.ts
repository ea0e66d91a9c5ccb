// Shows a real cluster to the checkers of ../promises, and keeps what they find.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Informer } from "../../src/client/informer.ts";
import { systemClock } from "../../src/model/clock.ts";
import { ClusterDeletionRecord, DeletionRecord } from "../../src/model/deletion.ts";
import { Deployment, ReplicaSet, StatefulSet } from "../../src/model/generated/apps-v1.ts";
import { Job } from "../../src/model/generated/batch-v1.ts";
import { Lease } from "../../src/model/generated/coordination-v1.ts";
import * as core from "../../src/model/generated/core-v1.ts";
import { VolumeAttachment } from "../../src/model/generated/storage-v1.ts";
import { qualifiedName } from "../../src/model/object.ts";
import { promiseCheckers } from "../promises/index.ts";
import { isLeaving, ownerOf } from "../promises/view.ts";
import type { Machine } from "./machine.ts";
import { PacedClock } from "./pace.ts";
import { SECRET } from "./workloads.ts";

const { ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret } = core;
const WORKLOADS = [Pod, Deployment, ReplicaSet, StatefulSet, Job];
const STORAGE = [PersistentVolumeClaim, PersistentVolume, VolumeAttachment];
const FOLLOWED = [...WORKLOADS, ...STORAGE, ConfigMap, Secret, Namespace, Node, Lease];
const LOOK_EVERY_MS = 250;
const ANSWER_MS = 2000;

export class Observer {
  readonly clock = new PacedClock();
  readonly violations = new Set<string>();
  readonly counts = { looks: 0, changes: 0, deletions: 0 };
  /** By name, the last acknowledged write of each of the ledger's ConfigMaps. */
  readonly acknowledged = new Map();
  /** The nodes whose containers may end, because their power is cut. */
  readonly poweredOff = new Set<string>();
  cutOffTogether = new Set<string>();
  readonly #client;
  readonly #machine: Machine;
  readonly #signal: AbortSignal;
  readonly #onViolation: (text: string) => void;
  readonly #checkers = promiseCheckers(SECRET);
  readonly #informers = new Map();
  readonly #disturbances = new Map<string, { count: number; endedAtMs: number }>();
  readonly #changes = [];
  #containers = [];
  /** The pods that have lost a container since the API last answered. */
  #stopped: string[] = [];

  constructor(client, machine: Machine, signal: AbortSignal, onViolation: (text: string) => void) {
    [this.#client, this.#machine, this.#signal, this.#onViolation] = [client, machine, signal, onViolation];
    setMaxListeners(0, signal);
    for (const name of ["server", ...machine.nodes.map((node) => node.name)])
      this.#disturbances.set(name, { count: 0, endedAtMs: 0 });
    for (const resource of FOLLOWED) this.#follow(resource);
  }

  readonly list = (collection: string) => this.#informers.get(collection).table.all();

  /** Every object that is followed, but the Secrets. */
  objects() {
    return [...this.#informers.keys()].filter((collection) => collection !== "secrets").flatMap(this.list);
  }

  /** Returns a function that ends the disturbance, and takes the time that its effects may last. */
  disturb(component: string): (afterMs: number) => void {
    const disturbance = this.#disturbances.get(component);
    disturbance.count++;
    return (afterMs) => {
      disturbance.count--;
      disturbance.endedAtMs = Math.max(disturbance.endedAtMs, this.clock.nowMs + afterMs);
    };
  }

  readonly calmMs = (node = "server"): number =>
    Math.min(
      ...["server", node]
        .map((name) => this.#disturbances.get(name))
        .map(({ count, endedAtMs }) => (count > 0 ? 0 : Math.max(0, this.clock.nowMs - endedAtMs))),
    );

  report(subject: string, findings: readonly string[] = []): void {
    for (const text of findings.map((finding) => `${subject}: ${finding}`)) {
      if (!this.violations.has(text)) this.#onViolation(text);
      this.violations.add(text);
    }
  }

  /** For `whatIsNotAtRest`. The server does not say which objects a node watches. */
  restView() {
    const machine = this.#machine;
    return {
      list: this.list,
      containers: machine.containers(),
      writers: machine.writers(),
      holdings: machine.holdings(),
      watches: [],
      hasHostPath: (node, path) => machine.hasHostPath(node, path),
      hasImage: () => true,
    };
  }

  /** Asks the checkers until the signal. */
  async run(): Promise<void> {
    await Promise.all(Array.from(this.#informers.values(), (informer) => informer.loaded()));
    while (!this.#signal.aborted) {
      await this.#look();
      await this.#judgeChanges();
      await sleep(LOOK_EVERY_MS);
    }
  }

  #follow(resource): void {
    const collection = qualifiedName(resource);
    const informer = new Informer(resource, { client: this.#client, clock: systemClock, signal: this.#signal });
    const known = new Map();
    const note = (old, object) => {
      const nodes = this.list("nodes");
      const view = { cutOffTogether: this.cutOffTogether, list: () => nodes };
      this.#changes.push({ resource, change: { collection, old, object }, view });
    };
    this.#informers.set(collection, informer);
    informer.table.subscribe((key, object) => {
      const old = known.get(key);
      if (object) known.set(key, object);
      else known.delete(key);
      if (!old || resource === Lease) return;
      // After a restart of the server, a list may show a successor in place of the deletion.
      note(old, old.metadata.uid === object?.metadata.uid ? object : undefined);
    });
  }

  async #look(): Promise<void> {
    const machine = this.#machine;
    const [containers, writers] = [machine.containers(), machine.writers()];
    const hasEnded = ({ node, run }) => !this.poweredOff.has(node) && !containers.some((other) => other.run === run);
    this.#stopped.push(...this.#containers.filter(hasEnded).map(({ podUid }) => podUid));
    this.#containers = containers.filter(({ node }) => !this.poweredOff.has(node));

    // A watch may lag, so what was seen on the machine or acknowledged is compared only with a list that was asked for later.
    const acknowledged = [...this.acknowledged.values()];
    const [pods, configmaps] = await Promise.all([Pod, ConfigMap].map((resource) => this.#read(resource)));
    const isFresh = pods && configmaps;
    const isJobs = (uid) => pods.some((pod) => pod.metadata.uid === uid && ownerOf(pod)?.kind === "Job");
    const view = {
      nowMs: this.clock.nowMs,
      list: (collection) => ({ pods, configmaps })[collection] ?? this.list(collection),
      calmMs: this.calmMs,
      containers,
      writers,
      strayHostPaths: machine.strayHostPaths(),
      acknowledged: isFresh ? acknowledged : [],
      signalled: isFresh ? this.#stopped.splice(0).filter((uid) => !isJobs(uid)) : [],
    };
    for (const { promise, look } of this.#checkers) this.report(`promise ${promise}`, look?.(view));
    this.counts.looks++;
  }

  /** In order. While the server cannot be asked for a deletion's record, the rest wait for a later look. */
  async #judgeChanges(): Promise<void> {
    for (let left = this.#changes.length; left > 0; left--) {
      const { resource, change, view } = this.#changes[0];
      const { old, object } = change;
      if (!object || (isLeaving(object) && !isLeaving(old))) {
        const selection = { namespace: old.metadata.namespace, fieldSelector: `object.uid=${old.metadata.uid}` };
        const records = await this.#read(resource.namespaced ? DeletionRecord : ClusterDeletionRecord, selection);
        if (!records) return;
        [change.record] = records;
        if (!object) this.counts.deletions++;
      }
      for (const { promise, changed } of this.#checkers) this.report(`promise ${promise}`, changed?.(change, view));
      this.#changes.shift();
      this.counts.changes++;
    }
  }

  /** Undefined if the server does not answer. */
  async #read(resource, selection = {}) {
    try {
      return (await this.#client.list(resource, { ...selection, signal: AbortSignal.timeout(ANSWER_MS) })).items;
    } catch (error) {
      if (error.status && error.status.code !== 503) throw error;
      return undefined;
    }
  }
}
