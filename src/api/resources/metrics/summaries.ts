// Asks agents what their nodes use. A node that does not answer in time costs only its own figures.
import { json } from "node:stream/consumers";
import { findCondition } from "../../../model/conditions.ts";
import type { Node } from "../../../model/generated/core-v1.ts";
import { messageOf } from "../../../model/log.ts";
import type { Summary } from "../../../model/metrics.ts";
import type { Call } from "../../kind.ts";
import { agentOf } from "../../streams/backend.ts";
import { refusalOf, send } from "../../streams/relay.ts";

const DEADLINE_MS = 3000;
const REQUEST = { method: "GET", path: "/stats/summary?only_cpu_and_memory=true", headers: {} };

/** What `read` makes of each node's answer, or why there is none. */
export async function askNodes<T>(
  nodes: readonly Node[],
  call: Call,
  read: (summary: Summary, node: Node) => T[],
): Promise<{ items: T[]; problems: string[] }> {
  const deadline = new AbortController();
  const cancel = call.context.clock.after(DEADLINE_MS, () => deadline.abort());
  const bounded = {
    ...call,
    request: { ...call.request, signal: AbortSignal.any([call.request.signal, deadline.signal]) },
  };
  const problems: string[] = [];
  const ask = async (node: Node): Promise<T[]> => {
    try {
      if (findCondition(node.status?.conditions, "Ready")?.status === "Unknown")
        throw new Error("it has fallen silent");
      const { answer } = await send(agentOf(node), REQUEST, bounded);
      if (answer.statusCode !== 200) throw await refusalOf(answer);
      return read((await json(answer)) as Summary, node);
    } catch (error) {
      const cause = deadline.signal.aborted ? `no answer in ${DEADLINE_MS / 1000} s` : messageOf(error);
      problems.push(`no metrics from node ${node.metadata.name}: ${cause}`);
      return [];
    }
  };
  const items = (await Promise.all(nodes.map(ask)).finally(cancel)).flat();
  return { items, problems };
}
