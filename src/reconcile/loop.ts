import type { Client } from "../client/client.ts";
import type { Informers } from "../client/informers.ts";
import { backOffMs, timestamp, type Clock } from "../model/clock.ts";
import { Namespace } from "../model/generated/core-v1.ts";
import { messageOf, type Log } from "../model/log.ts";
import { isKind, type KubeObject, type Resource } from "../model/object.ts";
import type { Profile } from "../model/profile.ts";
import type { Registry } from "../model/prometheus.ts";
import { isStatus } from "../model/status.ts";
import type { ReadonlyTable } from "../model/table.ts";
import { WaitReport } from "../model/waits.ts";
import { type Announced, nextAnnouncement } from "./announce.ts";
import type { Controller, Decision } from "./controller.ts";
import { Dependencies, type Read } from "./dependencies.ts";
import { EventRecorder } from "./events.ts";
import { ActionFailed, Executor } from "./executor.ts";
import { LiveWorld, NOT_LOADED } from "./live-world.ts";
import { QueueMeter } from "./meter.ts";
import { obstacleOf } from "./obstacles.ts";
import { hasConditions, isCurrent, shownWait, statusOf, withWait, type Status } from "./publish.ts";
import { WorkQueue } from "./queue.ts";
import { WaitReports } from "./reports.ts";
import { PUBLISH_WAIT_AFTER_MS, WAITING, type Wait } from "./wait.ts";
import type { Failure } from "./world.ts";

export interface LoopEnvironment {
  readonly client: Client;
  /** The client that carries out the actions about one kind of subject, where that is not `client`. */
  readonly actors?: ReadonlyMap<Resource, Client>;
  readonly informers: Informers;
  readonly clock: Clock;
  readonly log: Log;
  readonly profile: Profile;
  /** Stops the loop. */
  readonly signal: AbortSignal;
  /** The node on which the loop runs, for the source of its events. */
  readonly host?: string;
  /** Where the process keeps its metrics, if it serves any. */
  readonly metrics?: Registry;
}

/** Runs a controller until the environment's signal aborts. */
export function runController<T extends KubeObject, Step>(
  controller: Controller<T, Step>,
  environment: LoopEnvironment,
): void {
  if (!environment.signal.aborted) new Loop(controller, environment).start();
}

/** Retries are only a safety net: a failed action is also tried again as soon as anything that its decision read changes. */
const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 30_000;
/** A conflict is normal, and is retried quietly. This many in a row are reported like any other failure. */
const QUIET_CONFLICTS = 5;

/**
 * A subject that reads thousands of objects, as a large DaemonSet does, is also woken by each of them. A rest after each
 * such decision lets changes gather, where otherwise its cost would be the square of its size. The longest is well within
 * the second in which a change is promised to have its effect.
 */
const REST = { fromItems: 1000, itemsPerMs: 10, longestMs: 500 };

/** What the loop remembers about one subject between passes. It is all safe to lose. */
interface Memory {
  readonly uid: string;
  failures: number;
  /** While an action is failing: when to try again, unless `disturbed` comes first. */
  retryAtMs?: number;
  /** Whether anything but the loop's own status write has changed since the latest decision. */
  disturbed: boolean;
  readsAfterFailure?: Read[];
  restsUntilMs?: number;
  waitingSinceMs?: number;
  /** The message of the wait that this loop has published. */
  publishedWait?: string;
  announced?: Announced;
  /** The latest status write: the version that it was based on, and the one that it made, unless it is in flight. */
  statusWrite?: { readonly from: string; to?: string; wasOutrun?: boolean };
  /** Cancels the next try of a status write that failed. */
  cancelStatusRetry?: () => void;
}

/**
 * The one loop. For each subject that changes, or whose reads change, it decides, carries out the actions, and publishes
 * the status and the wait. Every wait is explained here: it becomes a condition, and wakes on what it names.
 */
class Loop<T extends KubeObject, Step> {
  readonly #controller: Controller<T, Step>;
  readonly #environment: LoopEnvironment;
  readonly #subjects: ReadonlyTable<T>;
  readonly #memories = new Map<string, Memory>();
  /** By the promise of its actions, each outcome that is still to come about. */
  readonly #foreseen = new Map<Promise<unknown>, T>();
  readonly #queue: WorkQueue;
  readonly #meter: QueueMeter | undefined;
  readonly #dependencies: Dependencies;
  readonly #events: EventRecorder;
  readonly #executor: Executor<T, Step>;
  /** Only where waits cannot be conditions. */
  readonly #reports: WaitReports | undefined;

