import type { Clock } from "../model/clock.ts";
import type { Log } from "../model/log.ts";

const LOOK_EVERY_MS = 10_000;
const SMALLEST_JUMP_MS = 5000;

/** Logs each time that the time of day moves against `steadyMs`, which nobody can set. A pause moves both alike. */
export function reportClockJumps(clock: Clock, steadyMs: () => number, log: Log): void {
  const look = (lastOffsetMs: number | undefined): void => {
    const offsetMs = clock.nowMs() - steadyMs();
    const byMs = offsetMs - (lastOffsetMs ?? offsetMs);
    if (Math.abs(byMs) >= SMALLEST_JUMP_MS) {
      const effect = byMs > 0 ? "ahead, so deadlines and expiries come early" : "back, so waits under way end late";
      log.warn(`this machine's clock jumped ${effect}`, { seconds: Math.round(Math.abs(byMs) / 1000) });
    }
    clock.after(LOOK_EVERY_MS, () => look(offsetMs));
  };
  look(undefined);
}
