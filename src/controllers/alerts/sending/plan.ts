// What to tell one Alertmanager, and when. It forgets an alert that is not repeated, as it would one of Prometheus'.
import type { Alertmanager, PostableAlert } from "../../../client/alertmanager.ts";
import type { Alert } from "../../../model/alerts.ts";
import { backOffMs, timestamp } from "../../../model/clock.ts";
import { equal } from "../../../model/json.ts";
import { keyOf } from "../../../model/object.ts";

const REPEAT_MS = 60_000;
/** An alert ends by itself this long after it was last sent, so that a server's death leaves none firing for ever. */
const VALID_FOR_MS = 4 * REPEAT_MS;
const FIRST_RETRY_MS = 1000;
export const LONGEST_RETRY_MS = 30_000;

export interface Message {
  readonly target: Alertmanager;
  readonly firing: readonly PostableAlert[];
  readonly resolved: readonly PostableAlert[];
}

/** The latest message to one Alertmanager. */
export interface Delivery extends Message {
  /** When it arrived or failed. Absent while it is under way. */
  readonly endedAtMs?: number;
  /** It stays during the next try. */
  readonly failure?: { readonly message: string; readonly count: number };
}

/** The labels are those that monitoring/rules.yaml gives, so an Alertmanager that hears both sees one alert. */
export function postable(alert: Alert, externalLabels: Readonly<Record<string, string>>): PostableAlert {
  const { rule, severity, message, objects, metadata } = alert;
  const named = objects?.map((object) => `${object.kind} ${keyOf(object)}`).join(", ");
  return {
    labels: { ...externalLabels, alertname: rule, severity },
    annotations: { description: message, ...(named && { objects: named }) },
    startsAt: metadata.creationTimestamp,
  };
}

/** A new or changed target gets a message even if nothing fires, so that a mistake shows before it matters. */
export function planFor(
  target: Alertmanager,
  firing: readonly PostableAlert[],
  last: Delivery | undefined,
  nowMs: number,
): { readonly message?: Message; readonly dueAtMs?: number } {
  if (last && last.endedAtMs === undefined) return {};
  if (last?.endedAtMs !== undefined && equal(target, last.target) && equal(firing, last.firing)) {
    if (!last.failure && firing.length === 0) return {};
    const pauseMs = last.failure ? backOffMs(last.failure.count, FIRST_RETRY_MS, LONGEST_RETRY_MS) : REPEAT_MS;
    if (nowMs < last.endedAtMs + pauseMs) return { dueAtMs: last.endedAtMs + pauseMs };
  }
  const unheard = last?.failure ? last.resolved : [];
  const resolved = [
    // The Alertmanager has ended older ones by itself.
    ...unheard.filter(({ endsAt = "" }) => nowMs - Date.parse(endsAt) < VALID_FOR_MS),
    ...(last?.firing ?? []).map((alert) => ({
      ...alert,
      endsAt: timestamp(Math.max(nowMs, Date.parse(alert.startsAt))),
    })),
  ].filter(({ labels }) => !firing.some((alert) => equal(alert.labels, labels)));
  return { message: { target, firing, resolved } };
}

export function bodyOf({ firing, resolved }: Message, nowMs: number): PostableAlert[] {
  return [...firing.map((alert) => ({ ...alert, endsAt: timestamp(nowMs + VALID_FOR_MS) })), ...resolved];
}