  constructor(controller: Controller<T, Step>, environment: LoopEnvironment) {
    const { client, clock, informers, host } = environment;
    this.#controller = controller;
    this.#environment = environment;
    this.#subjects = controller.subjects ?? informers.of(controller.resource).table;
    this.#events = new EventRecorder(client, clock, { component: controller.name, host });
    const actor = environment.actors?.get(controller.resource) ?? client;
    this.#executor = new Executor(controller, { ...environment, client: actor, events: this.#events });
    const { resource, waitCondition = WAITING } = controller;
    if ((controller.leavesStatusAlone || !hasConditions(resource)) && resource.kind !== WaitReport.kind)
      this.#reports = new WaitReports(resource, waitCondition, environment);
    this.#meter = environment.metrics && new QueueMeter(controller.name, environment.metrics);
    this.#queue = new WorkQueue({
      clock,
      meter: this.#meter,
      concurrency: controller.concurrency ?? 32,
      run: (key, standAside) => this.#pass(key, standAside).catch((error: unknown) => this.#reportBug(key, error)),
      priority: (key) => {
        const subject = this.#subjects.get(key);
        return (subject && controller.priority?.(subject)) ?? 0;
      },
    });
    this.#dependencies = new Dependencies((key, table, changed) => {
      const memory = this.#memories.get(key);
      if (memory && (table !== this.#subjects || changed !== key)) memory.disturbed = true;
      this.#queue.add(key);
    });
  }

  start(): void {
    const consider = (key: string): void => {
      if (this.#subject(key) || this.#memories.has(key)) this.#queue.add(key);
    };
    const unsubscribe = this.#subjects.subscribe(consider);
    const unfollow = this.#reports?.follow((key, message) => {
      if (message !== this.#memories.get(key)?.publishedWait) consider(key);
    });
    for (const key of this.#subjects.keys()) consider(key);
    this.#environment.signal.addEventListener("abort", () => {
      unsubscribe();
      unfollow?.();
      this.#queue.stop();
      this.#dependencies.clear();
    });
  }

  #subject(key: string): T | undefined {
    const subject = this.#subjects.get(key);
    return subject && (this.#selects(subject) || this.#showsOwnWait(key, subject)) ? subject : undefined;
  }

  #selects(subject: T): boolean {
    return this.#controller.selects?.(subject) ?? true;
  }

  /** An object that is no longer selected stays a subject until its wait is withdrawn. */
  #showsOwnWait(key: string, subject: T): boolean {
    const { resource, waitCondition = WAITING } = this.#controller;
    if (this.#reports) return this.#reports.of(subject) !== undefined;
    const shown = shownWait(subject, resource, waitCondition);
    return !!shown && (waitCondition !== WAITING || shown.message === this.#memories.get(key)?.publishedWait);
  }

  async #pass(key: string, standAside: () => void): Promise<void> {
    const subject = this.#subject(key);
    if (!subject) {
      standAside();
      return this.#forget(key);
    }
    const memory = this.#memoryOf(key, subject);
    if (this.#isBackingOff(subject, memory)) return;
    if (memory.restsUntilMs !== undefined && this.#environment.clock.nowMs() < memory.restsUntilMs) {
      memory.disturbed = true; // The pass is put off, and is no longer one that a back-off may skip.
      return this.#queue.addAt(key, memory.restsUntilMs);
    }
    memory.disturbed = false;

    // What would lift the last failure may change during this try, too late for it.
    const reads = memory.readsAfterFailure ?? [];
    memory.readsAfterFailure = undefined;
    const beganAtMs = this.#environment.clock.nowMs();
    let decision = this.#decide(key, subject, reads);
    if (!decision) return;
    if (!decision.outcome && this.#foreseen.size > 0) {
      await Promise.allSettled(this.#foreseen.keys());
      Object.assign(memory, { disturbed: true, restsUntilMs: undefined, readsAfterFailure: reads });
      return this.#pass(key, standAside);
    }
    const acting = this.#carryOut(decision, subject);
    if (decision.outcome) {
      this.#foreseen.set(acting, decision.outcome as T);
      standAside();
    }
    const failed = await acting.finally(() => this.#foreseen.delete(acting));
    memory.failures = failed ? memory.failures + 1 : 0;
    memory.retryAtMs = failed && this.#retryTime(memory.failures);

    if (failed && memory.retryAtMs !== undefined) {
      this.#meter?.failed();
      if (failed.isStale && memory.failures < QUIET_CONFLICTS) return this.#queue.addAt(key, memory.retryAtMs);
      const failure = {
        action: failed.action,
        error: failed.cause,
        message: messageOf(failed.cause),
        retryAtMs: memory.retryAtMs,
      };
      const earlier = reads.length;
      decision = this.#decide(key, subject, reads, failure) ?? {};
      memory.readsAfterFailure = reads.slice(earlier);
      // The wait began with the try, which may have taken until a webhook's time-out.
      memory.waitingSinceMs ??= beganAtMs;
      decision = { ...decision, wait: decision.wait ?? waitForRetry(failure) };
      if (decision.wait?.failureEvent) this.#events.record(subject, decision.wait.failureEvent);
    }

    const publishAtMs = await this.#publish(key, subject, decision, memory);
    const times = [decision.wait?.deadlineMs, decision.revisitAtMs, memory.retryAtMs, publishAtMs].filter(
      (time) => time !== undefined,
    );
    const dueAtMs = times.length > 0 ? Math.min(...times) : undefined;
    // Whatever is due first ends the back-off, or the pass that it brings would be skipped and leave no timer.
    if (failed) memory.retryAtMs = dueAtMs;
    this.#queue.addAt(key, dueAtMs);
  }

  /** Reporting a failure changes the subject. That change alone must not cause the next try, or it would never rest. */
  #isBackingOff(subject: T, { retryAtMs, disturbed, statusWrite }: Memory): boolean {
    if (retryAtMs === undefined || disturbed || this.#environment.clock.nowMs() >= retryAtMs) return false;
    return statusWrite?.to === subject.metadata.resourceVersion;
  }

  #retryTime(failures: number): number {
    return this.#environment.clock.nowMs() + backOffMs(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
  }

  /** Decides, and subscribes to what was read. Returns undefined if a kind has to load first. */
  #decide(key: string, subject: T, reads: Read[], failure?: Failure): Decision<T, Step> | undefined {
    const { informers, clock, profile } = this.#environment;
    const world = new LiveWorld(informers, clock.nowMs(), profile, failure);
    let decision: Decision<T, Step> | undefined;
    try {
      const foreseen = [...this.#foreseen.values()];
      decision = this.#selects(subject) ? this.#controller.decide(subject, world, foreseen) : {};
      // A controller with subjects of its own may not watch the kinds that admission goes by.
      if (failure && !decision.wait && !this.#controller.subjects)
        decision = { ...decision, wait: { ...waitForRetry(failure), ...obstacleOf(failure, subject, world) } };
      for (const awaited of decision.wait?.on ?? []) world.await(awaited, !this.#controller.subjects);
      this.#memoryOf(key, subject).restsUntilMs = restAfter(world);
      return decision;
    } catch (error) {
      if (error === NOT_LOADED) return undefined;
      throw error;
    } finally {
      // An outcome changes the subject, and that brings the next pass. Only if it fails do the reads matter.
      if (!decision?.outcome || failure) for (const read of world.reads) reads.push(read);
      this.#dependencies.replace(key, [...reads]);
    }
  }

  async #carryOut({ actions = [] }: Decision<T, Step>, subject: T): Promise<ActionFailed<Step> | undefined> {
    try {
      for (const action of actions) await this.#executor.carryOut(action, subject);
      return undefined;
    } catch (error) {
      if (error instanceof ActionFailed) return error;
      throw error;
    }
  }

  /** Writes the status, with the wait if that is old enough. Returns the time at which there is more to publish. */
  async #publish(key: string, subject: T, decision: Decision<T, Step>, memory: Memory): Promise<number | undefined> {
    const { resource, waitCondition } = this.#controller;
    const nowMs = this.#environment.clock.nowMs();
    const type = waitCondition ?? WAITING;
    // Several controllers may decide about one kind. One that shares the condition withdraws only a wait of its own.
    const ownsCondition =
      waitCondition !== undefined || decision.status !== undefined || memory.publishedWait !== undefined;
    const isShown = !!this.#reports?.of(subject) || (ownsCondition && shownWait(subject, resource, type) !== undefined);

    memory.waitingSinceMs = decision.wait && (memory.waitingSinceMs ?? nowMs);
    const publishAtMs =
      isShown || memory.waitingSinceMs === undefined ? nowMs : memory.waitingSinceMs + PUBLISH_WAIT_AFTER_MS;
    const wait = publishAtMs <= nowMs ? decision.wait : undefined;

    let status = (decision.status as Status | undefined) ?? statusOf(subject);
    if (this.#reports || !hasConditions(resource)) {
      memory.publishedWait = wait?.message;
      await this.#reports?.keep(subject, wait).catch((error: unknown) => this.#retryLater(key, memory, error));
    } else if (wait || ownsCondition) {
      status = withWait(status, subject, type, wait, nowMs);
      if (wait || !isShown) memory.publishedWait = wait?.message;
    }
    const announceAtMs = this.#announce(subject, wait, memory);

    if (!isCurrent(status, subject, resource)) {
      const writing = this.#writeStatus(key, subject, status, memory);
      if (!this.#controller.publishesInBackground) await writing;
    }
    return publishAtMs > nowMs ? publishAtMs : announceAtMs;
  }

  /** Records the Event of a published wait, if that is due. Returns when the next one is. */
  #announce(subject: T, wait: Wait | undefined, memory: Memory): number | undefined {
    // A Namespace's Event would tell the viewers of `default` what it holds, and `describe` prints its conditions whole.
    if (!wait || isKind(subject, Namespace)) return (memory.announced = undefined);
    const nowMs = this.#environment.clock.nowMs();
    const hasCondition = hasConditions(this.#controller.resource);
    const sinceMs = Math.min(memory.waitingSinceMs ?? nowMs, nowMs);
    const { notice, dueAtMs } = nextAnnouncement(wait, { sinceMs, last: memory.announced, hasCondition });
    if (dueAtMs > nowMs) return dueAtMs;
    this.#events.record(subject, notice);
    memory.announced = { reason: wait.reason, message: wait.message, atMs: nowMs };
    return nextAnnouncement(wait, { sinceMs, last: memory.announced, hasCondition }).dueAtMs;
  }

  async #writeStatus(key: string, subject: T, status: Status | undefined, memory: Memory): Promise<void> {
    const { client } = this.#environment;
    const { resource } = this.#controller;
    const { resourceVersion } = subject.metadata;
    const previous = memory.statusWrite;
    if (previous && previous.to === undefined) return void (previous.wasOutrun = true);
    // A newer version of the subject is here, or on its way, and brings a pass of its own.
    if (this.#subjects.get(key) !== subject || (previous?.from === resourceVersion && previous.to !== resourceVersion))
      return;

    const write: Memory["statusWrite"] = (memory.statusWrite = { from: resourceVersion });
    try {
      // The API takes no managed fields from a status write, and they can be half of the object.
      const metadata = { ...subject.metadata, managedFields: undefined };
      const written = await client.update(resource, { ...subject, metadata, status }, { subresource: "status" });
      write.to = written.metadata.resourceVersion;
      await this.#executor.settle(resource, written);
      if (write.wasOutrun) this.#queue.add(key);
    } catch (error) {
      memory.statusWrite = undefined;
      if (isStatus(error, "NotFound")) return;
      if (isStatus(error, "Conflict")) return void (write.wasOutrun && this.#queue.add(key));
      this.#retryLater(key, memory, error);
    }
  }

  /** After a status or a report could not be written. */
  #retryLater(key: string, memory: Memory, error: unknown): void {
    const { clock, log, signal } = this.#environment;
    if (signal.aborted) return;
    const fields = { controller: this.#controller.name, subject: key, error: messageOf(error) };
    if (!isStatus(error, "NotFound", "AlreadyExists", "Conflict")) log.warn("a status could not be written", fields);
    const delayMs = isStatus(error, "Invalid", "Forbidden") ? LONGEST_RETRY_MS : 1000;
    memory.cancelStatusRetry?.();
    memory.cancelStatusRetry = clock.after(delayMs, () => this.#queue.add(key));
  }

  #memoryOf(key: string, { metadata: { uid } }: T): Memory {
    const known = this.#memories.get(key);
    const memory = known?.uid === uid ? known : { uid, failures: 0, disturbed: false };
    this.#memories.set(key, memory);
    return memory;
  }

  #forget(key: string): void {
    this.#memories.delete(key);
    this.#dependencies.replace(key, []);
    this.#queue.addAt(key, undefined);
  }

  /** A decision that throws is a bug in the controller. It costs only its own subject, and says so there. */
  #reportBug(key: string, error: unknown): void {
    const subject = this.#subjects.get(key);
    this.#environment.log.error("a decision failed", {
      controller: this.#controller.name,
      subject: key,
      error: error instanceof Error ? error.stack : error,
    });
    if (!subject) return;
    this.#events.record(subject, { type: "Warning", reason: "ControllerFailed", message: messageOf(error) });
    this.#queue.addAt(key, this.#retryTime(++this.#memoryOf(key, subject).failures + QUIET_CONFLICTS));
  }
}

function restAfter({ searched, nowMs }: LiveWorld): number | undefined {
  return searched < REST.fromItems
    ? undefined
    : nowMs + Math.min(Math.ceil(searched / REST.itemsPerMs), REST.longestMs);
}

function waitForRetry({ action, message, retryAtMs }: Failure): Wait {
  const what =
    "resource" in action
      ? `Could not ${action.type === "post" ? `post the ${action.subresource} of` : action.type} ${/^[AEIO]/.test(action.resource.kind) ? "an" : "a"} ${action.resource.kind}`
      : "A step failed";
  return {
    reason: "ActionFailed",
    message: `${what}: ${message}. The next try is at ${timestamp(retryAtMs)}, or when the cause changes.`,
    on: [],
    deadlineMs: retryAtMs,
  };
}
