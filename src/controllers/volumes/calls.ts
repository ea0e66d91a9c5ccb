// Drivers are called in the background, so that a slow one holds up no decision, and its wait is published meanwhile.
import { withDeadline } from "../../model/abort.ts";
import { backOffMs, timestamp } from "../../model/clock.ts";
import { messageOf } from "../../model/log.ts";
import type { KubeObject } from "../../model/object.ts";
import { Table } from "../../model/table.ts";
import { step } from "../../reconcile/actions.ts";
import type { Action, Decision } from "../../reconcile/controller.ts";
import { EventRecorder } from "../../reconcile/events.ts";
import { ActionFailed, Executor } from "../../reconcile/executor.ts";
import type { LoopEnvironment } from "../../reconcile/loop.ts";
import type { World } from "../../reconcile/world.ts";
import type { ControllerDriver, Driver } from "../../storage/driver.ts";
import type { Drivers } from "../../storage/drivers.ts";
import { Turns } from "../../storage/turns.ts";

const CALL_TIMEOUT_MS = 120_000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;

export interface Call {
  readonly driver: Driver;
  /** Calls about one volume take turns. */
  readonly volumeName: string;
  /** The reasons of the wait while it runs and after it has failed. */
  readonly reasons: readonly [running: string, failed: string];
  /** Such as `Creating volume x`. A call that is described otherwise than the last does not wait for its back-off. */
  readonly doing: string;
  /** Resolves to the writes that record the outcome. */
  work(driver: ControllerDriver, signal: AbortSignal): Promise<readonly Action[]>;
}

interface CallState {
  readonly doing: string;
  readonly reason: string;
  readonly isRunning: boolean;
  readonly failure?: { readonly message: string; readonly count: number; readonly retryAtMs: number };
}

/** What decisions have of the drivers. */
export interface Storage {
  readonly drivers: Pick<Drivers<unknown>, "all" | "named">;
  /** By the subject's UID. A call that has succeeded leaves no trace. */
  readonly calls: Table<CallState>;
}

type Progress = Pick<Decision<never, Call>, "actions" | "wait">;

/** The wait for the subject's running call, if it has one. Nothing else is decided about it until that ends. */
export function callInProgress(subject: KubeObject, world: World, { calls }: Storage): Progress | undefined {
  const state = world.read(calls, subject.metadata.uid);
  if (!state?.isRunning) return undefined;
  const last = state.failure ? ` The last try failed: ${state.failure.message}` : "";
  return { wait: { reason: state.reason, message: `${state.doing}.${last}`, on: [] } };
}

/** Makes the call, unless it has failed too recently. */
export function attempt(call: Call, subject: KubeObject, world: World, { calls }: Storage): Progress {
  const state = world.read(calls, subject.metadata.uid);
  const failure = state?.doing === call.doing ? state.failure : undefined;
  if (!failure || failure.retryAtMs <= world.nowMs)
    return { actions: [step(call)], wait: { reason: call.reasons[0], message: `${call.doing}.`, on: [] } };
  const message = `${call.doing} failed: ${failure.message}. The next try is at ${timestamp(failure.retryAtMs)}.`;
  return { wait: { reason: call.reasons[1], message, on: [], deadlineMs: failure.retryAtMs } };
}

export class Caller implements Storage {
  readonly calls = new Table<CallState>();
  readonly drivers: Drivers<ControllerDriver>;
  readonly #environment: LoopEnvironment;
  readonly #events: EventRecorder;
  readonly #executor: Executor<KubeObject, never>;
  readonly #turns = new Turns();

  constructor(drivers: Drivers<ControllerDriver>, environment: LoopEnvironment) {
    const name = "storage-driver";
    this.drivers = drivers;
    this.#environment = environment;
    this.#events = new EventRecorder(environment.client, environment.clock, { component: name });
    this.#executor = new Executor({ name }, { ...environment, events: this.#events });
  }

  /** A controller's `perform`. It only starts the call. */
  readonly perform = (call: Call, { subject }: { subject: KubeObject }): Promise<void> => {
    void this.#run(call, subject);
    return Promise.resolve();
  };

  async #run(call: Call, subject: KubeObject): Promise<void> {
    const { clock, signal } = this.#environment;
    const { doing, reasons } = call;
    const { uid } = subject.metadata;
    const last = this.calls.get(uid);
    const earlier = last?.doing === doing ? last.failure : undefined;
    this.calls.set(uid, { doing, reason: reasons[earlier ? 1 : 0], isRunning: true, failure: earlier });
    try {
      const driver = await this.drivers.open(call.driver.name);
      const actions = await withDeadline(clock, CALL_TIMEOUT_MS, signal, (limit) =>
        this.#turns.take(call.volumeName, limit, () => call.work(driver, limit)),
      );
      for (const action of actions) await this.#executor.carryOut(action, subject);
      this.calls.set(uid, undefined);
    } catch (error) {
      if (signal.aborted) return;
      const isWrite = error instanceof ActionFailed;
      const message = messageOf(isWrite ? error.cause : error);
      const count = (earlier?.count ?? 0) + 1;
      const retryAtMs = clock.nowMs() + backOffMs(count, FIRST_RETRY_MS, LONGEST_RETRY_MS);
      const state = { doing, reason: reasons[1], isRunning: false, failure: { message, count, retryAtMs } };
      if (message !== earlier?.message && !(isWrite && error.isStale))
        this.#events.record(subject, { type: "Warning", reason: reasons[1], message });
      this.calls.set(uid, state);
      // Nothing tries again for a subject that has gone.
      clock.after(2 * LONGEST_RETRY_MS, () => this.calls.get(uid) === state && this.calls.set(uid, undefined));
    }
  }
}
