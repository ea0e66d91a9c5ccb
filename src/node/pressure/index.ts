// Keeps watch over the node's memory and disk, with one timer.
import { watch } from "node:fs";
import { Node } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import type { Metadata } from "../../model/object.ts";
import type { Notice } from "../../reconcile/controller.ts";
import { EventRecorder } from "../../reconcile/events.ts";
import type { LoopEnvironment } from "../../reconcile/loop.ts";
import { COMPONENT } from "../pods/performer.ts";
import { Turns } from "../runtime/turns.ts";
import type { NodeSettings } from "../settings.ts";
import { pressureOf } from "./gauge.ts";
import { enforceLimits, limitedPods, relieve, type ReliefParts } from "./relief.ts";
import { SETTINGS_FILE } from "./thresholds.ts";

const CHECK_EVERY_MS = 10_000;
/** An editor saves in several steps, and the half-written file is not to be acted on. */
const AFTER_EDIT_MS = 200;

type Parts = Pick<ReliefParts, "gauge" | "pods" | "runtime" | "images" | "volumes"> & {
  readonly settings: NodeSettings;
};

export function watchPressure(parts: Parts, environment: LoopEnvironment): void {
  const { gauge, settings } = parts;
  const { client, clock, log, signal } = environment;
  const events = new EventRecorder(client, clock, { component: COMPONENT, host: settings.name });
  // `kubectl describe node` finds a node's Events by its name in place of a UID.
  const node = { apiVersion: "v1", kind: Node.kind, metadata: { name: settings.name, uid: settings.name } as Metadata };
  const tell = (notice: Notice): void => events.record(node, notice);
  const relief = { ...parts, clock, log, signal, tell };

  /** No duty waits for another, and none runs twice at once. */
  const busy = new Set<string>();
  const attend = (duty: string, work: () => Promise<void>): void => {
    if (busy.has(duty)) return;
    busy.add(duty);
    void work()
      .catch((error: unknown) => log.warn("cannot watch over the node's resources", { duty, error: messageOf(error) }))
      .finally(() => busy.delete(duty));
  };
  const walks = new Turns(clock, { atOnce: 2, longestMs: 2000 });
  let toldProblem: string | undefined;
  const check = async (): Promise<void> => {
    await gauge.reload();
    if (gauge.problem && gauge.problem !== toldProblem)
      tell({ type: "Warning", reason: "InvalidEvictionSettings", message: gauge.problem });
    toldProblem = gauge.problem;
    for (const pressure of gauge.look().map((shortage) => pressureOf(shortage.signal)))
      attend(pressure, () => relieve(pressure, relief));
    for (const pod of limitedPods(relief))
      attend(pod.metadata.uid, () => walks.during(() => enforceLimits(pod, relief)));
  };

  let cancel: (() => void) | undefined;
  const checkAfter = (delayMs: number): void => {
    cancel?.();
    if (signal.aborted) return;
    cancel = clock.after(delayMs, () => {
      checkAfter(CHECK_EVERY_MS);
      attend("check", check);
    });
  };
  checkAfter(0);
  signal.addEventListener("abort", () => cancel?.());
  const unwatched = (error: unknown): void =>
    log.warn("cannot watch the eviction settings", { error: messageOf(error) });
  try {
    watch(
      settings.dir,
      { persistent: false, signal },
      (_change, name) => name === SETTINGS_FILE && checkAfter(AFTER_EDIT_MS),
    ).on("error", unwatched);
  } catch (error) {
    unwatched(error);
  }
}
