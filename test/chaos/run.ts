// One run on a started cluster: storms of faults and deeds, and after each the wait for rest and a reading of the volumes.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isStatus } from "../../src/model/status.ts";
import { whatIsNotAtRest } from "../promises/rest.ts";
import { claimsOf, find, isReady } from "../promises/view.ts";
import { Random } from "../simulation/random.ts";
import { FAULT_LANES } from "./faults.ts";
import { Machine, textOf } from "./machine.ts";
import { Observer } from "./observer.ts";
import { faultsOfVolume, linesIn } from "./receipts.ts";
import { CLAIMS, createWorkloads, DEEDS, NAMESPACE, REQUESTS, writeLedger } from "./workloads.ts";

const STORM_MS = 5 * 60_000;
/** Longer than the longest back-off. */
const REST_WITHIN_MS = 400_000;
/** However loaded the machine, a wait ends after this many times its limit. */
const MOST_STRETCH = 4;

export class Run {
  readonly cluster;
  readonly client;
  readonly machine: Machine;
  readonly observer: Observer;
  readonly timeline: string[] = [];
  /** By kind. */
  readonly faults = new Map<string, number>();
  readonly counts = { deeds: 0, acknowledged: 0, synced: 0, rests: 0 };
  objectsAtViolation: object[] | undefined;
  readonly #receipts: string;
  readonly #over = new AbortController();
  /** Aborted by the first violation, an error or the user. */
  readonly #signal: AbortSignal;
  #calm = new AbortController();

