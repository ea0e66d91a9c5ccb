import { type Clock, timestamp } from "../../model/clock.ts";
import { Node, Pod } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { Fence, fenceOf, fencePatch, isSoleWriter } from "../../model/nodes.ts";
import { isPodFinished } from "../../model/pod.ts";
import { type Index, Table } from "../../model/table.ts";
import { event, patch, step } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { Silences } from "./hearing.ts";
import { describeFence } from "./loss.ts";

/** The server's ways to know that a node is down. */
export interface Fencers {
  /** Whether the node is on this machine and none of its processes is left. */
  areProcessesGone?(nodeName: string): boolean;
  /** Powers the node off. Rejects unless that has succeeded within its deadline. */
  runCommand?(nodeName: string, signal: AbortSignal): Promise<unknown>;
}

interface Attempt {
  /** That of the silence: what was found during an earlier one says nothing about this one. */
  readonly sinceMs: number;
  readonly atMs: number;
  readonly outcome?: Fence;
  readonly failure?: string;
}

type FenceStep = Pick<Attempt, "sinceMs"> & { readonly mayRunCommand: boolean };

const RETRY_MS = 10_000;

const soleWritersByNode: Index<Pod> = (pod) =>
  pod.spec.nodeName && isSoleWriter(pod) && !isPodFinished(pod) ? [pod.spec.nodeName] : [];

/** Finds out that a silent node is down, or, if a pod waits for that and there is a command, sees to it. */
export function fencingController(silences: Silences, fencers: Fencers, clock: Clock): Controller<Node, FenceStep> {
  const attempts = new Table<Attempt>();
  silences.subscribe((name, silence) => silence ?? attempts.set(name, undefined));
  return {
    name: "node-fencing-controller",
    resource: Node,
    waitCondition: "FenceWaiting",

    decide(node, world) {
      const { name } = node.metadata;
      const silence = world.read(silences, name);
      if (!silence || silence.sharedCause || fenceOf(node)) return {};
      const { sinceMs } = silence;
      const latest = world.read(attempts, name);
      const attempt = latest?.sinceMs === sinceMs ? latest : undefined;
      if (attempt?.outcome) {
        const fence = patch(Node, node, fencePatch(node, attempt.outcome, timestamp(world.nowMs)));
        const message = describeFence(node, { value: attempt.outcome });
        return { actions: [fence, event({ type: "Warning", reason: "NodeFenced", message })] };
      }
      const retryAtMs = attempt ? attempt.atMs + RETRY_MS : world.nowMs;
      const message = `The fence command is run again ${RETRY_MS / 1000} s after each failure. The last: ${attempt?.failure}`;
      const wait = attempt?.failure ? { reason: "FenceCommandFailed", message, on: [] } : undefined;
      if (world.nowMs < retryAtMs) return { wait, revisitAtMs: retryAtMs };
      const mayRunCommand = world.lookup(Pod, soleWritersByNode, name).length > 0;
      return { actions: [step({ sinceMs, mayRunCommand })], wait };
    },

    async perform({ sinceMs, mayRunCommand }, { subject: { metadata }, signal }) {
      const result = await tryToFence(metadata.name, fencers, mayRunCommand, signal);
      attempts.set(metadata.name, { sinceMs, atMs: clock.nowMs(), ...result });
    },
  };
}

async function tryToFence(
  name: string,
  { areProcessesGone, runCommand }: Fencers,
  mayRunCommand: boolean,
  signal: AbortSignal,
): Promise<Pick<Attempt, "outcome" | "failure">> {
  if (areProcessesGone?.(name)) return { outcome: Fence.processesGone };
  if (!runCommand || !mayRunCommand) return {};
  return runCommand(name, signal).then(
    () => ({ outcome: Fence.commandSucceeded }),
    (error: unknown) => ({ failure: messageOf(error) }),
  );
}
