// The annotations that carry a rolling restart. Each restart is known by the time at which it was asked for.
import type { KubeObject } from "./object.ts";

export const Restart = {
  /** On the ClusterVersion, until the restart is over. Taking it away cancels the restart. */
  requested: "underway.dev/restart-requested",
  /** On the one node whose turn it is: `cordoned`, or `already-cordoned` if the cordon is somebody else's. */
  turn: "underway.dev/restart-turn",
  /** On a node that has had its turn: the uids of the owners of the pods that it lost. */
  displaced: "underway.dev/restart-displaced",
  /** On a drained node: the restart for which its agent is to start again. */
  due: "underway.dev/restart-due",
  /** The agent's answer, from its new process. */
  done: "underway.dev/restart-done",
} as const;

export function restartMark({ metadata }: KubeObject, mark: keyof typeof Restart): string | undefined {
  return metadata.annotations?.[Restart[mark]];
}

/** EX_TEMPFAIL. A supervisor or a systemd unit starts an agent again that exits with it. */
export const EXIT_TO_RESTART = 75;
