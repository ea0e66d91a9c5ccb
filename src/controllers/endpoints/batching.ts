// Writing down a Service costs in proportion to its pods, and so does the number of its changes. A short rest after each
// write lets the changes of a large Service gather, where otherwise its start would cost the square of its size.
import { type Clock, sleep } from "../../model/clock.ts";
import type { KubeObject } from "../../model/object.ts";
import { step } from "../../reconcile/actions.ts";
import type { Action, StepContext } from "../../reconcile/controller.ts";

const SMALL_SERVICE = 20;
const REST_FOR_EACH_POD_MS = 1;
/** Well within the second in which a change is promised to have its effect. */
const LONGEST_REST_MS = 500;

export interface Rest {
  readonly forMs: number;
}

export function thenRest(writes: readonly Action[], pods: number): readonly Action<Rest>[] {
  if (writes.length === 0 || pods <= SMALL_SERVICE) return writes;
  return [...writes, step({ forMs: Math.min(pods * REST_FOR_EACH_POD_MS, LONGEST_REST_MS) })];
}

export function restBy(clock: Clock): (rest: Rest, context: StepContext<KubeObject>) => Promise<void> {
  return ({ forMs }, { signal }) => sleep(clock, forMs, signal);
}