  constructor(cluster, client, interrupted: AbortSignal) {
    [this.cluster, this.client, this.machine] = [cluster, client, new Machine(cluster.dir)];
    this.#receipts = join(cluster.scratch, "receipts");
    this.#signal = AbortSignal.any([interrupted, this.#over.signal]);
    this.#signal.addEventListener("abort", () => this.#calm.abort());
    this.observer = new Observer(client, this.machine, this.#signal, (text) => {
      this.#note(`VIOLATION of ${text}`, true);
      this.objectsAtViolation ??= this.observer.objects();
      this.#over.abort();
    });
  }

  async play(seed: number, lengthMs: number): Promise<void> {
    const watching = this.#guarded(this.observer.run());
    try {
      mkdirSync(this.#receipts);
      await createWorkloads(this.client, this.#receipts);
      await this.#rest();
      const lanes = this.#lanes().map((lane, at) => ({ ...lane, random: new Random(seed * 16 + at) }));
      for (let leftMs = lengthMs; leftMs > 0 && !this.#signal.aborted; leftMs -= STORM_MS) {
        await this.#storm(lanes, Math.min(leftMs, STORM_MS));
        await this.#rest();
      }
    } finally {
      this.#over.abort();
      await watching;
    }
  }

  /** How many of the requests to the Service have ended so. */
  requests(outcome: "answered" | "failed"): number {
    return this.#receiptsOf(REQUESTS).split(outcome).length - 1;
  }

  noteFault(kind: string, text: string): void {
    this.faults.set(kind, (this.faults.get(kind) ?? 0) + 1);
    this.#note(text, true);
  }

  /** It ends early with the storm. */
  readonly pause = (ms: number) => sleep(ms, undefined, { signal: this.#calm.signal }).catch(() => {});

  /** Waits until `complaints` has none. Those that it still has after the time are violations. */
  async insist(withinMs: number, complaints: () => string[]): Promise<void> {
    const { clock } = this.observer;
    const [pacedMs, realMs] = [clock.nowMs + withinMs, performance.now() + withinMs * MOST_STRETCH];
    while (!this.#signal.aborted) {
      const left = complaints();
      if (left.length === 0 || clock.nowMs > pacedMs || performance.now() > realMs)
        return this.observer.report("recovery", left);
      await sleep(250);
    }
  }

  /** A request of the user's, who puts up with a lost connection, and with an object that has come or gone. */
  async attempt(request: () => Promise<unknown>): Promise<void> {
    try {
      await request();
    } catch (error) {
      if (error instanceof TypeError || isStatus(error, "Invalid", "BadRequest", "InternalError")) throw error;
      this.#note(`the user was told: ${error.message}`);
    }
  }

  #lanes() {
    let page = 0;
    const write = async () => (await writeLedger(this, page++), this.counts.acknowledged++);
    const doDeed = (_run, random) => {
      const [title, deed] = random.pick(Object.entries(DEEDS));
      this.#note(title);
      return this.attempt(() => deed(this, random, ++this.counts.deeds));
    };
    return [
      ...FAULT_LANES,
      { pauseMs: [500, 5000], act: doDeed },
      { pauseMs: [50, 250], act: () => this.attempt(write) },
    ];
  }

  async #storm(lanes, lengthMs: number): Promise<void> {
    const calm = (this.#calm = new AbortController());
    const play = async ({ pauseMs, act, random }) => {
      for (;;) {
        await this.pause(random.between(...pauseMs));
        if (calm.signal.aborted) return;
        await act(this, random);
      }
    };
    await Promise.all([
      this.pause(lengthMs).then(() => calm.abort()),
      ...lanes.map((lane) => this.#guarded(play(lane))),
    ]);
    this.#note("the faults have stopped", true);
  }

  /** At rest every writer writes and the Service answers, too. */
  async #rest(): Promise<void> {
    const progress = () => ({
      "the Service does not answer": this.requests("answered"),
      ...Object.fromEntries(CLAIMS.map((name) => [`nothing is written to ${name}`, this.#receiptsOf(name).length])),
    });
    let before = progress();
    await this.insist(REST_WITHIN_MS, () => {
      const unrest = whatIsNotAtRest(this.observer.restView());
      if (unrest.length > 0) before = progress();
      const stalled = Object.entries(progress()).filter(([complaint, count]) => count === before[complaint]);
      return unrest.length > 0 ? unrest : stalled.map(([complaint]) => complaint);
    });
    if (this.#signal.aborted) return;
    let synced = 0;
    for (const name of CLAIMS) synced += await this.#checkVolume(name);
    Object.assign(this.counts, { synced, rests: this.counts.rests + 1 });
    this.#note("the cluster is at rest", true);
  }

  /** Resolves to the number of synced writes that it looked for. */
  async #checkVolume(name: string): Promise<number> {
    const receipts = this.#receiptsOf(name);
    const { metadata, spec } = this.observer.list("pods").find((pod) => isReady(pod) && claimsOf(pod).includes(name));
    const { volumeName } = find(this.observer, "persistentvolumeclaims", name, NAMESPACE).spec;
    // An observer that saw no writer would never see two.
    if (!this.machine.writers().some(({ node, handle }) => node === spec.nodeName && handle === volumeName))
      this.observer.report("the run", [`${spec.nodeName} writes to ${name}, and is not seen to`]);
    const read = ["exec", "-n", NAMESPACE, metadata.name, "--", "cat", "/data/log"];
    const content = await this.cluster.kubectl(...read, { timeout: 120_000 });
    for (const [promise, findings] of Object.entries(faultsOfVolume(name, receipts, content)))
      this.observer.report(`promise ${promise}`, findings);
    return linesIn(receipts).length;
  }

  /** An error in one lane ends the others in good order, and fails the run. */
  #guarded(work: Promise<void>): Promise<void> {
    return work.catch((error) =>
      this.#signal.aborted ? this.#note(String(error)) : this.observer.report("the run", [error.stack]),
    );
  }

  #receiptsOf(name: string): string {
    return textOf(join(this.#receipts, name));
  }

  #note(text: string, isShown = false): void {
    this.timeline.push(`${new Date().toISOString()} ${text}`);
    if (isShown) console.log(this.timeline.at(-1));
  }
}
