// What is done to a container while it runs: its hooks, its probes, and stopping it.
import { type Clock, sleep } from "../../model/clock.ts";
import type { Container, LifecycleHandler, Pod } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { type Log, messageOf } from "../../model/log.ts";
import type { Profile } from "../../model/profile.ts";
import { Table } from "../../model/table.ts";
import { type Run, type Runtime, untilEnded } from "../runtime/runtime.ts";
import { BadAnswer, check, type Target } from "./checks.ts";
import type { Health, StepOf, Tell } from "./facts.ts";
import type { PodMeter } from "./meter.ts";
import { probe } from "./probes.ts";
import { CANCELLED } from "./tasks.ts";

/** However little is left of its grace period, a container gets this long between its stop signal and SIGKILL. */
const SHORTEST_GRACE_MS = 2000;
const KILL_REPEAT_MS = 1000;

export interface MinderParts {
  readonly runtime: Runtime;
  readonly meter: PodMeter;
  readonly nodeAddress: string;
  readonly profile: Profile;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
  readonly tell: Tell;
}

interface Charge {
  readonly pod: Pod;
  readonly container: Container;
  readonly run: Run;
}

export class Minder {
  /** By run id. */
  readonly health = new Table<Health>();
  readonly #parts: MinderParts;
  /** By run id, each aborted when its run ends. */
  readonly #lives = new Map<string, AbortController>();
  /** By the id of a run that is being stopped, aborted when its grace period is over. */
  readonly #graces = new Map<string, AbortController>();

  constructor(parts: MinderParts) {
    this.#parts = parts;
    parts.runtime.runs.subscribe((id, run) => {
      if (!run) this.health.set(id, undefined);
      if (run && !run.exit) return;
      this.#lives.get(id)?.abort();
      this.#lives.delete(id);
    });
    parts.signal.addEventListener("abort", () => this.#lives.forEach((life) => life.abort()));
  }

  /** A hook that fails or runs out of time has its container stopped. */
  async postStart(charge: Charge, signal: AbortSignal): Promise<void> {
    const hook = charge.container.lifecycle?.postStart;
    if (hook && !(await this.#runHook("PostStart", hook, charge, signal))) {
      this.#report(charge.run, { failure: { message: "FailedPostStartHook" } });
    }
  }

  probe({ pod, container, run, hasStarted }: StepOf<"probe">): void {
    const { clock, profile, tell } = this.#parts;
    const target = this.#targetOf({ pod, container, run });
    this.#report(run, { isProbed: true });
    const probing = probe(
      {
        container,
        startedAtMs: run.startedAtMs,
        clock,
        profile,
        signal: this.#lifeOf(run),
        check: (spec, signal) => check(spec, target, "kube-probe/1.34", signal),
        isStopping: () => !!this.health.get(run.id)?.stopping,
        report: (change) => this.#report(run, change),
        warn: (message) => tell(pod, container, "Warning", "Unhealthy", message),
      },
      hasStarted,
    );
    this.#inBackground(run, probing);
  }

  /** Asked again about the same run, it only brings the kill forward. */
  stop(step: StepOf<"stop">): void {
    const { pod, container, run, cause, killAtMs } = step;
    const { meter, clock, tell } = this.#parts;
    const life = this.#lifeOf(run);
    if (life.aborted) return;
    const underWay = this.health.get(run.id)?.stopping;
    const hasHook = !!container.lifecycle?.preStop && killAtMs > clock.nowMs();
    this.#report(run, { stopping: { cause, isInHook: hasHook, ...underWay, killAtMs } });
    const grace = this.#graces.get(run.id) ?? new AbortController();
    void sleep(clock, killAtMs - clock.nowMs(), life).then(() => grace.abort(new Error("the grace period ran out")));
    if (underWay) return;
    this.#graces.set(run.id, grace);
    tell(pod, container, "Normal", "Killing", step.message);
    const stopping = meter.time("stop_container", () => this.#stop(step, hasHook, grace.signal, life));
    this.#inBackground(
      run,
      stopping.finally(() => this.#graces.delete(run.id)),
    );
  }

  async #stop(step: StepOf<"stop">, hasHook: boolean, grace: AbortSignal, life: AbortSignal): Promise<void> {
    const { run, container, after } = step;
    const { runtime, clock } = this.#parts;
    if (hasHook && container.lifecycle?.preStop) {
      await this.#runHook("PreStop", container.lifecycle.preStop, step, grace);
      const stopping = this.health.get(run.id)?.stopping;
      this.#report(run, { stopping: stopping && { ...stopping, isInHook: false } });
    }
    for (const earlier of after) await untilEnded(runtime, earlier, grace);
    if (life.aborted) return;
    runtime.signal(run.id, run.stopSignal);
    await Promise.all([untilEnded(runtime, run.id, grace), sleep(clock, SHORTEST_GRACE_MS, life)]);
    while (!life.aborted) {
      runtime.signal(run.id, "SIGKILL");
      await sleep(clock, KILL_REPEAT_MS, life);
    }
  }

  /** Resolves to false if it has failed. */
  async #runHook(kind: string, hook: LifecycleHandler, charge: Charge, signal: AbortSignal): Promise<boolean> {
    const { clock, tell } = this.#parts;
    try {
      if (hook.sleep) await sleep(clock, hook.sleep.seconds * 1000, signal);
      else
        await check({ exec: hook.exec, httpGet: hook.httpGet }, this.#targetOf(charge), "kube-lifecycle/1.34", signal);
      return true;
    } catch (error) {
      if (signal.reason === CANCELLED) return true;
      // Upstream takes any answer to an HTTP hook for success.
      if (hook.httpGet && error instanceof BadAnswer) return true;
      // What a command prints may be secret, and Events are widely readable.
      const detail = error instanceof BadAnswer ? "" : `: ${messageOf(signal.aborted ? signal.reason : error)}`;
      tell(charge.pod, charge.container, "Warning", `Failed${kind}Hook`, `${kind}Hook failed${detail}`);
      return false;
    }
  }

  #targetOf({ pod, container, run }: Charge): Target {
    const { runtime, nodeAddress } = this.#parts;
    const address = runtime.sandboxes.get(run.podUid)?.address ?? nodeAddress;
    return { runtime, runId: run.id, container, address, reach: pod.spec.hostNetwork ? "anywhere" : "outward" };
  }

  #lifeOf({ id }: Run): AbortSignal {
    const run = this.#parts.runtime.runs.get(id);
    if (!run || run.exit || this.#parts.signal.aborted) return AbortSignal.abort();
    const life = this.#lives.get(id) ?? new AbortController();
    this.#lives.set(id, life);
    return life.signal;
  }

  #report({ id }: Run, change: Partial<Health>): void {
    const health = { ...this.health.get(id), ...change };
    if (this.#parts.runtime.runs.get(id) && !equal(health, this.health.get(id))) this.health.set(id, health);
  }

  /** If the work breaks down, the node forgets what it knew of the run, and so decides on that work again. */
  #inBackground({ id }: Run, work: Promise<void>): void {
    const { log, clock, signal } = this.#parts;
    work.catch(async (error: unknown) => {
      log.error("cannot look after a container", { id, error: messageOf(error) });
      await sleep(clock, KILL_REPEAT_MS, signal);
      this.health.set(id, undefined);
    });
  }
}
