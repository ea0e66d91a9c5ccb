// Leader election by a Lease. No machine's clock is compared with another's: each only measures how long it has waited.
import type { Client } from "../client/client.ts";
import { microTimestamp, sleep, type Clock } from "../model/clock.ts";
import { Lease } from "../model/generated/coordination-v1.ts";
import { messageOf, type Log } from "../model/log.ts";
import type { ObjectKey } from "../model/object.ts";
import { isStatus } from "../model/status.ts";

/** A leader stops this long after it asked for its last renewal. */
export const TERM_MS = 10_000;
/** Others take over this long after they first saw that renewal. The difference lets the leader's last requests end. */
export const TAKEOVER_MS = 15_000;
export const ATTEMPT_EVERY_MS = 1000;

export interface Candidate {
  readonly lease: ObjectKey;
  /** No two running processes have the same. One that restarts under its old identity leads again at once. */
  readonly identity: string;
  readonly client: Client;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
  /** Starts the leader's work. It is called again for each later term. */
  lead(term: Term): void;
}

export interface Term {
  /** Aborts when the term ends. */
  readonly signal: AbortSignal;
  /** To be asked before each action: a process that was paused may act before its timers fire. */
  isRunning(): boolean;
}

class RenewableTerm implements Term {
  readonly #ended = new AbortController();
  readonly #clock: Clock;
  #endsAtMs = Infinity;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  isRunning(): boolean {
    if (this.#clock.nowMs() >= this.#endsAtMs) this.end();
    return !this.signal.aborted;
  }

  extend(untilMs: number): void {
    this.#endsAtMs = untilMs;
    this.#cancel?.();
    this.#cancel = this.#clock.after(untilMs - this.#clock.nowMs(), () => this.end());
  }

  end(): void {
    this.#cancel?.();
    this.#ended.abort();
  }
}

/** Stands for election until the signal aborts. */
export async function campaign(candidate: Candidate): Promise<void> {
  const { clock, log, signal } = candidate;
  const sighting = { version: "", atMs: 0 };
  let term: RenewableTerm | undefined;
  let hasWarned = false;
  signal.addEventListener("abort", () => term?.end());
  while (!signal.aborted) {
    const askedAtMs = clock.nowMs();
    const holds = await claim(candidate, sighting).catch((error: unknown) => {
      if (hasWarned || signal.aborted || isStatus(error, "Conflict", "AlreadyExists")) return undefined;
      hasWarned = true;
      log.warn("cannot take part in the election", { error: messageOf(error) });
      return undefined;
    });
    if (holds !== undefined) hasWarned = false;
    if (holds === false) term?.end();
    if (holds && !signal.aborted && clock.nowMs() < askedAtMs + TERM_MS) {
      const isNew = !term?.isRunning();
      if (isNew || !term) term = new RenewableTerm(clock);
      term.extend(askedAtMs + TERM_MS);
      if (isNew) begin(term, candidate);
    }
    await sleep(clock, ATTEMPT_EVERY_MS, signal);
  }
}

function begin(term: Term, candidate: Candidate): void {
  const fields = { lease: candidate.lease.name };
  candidate.log.info("began to lead", fields);
  term.signal.addEventListener("abort", () => candidate.log.info("ceased to lead", fields));
  candidate.lead(term);
}

/** Renews the Lease, or takes it if it has stood still for long enough. Resolves to whether it is now ours. */
async function claim(
  { lease: key, identity, client, clock }: Candidate,
  sighting: { version: string; atMs: number },
): Promise<boolean> {
  const lease = await client.find(Lease, key);
  const now = microTimestamp(clock.nowMs());
  const taken = {
    holderIdentity: identity,
    leaseDurationSeconds: TAKEOVER_MS / 1000,
    acquireTime: now,
    renewTime: now,
  };
  const isOurs = lease?.spec?.holderIdentity === identity;
  // Deleting the Lease does not stop its holder, so a deletion is waited out like a renewal.
  const version = lease?.metadata.resourceVersion ?? (sighting.version && "deleted");
  if (version !== sighting.version) Object.assign(sighting, { version, atMs: clock.nowMs() });
  if (version && !isOurs && clock.nowMs() < sighting.atMs + TAKEOVER_MS) return false;

  if (!lease) await client.create(Lease, { metadata: key, spec: { ...taken, leaseTransitions: 0 } });
  else if (isOurs) await client.update(Lease, { ...lease, spec: { ...lease.spec, renewTime: now } });
  else {
    const leaseTransitions = (lease.spec?.leaseTransitions ?? 0) + 1;
    await client.update(Lease, { ...lease, spec: { ...taken, leaseTransitions } });
  }
  return true;
}
