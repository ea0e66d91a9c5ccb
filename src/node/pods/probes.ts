// The schedule of one run's probes, and the verdicts that their results add up to.
import { type Clock, sleep } from "../../model/clock.ts";
import type { Container, Probe } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import type { Profile } from "../../model/profile.ts";
import type { Health } from "./facts.ts";

/** A young container that has yet to pass is also asked between its periods, after a quarter of its age, within these bounds. */
const EARLY_TRIES = { soonestMs: 50, latestMs: 1000, untilAgeMs: 60_000 };
/** Each new wording of a complaint costs a write to the API. */
const COMPLAINT_KEPT_MS = 30_000;

export interface Probing {
  readonly container: Container;
  readonly startedAtMs: number;
  readonly clock: Clock;
  readonly profile: Profile;
  /** Aborts when the run ends. */
  readonly signal: AbortSignal;
  check(probe: Probe, signal: AbortSignal): Promise<void>;
  isStopping(): boolean;
  report(change: Partial<Health>): void;
  warn(message: string): void;
}

type Kind = "Startup" | "Liveness" | "Readiness";

export async function probe(probing: Probing, hasStarted: boolean): Promise<void> {
  const { container, report } = probing;
  const { startupProbe, livenessProbe, readinessProbe } = container;
  const fail = (kind: Kind, { terminationGracePeriodSeconds: graceSeconds }: Probe): void => {
    const message = `Container ${container.name} failed ${kind.toLowerCase()} probe, will be restarted`;
    report({ failure: { message, graceSeconds } });
  };
  if (startupProbe && !hasStarted) {
    const { value: passed } = await verdicts("Startup", startupProbe, probing).next();
    if (passed === false) fail("Startup", startupProbe);
    if (!passed) return;
  }
  report({ started: true, complaint: undefined });

  const watchLiveness = async (liveness: Probe): Promise<void> => {
    for await (const passed of verdicts("Liveness", liveness, probing)) if (!passed) return fail("Liveness", liveness);
  };
  const watchReadiness = async (readiness: Probe): Promise<void> => {
    for await (const ready of verdicts("Readiness", readiness, probing))
      report({ ready, ...(ready && { complaint: undefined }) });
  };
  await Promise.all([livenessProbe && watchLiveness(livenessProbe), readinessProbe && watchReadiness(readinessProbe)]);
}

/** Yields each time that enough results in a row agree. Only readiness is still of interest once a container is stopping. */
async function* verdicts(kind: Kind, spec: Probe, probing: Probing): AsyncGenerator<boolean, undefined> {
  const { clock, signal, startedAtMs, profile } = probing;
  const { initialDelaySeconds = 0, periodSeconds = 10, successThreshold = 1, failureThreshold = 3 } = spec;
  const periodMs = periodSeconds * 1000;
  let triesEarly = kind !== "Liveness" && successThreshold === 1 && profile === "default";
  // Upstream's first probe falls somewhere in the first period, and programs count on that time to come up.
  let dueAtMs = Math.max(
    clock.nowMs(),
    startedAtMs + (initialDelaySeconds * 1000 || (triesEarly || kind === "Liveness" ? periodMs : 0)),
  );
  let streak = { passed: false, length: 0 };
  let complainedAtMs = -Infinity;
  for (;;) {
    // The clock may have been set back.
    dueAtMs = Math.min(dueAtMs, clock.nowMs() + Math.max(periodMs, initialDelaySeconds * 1000));
    const ageMs = clock.nowMs() - startedAtMs - initialDelaySeconds * 1000;
    const pauseMs = Math.min(Math.max(ageMs / 4, EARLY_TRIES.soonestMs), EARLY_TRIES.latestMs);
    const isEarly = triesEarly && ageMs >= 0 && ageMs < EARLY_TRIES.untilAgeMs && clock.nowMs() + pauseMs < dueAtMs;
    await sleep(clock, isEarly ? pauseMs : dueAtMs - clock.nowMs(), signal);
    if (signal.aborted || (kind !== "Readiness" && probing.isStopping())) return;
    const problem = await tryOnce(spec, probing);
    if (signal.aborted) return;

    const passed = problem === undefined;
    if (
      !passed &&
      kind !== "Liveness" &&
      clock.nowMs() - complainedAtMs >= (isEarly ? COMPLAINT_KEPT_MS : periodMs * 3)
    ) {
      complainedAtMs = clock.nowMs();
      probing.report({ complaint: problem });
    }
    // An early try can only help.
    if (isEarly && !passed) continue;
    if (!isEarly) dueAtMs = Math.max(dueAtMs + periodMs, clock.nowMs());
    if (passed) [triesEarly, complainedAtMs] = [false, -Infinity];
    else probing.warn(`${kind} probe failed: ${problem}`);
    streak = { passed, length: streak.passed === passed ? streak.length + 1 : 1 };
    if (streak.length === (passed ? successThreshold : failureThreshold)) yield passed;
  }
}

/** Resolves to what went wrong, if anything. */
async function tryOnce(spec: Probe, { clock, signal, check }: Probing): Promise<string | undefined> {
  const { timeoutSeconds = 1 } = spec;
  const attempt = new AbortController();
  const end = (): void => attempt.abort();
  const cancel = clock.after(timeoutSeconds * 1000, end);
  signal.addEventListener("abort", end);
  try {
    await check(spec, attempt.signal);
    return undefined;
  } catch (error) {
    return attempt.signal.aborted ? `timed out after ${timeoutSeconds}s` : messageOf(error);
  } finally {
    cancel();
    signal.removeEventListener("abort", end);
  }
}
