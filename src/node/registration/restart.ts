// The node's part in a rolling restart.
import { Node } from "../../model/generated/core-v1.ts";
import { Restart, restartMark } from "../../model/restart.ts";
import type { ReadonlyTable } from "../../model/table.ts";
import { patch, step } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";

/**
 * `registered` is the Node as this process first saw it: a restart that was due by then has happened. `restart` ends the
 * process. Without it nothing would start the agent again, and that is left to a person.
 */
export function restartHeeder(
  registered: Node,
  subjects: ReadonlyTable<Node>,
  restart: (() => void) | undefined,
): Controller<Node, string> {
  const met = restartMark(registered, "due");
  return {
    name: "kubelet",
    resource: Node,
    subjects,
    waitCondition: "RestartWaiting",

    decide(node) {
      const due = restartMark(node, "due");
      if (!due || due === restartMark(node, "done")) return {};
      if (due === met) return { actions: [patch(Node, node, { metadata: { annotations: { [Restart.done]: due } } })] };
      return restart ? { actions: [step(due)] } : {};
    },

    async perform(due, { subject, client }) {
      // The subject may be a copy from before the last restart.
      if (restartMark(await client.get(Node, subject.metadata), "due") !== due) return;
      restart?.();
      // Only a node with no process of its own gets here.
      await client.patch(Node, subject.metadata, { metadata: { annotations: { [Restart.done]: due } } });
    },
  };
}
