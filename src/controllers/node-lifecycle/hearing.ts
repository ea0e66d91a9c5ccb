// Which nodes are silent. Only this server's own clock counts, and only while the server was there to listen.
import { Lease } from "../../model/generated/coordination-v1.ts";
import { Node } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { isFakeNode, NODE_LEASE_NAMESPACE, readyConditionOf } from "../../model/nodes.ts";
import { keyOf } from "../../model/object.ts";
import { type ReadonlyTable, Table } from "../../model/table.ts";
import type { LoopEnvironment } from "../../reconcile/loop.ts";
import { type Lapse, sharedCauses } from "./holds.ts";

export const GRACE_MS = { default: 20_000, upstream: 50_000 };
/** For a Node that has no Lease, such as one that was made by hand ahead of its machine. */
const FIRST_GRACE_MS = 60_000;
/** Longer than any node's period, so no timer fires while all is well. From here on a node counts towards a hold. */
const OVERDUE_MS = 12_000;
/** Silence is added up in steps, each worth what was asked for however long it took. */
const STEP_MS = 1000;
/** A timer or a read that is this late shows that the server was stalled, and the count begins again. */
const STALL_MS = 5000;
/** After a start every node connects and lists at once. The server has this long for each before it blames any. */
const WELCOME_MS = 30;

export interface Silence {
  /** When the node was last heard. */
  readonly sinceMs: number;
  /** Set while evictions and fencing are held. */
  readonly sharedCause?: string;
}

/** By node name. A node that is absent has been heard, or has not been listened to for long enough. */
export type Silences = ReadonlyTable<Silence>;

interface Count {
  readonly sinceMs: number;
  isSilent: boolean;
  cancel(): void;
}

export class Hearing {
  readonly #silences = new Table<Silence>();
  readonly #counts = new Map<string, Count>();
  /** The overdue and the silent, and for a while those that have returned from a hold. */
  readonly #lapses = new Map<string, Lapse>();
  readonly #ofDeleted = new Set<Lapse>();
  readonly #environment: LoopEnvironment;
  readonly #nodes: ReadonlyTable<Node>;
  readonly #leases: ReadonlyTable<Lease>;
  readonly #startedAtMs: number;
  #isPublishDue = false;

