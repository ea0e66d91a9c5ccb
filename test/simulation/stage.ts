// One run: a cluster, its user, and the checkers that watch it.
import { sleep } from "../../src/model/clock.ts";
import { messageOf } from "../../src/model/log.ts";
import { isStatus } from "../../src/model/status.ts";
import { waitsOf } from "../promises/explained.ts";
import { promiseCheckers } from "../promises/index.ts";
import { isReady } from "../promises/view.ts";
import type { Cluster } from "./cluster.ts";
import { Observer } from "./observer.ts";
import { SECRET } from "./workloads.ts";

/** While nothing changes, deadlines are still looked at this often. */
const LOOK_EVERY_MS = 500;

export class Stage {
  readonly cluster: Cluster;
  readonly view: Observer;
  readonly violations: string[] = [];
  /** How many deeds and faults have not ended. */
  pending = 0;
  readonly #checkers = promiseCheckers(SECRET);
  #hasChanged = false;
  #lookedAtMs = 0;

  constructor(cluster: Cluster) {
    const { backing, storage, nodes, timeline } = cluster;
    this.cluster = cluster;
    this.view = new Observer(cluster);
    backing.onCommit = ({ collection, key, object }, old) => {
      if (!collection.startsWith("leases")) timeline.note(describe(collection, key, object));
      this.#hasChanged ||= !/^(events|leases)/.test(collection);
      const change = { collection, old, object, record: backing.records.get(old?.metadata.uid)?.record };
      for (const { promise, changed } of this.#checkers)
        this.report(`promise ${promise}`, changed?.(change, this.view));
    };
    for (const { name, containers, disk } of nodes) {
      containers.runs.subscribe((_id, run) => {
        if (run) timeline.note(`${name}: container of ${run.podUid} ${run.exit ? `exits ${run.exit.code}` : "runs"}`);
        this.#hasChanged = true;
      });
      disk.listeners.add((path) => (this.#hasChanged ||= path.startsWith("/etc")));
    }
    storage.onConnect = () => (this.#hasChanged = true);
    storage.onLoss = ({ handle, node }) =>
      this.report("teardown", [`${handle} was deleted while ${node} had it mounted`]);
    cluster.onError = (message) => this.report("error", [message]);
  }

  get client() {
    return this.cluster.client;
  }

  report(subject: string, findings: readonly string[] = []): void {
    for (const finding of findings) {
      this.violations.push(`${subject}: ${finding}`);
      this.cluster.timeline.note(`VIOLATION of ${subject}: ${finding}`);
    }
  }

  /** Called after every step. */
  check(): void {
    const { view } = this;
    if (!this.#hasChanged && view.signalled.length === 0 && view.nowMs - this.#lookedAtMs < LOOK_EVERY_MS) return;
    for (const { promise, look } of this.#checkers) this.report(`promise ${promise}`, look?.(view));
    this.#hasChanged = false;
    this.#lookedAtMs = view.nowMs;
    view.signalled = [];
  }

  /** Has the user do something after a while. A refusal or a lost connection is the end of it. */
  later(afterMs: number, act: () => unknown): void {
    if (afterMs === Infinity) return;
    this.pending++;
    this.cluster.user.clock.after(afterMs, async () => {
      try {
        await act();
      } catch (error) {
        const isMistake = error instanceof TypeError || isStatus(error, "Invalid", "BadRequest", "InternalError");
        if (isMistake) this.report("error", [error.stack]);
        else this.cluster.timeline.note(`user: ${messageOf(error)}`);
      }
      this.pending--;
    });
  }

  /** Like `later`, but the user tries again until the server has answered. */
  insist(afterMs: number, act: () => Promise<unknown>): void {
    const again = async (error) => {
      if (error.status) throw error;
      await sleep(this.cluster.user.clock, 1000);
      return act().catch(again);
    };
    this.later(afterMs, () => act().catch(again));
  }
}

function describe(collection: string, key: string, object): string {
  if (!object) return `${collection} ${collection === "events" ? "" : key} is gone`;
  if (collection === "events") return `  event of ${object.involvedObject.name}: ${object.reason}: ${object.message}`;
  const { metadata, spec, status } = object;
  const facts = [
    collection === "pods" && metadata.uid.slice(0, 8),
    spec?.nodeName,
    status?.phase,
    isReady(object) && "Ready",
    metadata.deletionTimestamp && "deleting",
    ...(spec?.taints ?? []).map(({ key: taint, effect }) => `${taint.split("/").at(-1)}:${effect}`),
    ...(status?.volumesInUse ?? []).map((name) => `uses ${name.split("^")[1]}`),
    ...waitsOf(object).map(({ reason, message }) => `[${reason}: ${message}]`),
  ];
  return [collection, key, ...facts.filter(Boolean)].join(" ");
}
