// `kubectl describe` prints the Events of every kind, but the conditions of only some, and those mostly without their
// messages. So a wait that lasts is an Event too.
import type { Notice } from "./controller.ts";
import { type Wait, WAITING } from "./wait.ts";

const FIRST_AFTER_MS = 4000;
const NEW_REASON_AFTER_MS = 10_000;
const NEW_WORDING_AFTER_MS = 60_000;
/** Events expire after an hour. */
const REPEAT_AFTER_MS = 30 * 60_000;

export interface Announced extends Pick<Wait, "reason" | "message"> {
  readonly atMs: number;
}

/** The next Event about a published wait. Where there is no condition it is all that the object shows, and is not paced. */
export function nextAnnouncement(
  wait: Wait,
  { sinceMs, last, hasCondition }: { sinceMs: number; last: Announced | undefined; hasCondition: boolean },
): { readonly notice: Notice; readonly dueAtMs: number } {
  const { reason, message, isRoutine } = wait;
  const repeatAtMs = last?.message === message ? last.atMs + REPEAT_AFTER_MS : undefined;
  if (!hasCondition && !isRoutine)
    return { notice: { type: "Warning", reason, message }, dueAtMs: repeatAtMs ?? sinceMs };
  const newsAtMs = last
    ? last.atMs + (last.reason === reason ? NEW_WORDING_AFTER_MS : NEW_REASON_AFTER_MS)
    : sinceMs + FIRST_AFTER_MS;
  return {
    notice: { type: "Normal", reason: WAITING, message: `${reason}: ${message}` },
    dueAtMs: repeatAtMs ?? newsAtMs,
  };
}