  constructor(environment: LoopEnvironment) {
    const { informers, signal } = environment;
    this.#environment = environment;
    this.#startedAtMs = environment.clock.nowMs();
    this.#nodes = informers.of(Node).table;
    this.#leases = informers.of(Lease).table;
    this.#nodes.subscribe((name, node, old) => {
      if (!node) this.#forget(name, isFakeNode(old));
      else if (!old) this.#meet(node);
      else if (readyConditionOf(node)?.lastHeartbeatTime !== readyConditionOf(old)?.lastHeartbeatTime) this.#hear(name);
    });
    this.#leases.subscribe((_key, lease, old) => {
      if (lease?.metadata.namespace !== NODE_LEASE_NAMESPACE || lease.spec?.renewTime === old?.spec?.renewTime) return;
      // The first list shows what was renewed at some time, which is no news of the node.
      if (informers.of(Lease).state.loaded) this.#hear(lease.metadata.name);
    });
    for (const node of this.#nodes.all()) this.#meet(node);
    signal.addEventListener("abort", () => this.#counts.forEach((count) => count.cancel()));
  }

  get silences(): Silences {
    return this.#silences;
  }

  /** Nodes that were lost at different times before this server started do not fall silent together now. */
  #meet(node: Node): void {
    const { clock, profile } = this.#environment;
    const ready = readyConditionOf(node);
    const lostAt = ready?.status === "Unknown" ? ready.lastTransitionTime : undefined;
    this.#begin(node.metadata.name, lostAt ? Date.parse(lostAt) - GRACE_MS[profile] : clock.nowMs());
  }

  #hear(name: string): void {
    if (!this.#nodes.get(name)) return;
    const { clock, profile } = this.#environment;
    const lapse = this.#lapses.get(name);
    const wasHeld = !!this.#silences.get(name)?.sharedCause;
    const hadLapsed = lapse?.sinceMs === this.#counts.get(name)?.sinceMs;
    this.#begin(name, clock.nowMs());
    if (!hadLapsed) return;
    const drop = (): void => {
      if (this.#lapses.get(name) === lapse) this.#lapses.delete(name);
      this.#reconsider();
    };
    // Nodes come back one by one, and the last must not be taken for lost because the first are back.
    if (wasHeld) clock.after(GRACE_MS[profile], drop);
    else drop();
  }

  /** Deleting one held node says nothing of the others, so its lapse counts for as long as any node is silent. */
  #forget(name: string, isFake: boolean): void {
    const lapse = this.#lapses.get(name);
    if (lapse && !isFake && this.#silences.get(name)?.sharedCause) this.#ofDeleted.add(lapse);
    this.#counts.get(name)?.cancel();
    this.#counts.delete(name);
    this.#silences.set(name, undefined);
    if (lapse && !this.#ofDeleted.has(lapse)) this.#lapses.delete(name);
    this.#reconsider();
  }

  #begin(name: string, sinceMs: number): void {
    this.#counts.get(name)?.cancel();
    const count = { sinceMs, isSilent: false, cancel: () => {} };
    this.#counts.set(name, count);
    this.#silences.set(name, undefined);
    this.#listen(name, count, 0, OVERDUE_MS);
  }

  /** Goes on while the node is silent too, so that a stall of the server also calls off evictions that are due. */
  #listen(name: string, count: Count, quietMs: number, stepMs: number): void {
    const { clock, profile, signal } = this.#environment;
    if (signal.aborted) return;
    const dueAtMs = clock.nowMs() + stepMs;
    count.cancel = clock.after(stepMs, () => {
      const isWelcoming = Math.abs(clock.nowMs() - this.#startedAtMs) < this.#nodes.size * WELCOME_MS;
      if (isWelcoming || clock.nowMs() - dueAtMs > STALL_MS) return this.#begin(name, count.sinceMs);
      if (quietMs === 0) {
        this.#lapses.set(name, { name, sinceMs: count.sinceMs });
        this.#reconsider();
      }
      const graceMs = this.#leaseOf(name) ? GRACE_MS[profile] : FIRST_GRACE_MS;
      if (!count.isSilent && quietMs + stepMs >= graceMs) void this.#confirm(name, count, graceMs);
      else this.#listen(name, count, quietMs + stepMs, STEP_MS);
    });
  }

  /** Asks the API itself: a store that is down, or a watch that lags, is no silence of the node's. */
  async #confirm(name: string, count: Count, quietMs: number): Promise<void> {
    const { client, clock } = this.#environment;
    const askedAtMs = clock.nowMs();
    const seen = this.#leaseOf(name)?.spec?.renewTime;
    const isUnchanged = await client.find(Lease, { namespace: NODE_LEASE_NAMESPACE, name }).then(
      (lease) => lease?.spec?.renewTime === seen,
      () => false,
    );
    if (this.#counts.get(name) !== count) return;
    if (!isUnchanged || clock.nowMs() - askedAtMs > STALL_MS) return this.#begin(name, count.sinceMs);
    count.isSilent = true;
    this.#publishSoon();
    this.#listen(name, count, quietMs, STEP_MS);
  }

  /** On a busy server many nodes are overdue and none is silent, and that must cost nothing. */
  #reconsider(): void {
    if (this.#silences.size > 0) return this.#publishSoon();
    for (const lapse of this.#ofDeleted) if (this.#lapses.get(lapse.name) === lapse) this.#lapses.delete(lapse.name);
    this.#ofDeleted.clear();
  }

  /** Publishing goes through all nodes, so those that fall silent in one turn of the event loop share it. */
  #publishSoon(): void {
    if (this.#isPublishDue) return;
    this.#isPublishDue = true;
    setImmediate(() => {
      this.#isPublishDue = false;
      this.#publish();
    });
  }

  /** Fake nodes and real ones are counted apart, so that neither hides or feigns an outage of the other. */
  #publish(): void {
    const isFake = (name: string): boolean => isFakeNode(this.#nodes.get(name));
    for (const fake of [false, true]) {
      const lapses = [...this.#lapses.values()].filter(({ name }) => isFake(name) === fake);
      if (lapses.length === 0) continue;
      const nodeCount = this.#nodes.all().filter((node) => isFakeNode(node) === fake).length;
      const causes = sharedCauses(lapses, nodeCount, this.#environment.profile);
      for (const { name, sinceMs } of lapses) {
        const silence = this.#counts.get(name)?.isSilent ? { sinceMs, sharedCause: causes.get(name) } : undefined;
        if (!equal(silence, this.#silences.get(name))) this.#silences.set(name, silence);
      }
    }
  }

  #leaseOf(name: string): Lease | undefined {
    return this.#leases.get(keyOf({ namespace: NODE_LEASE_NAMESPACE, name }));
  }
}
