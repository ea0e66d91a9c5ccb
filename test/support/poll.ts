// Polls for probes that cost something, such as a start of kubectl. They are for states that last.
import { setTimeout as pause } from "node:timers/promises";
import { expect } from "vitest";

const SHORTEST_REST_MS = 100;
const LONGEST_REST_MS = 1000;

/**
 * Returns a function that repeats a probe until the matcher that follows is satisfied. Each rest is longer by an eighth
 * of the time waited. A concurrent test gives its own `expect`.
 */
export function poller(timeoutMs: number, { poll } = expect) {
  return (probe) => {
    let beganMs: number | undefined;
    async function afterRest() {
      if (beganMs === undefined) beganMs = performance.now();
      else await pause(Math.min((performance.now() - beganMs) / 8, LONGEST_REST_MS - SHORTEST_REST_MS));
      return probe();
    }
    return poll(afterRest, { timeout: timeoutMs, interval: SHORTEST_REST_MS });
  };
}

export const eventually = poller(120_000);
