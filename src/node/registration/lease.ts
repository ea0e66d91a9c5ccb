import type { Client } from "../../client/client.ts";
import { backOffMs, type Clock, microTimestamp, sleep } from "../../model/clock.ts";
import { Lease } from "../../model/generated/coordination-v1.ts";
import type { Node } from "../../model/generated/core-v1.ts";
import { type Log, messageOf } from "../../model/log.ts";
import { isStatus } from "../../model/status.ts";

const NAMESPACE = "kube-node-lease";
const LEASE_SECONDS = 40;
/** With the first timeout, this leaves three tries before the server takes the node for silent. */
export const RENEW_EVERY_MS = { default: 5000, upstream: 10_000 };
const FIRST_TIMEOUT_MS = 4000;
const LONGEST_TIMEOUT_MS = 10_000;
const PATIENT_TIMEOUT_MS = 120_000;
const OUTAGE_MS = 10_000;
const LONGEST_RETRY_MS = 1000;

interface Heart {
  /** Used for nothing else, so that no heartbeat queues behind other requests. */
  readonly client: Client;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
  readonly periodMs: number;
  /** For a node whose link cannot fail. Giving up on a server that is only slow would add to its load. */
  readonly isPatient?: boolean;
  /** Called when the Lease is renewed after an outage. */
  onReturn?(): void;
}

/** Renews the node's Lease until the signal aborts. */
export async function keepLease(node: Node, heart: Heart): Promise<void> {
  const { client, clock, log, signal, periodMs } = heart;
  const beganAtMs = clock.nowMs();
  let renewedAtMs = beganAtMs;
  // Each node keeps its own beat. Counting from the answer would bunch all that a pause of the server had held up.
  const untilNextBeatMs = (): number => periodMs - (Math.abs(clock.nowMs() - beganAtMs) % periodMs);
  for (let failures = 0; !signal.aborted;) {
    const timeout = new AbortController();
    const timeoutMs = heart.isPatient
      ? PATIENT_TIMEOUT_MS
      : backOffMs(failures + 1, FIRST_TIMEOUT_MS, LONGEST_TIMEOUT_MS);
    const cancel = clock.after(timeoutMs, () => timeout.abort(new Error("the API did not answer in time")));
    try {
      await renew(node, heart, timeout.signal);
      if (failures > 2) log.info("the node's lease is renewed again", { failures });
      if (failures > 0 && clock.nowMs() - renewedAtMs > OUTAGE_MS) heart.onReturn?.();
      renewedAtMs = clock.nowMs();
      failures = 0;
    } catch (error) {
      // The connection may have died silently, so the next try gets a new one.
      if (timeout.signal.aborted) client.close();
      if (++failures % 60 === 3 && !signal.aborted)
        log.warn("cannot renew the node's lease", { error: messageOf(error) });
    }
    cancel();
    await sleep(clock, failures > 0 ? backOffMs(failures, 100, LONGEST_RETRY_MS) : untilNextBeatMs(), signal);
  }
}

async function renew({ metadata: { name, uid } }: Node, { client, clock }: Heart, signal: AbortSignal): Promise<void> {
  const key = { namespace: NAMESPACE, name };
  const spec = { holderIdentity: name, leaseDurationSeconds: LEASE_SECONDS, renewTime: microTimestamp(clock.nowMs()) };
  try {
    await client.patch(Lease, key, { spec }, { signal });
  } catch (error) {
    if (!isStatus(error, "NotFound")) throw error;
    const ownerReferences = [{ apiVersion: "v1", kind: "Node", name, uid }];
    await client.create(Lease, { metadata: { ...key, ownerReferences }, spec }, { signal });
  }
}
