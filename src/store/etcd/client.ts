import { sleep, systemClock } from "../../model/clock.ts";
import { messageOf } from "../../model/log.ts";
import { StoreUnavailable } from "../store.ts";
import { Channel, EtcdRefusal, type EtcdTls } from "./grpc.ts";
import * as messages from "./messages.ts";
import type { Entry, Outcome, Page, Range, Transaction, WatchMessage } from "./messages.ts";

export interface EtcdSettings extends EtcdTls {
  /** The members' client URLs. */
  readonly urls: readonly string[];
  /** How long an operation keeps trying. */
  readonly patienceMs?: number;
}

/** Long enough for an election, and to get past a member that has fallen silent. */
const PATIENCE_MS = 8000;
const RETRY_MS = 50;
const PAGE_ENTRIES = 200;

/** A moment on the monotonic clock. The network's deadlines pass in real time, whatever the cluster's Clock says. */
export class Deadline {
  readonly #atMs: number;

  constructor(afterMs: number) {
    this.#atMs = performance.now() + afterMs;
  }

  get leftMs(): number {
    return this.#atMs - performance.now();
  }
}

/**
 * Talks to one member at a time, and moves to the next when a call fails. The watch shares the calls' connection, so
 * it is never left on a member that calls have found to be dead or cut off.
 */
export class EtcdClient {
  readonly #settings: EtcdSettings;
  /** The last failure of each member since any call worked. */
  readonly #problems = new Map<string, string>();
  #channel: Channel | undefined;
  #turn = 0;
  #isClosed = false;

  constructor(settings: EtcdSettings) {
    this.#settings = settings;
  }

  deadline(): Deadline {
    return new Deadline(this.#settings.patienceMs ?? PATIENCE_MS);
  }

  range(range: Range, deadline = this.deadline()): Promise<Page> {
    const request = messages.encodeRange(range);
    return this.persist(async () => messages.decodePage(await this.#call("KV/Range", request)), deadline);
  }

  async get(key: string, deadline?: Deadline): Promise<Entry | undefined> {
    return (await this.range({ key }, deadline)).entries[0];
  }

  /** Every entry of a range, at one revision. */
  async *scan(range: Range): AsyncGenerator<Entry> {
    for (let { key, revision } = range; ;) {
      const page = await this.range({ ...range, key, revision, limit: PAGE_ENTRIES });
      yield* page.entries;
      if (!page.hasMore) return;
      key = `${page.entries.at(-1)?.key}\0`;
      revision ??= page.revision;
    }
  }

  /** Sends a transaction once. After a failure it may have been applied, or may yet be. */
  async transact(transaction: Transaction): Promise<Outcome> {
    return messages.decodeOutcome(await this.#call("KV/Txn", messages.encodeTransaction(transaction)));
  }

  async compact(revision: number): Promise<void> {
    await this.#call("KV/Compact", messages.encodeCompaction(revision));
  }

  /** Runs until the member or the connection fails, or `receive` throws. */
  async watch(range: Range, from: number, receive: (message: WatchMessage) => void): Promise<void> {
    const channel = this.#connect();
    const request = messages.encodeWatch(range, from);
    try {
      await channel.stream("Watch/Watch", request, (answer) => receive(messages.decodeWatch(answer)));
    } catch (error) {
      this.#leave(channel, error);
    }
  }

  /** Repeats something that is safe to repeat until it works, etcd refuses it, or the deadline passes. */
  async persist<V>(attempt: () => Promise<V>, deadline = this.deadline()): Promise<V> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (error instanceof EtcdRefusal || this.#isClosed) throw error;
        if (deadline.leftMs <= 0) throw this.unavailable();
      }
      await sleep(systemClock, RETRY_MS);
    }
  }

  unavailable(): StoreUnavailable {
    const problems = [...this.#problems].map(([url, problem]) => `${url}: ${problem}`).join("; ");
    return new StoreUnavailable(`etcd is not answering${problems && ` (${problems})`}`);
  }

  /** Gives up on the member in use. */
  moveOn(reason: string): void {
    if (this.#channel) this.#leave(this.#channel, new Error(reason));
  }

  close(): void {
    this.#isClosed = true;
    this.moveOn("the store is closed");
  }

  async #call(method: string, request: Uint8Array): Promise<Buffer> {
    const channel = this.#connect();
    try {
      const answer = await channel.call(method, request);
      this.#problems.clear();
      return answer;
    } catch (error) {
      if (!(error instanceof EtcdRefusal)) this.#leave(channel, error);
      throw error;
    }
  }

  #connect(): Channel {
    if (this.#isClosed) throw new Error("the store is closed");
    const { urls, ca, cert, key } = this.#settings;
    return (this.#channel ??= new Channel(urls[this.#turn++ % urls.length] ?? "", { ca, cert, key }));
  }

  #leave(channel: Channel, error: unknown): void {
    if (channel !== this.#channel) return;
    this.#channel = undefined;
    // The message of a TLS error buries its reason among the names of OpenSSL's files.
    this.#problems.set(channel.url, (error as { reason?: string }).reason ?? messageOf(error));
    channel.close(new Error(messageOf(error)));
  }
}
