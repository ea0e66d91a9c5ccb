// The smallest change that would place a pod: its demands are dropped, fewest first, until the scheduler's filters pass.
import type { Cluster } from "../../../controllers/scheduler/cluster.ts";
import { judgeFor, summarize } from "../../../controllers/scheduler/filters/index.ts";
import type { Node, Pod } from "../../../model/generated/core-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import type { Inquiry, Trouble } from "../../trouble.ts";
import { topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { type Demand, DEMANDS } from "./demands.ts";

/** Every way to choose `size` of the items, keeping their order. */
function choices<T>(items: readonly T[], size: number): T[][] {
  if (size === 0) return [[]];
  return items.flatMap((item, index) => choices(items.slice(index + 1), size - 1).map((rest) => [item, ...rest]));
}

export function smallestChange(pod: Pod, cluster: Cluster, inquiry: Inquiry): Trouble {
  const about = referenceTo(pod);
  const shared = topOwnerOf(pod, inquiry.snapshot).uid;
  for (let size = 1; size <= 3; size++) {
    for (const dropped of choices(DEMANDS, size)) {
      const eased = dropped.reduce((spec, demand) => demand.drop(spec), pod.spec);
      const metadata = dropped.some(({ dropsLabels }) => dropsLabels) ? { ...pod.metadata, labels: {} } : pod.metadata;
      const judge = judgeFor({ ...pod, metadata, spec: eased }, cluster);
      const nodes = cluster.nodes.filter((node) => !judge(node));
      if (nodes.length > 0) return explainWith(dropped, nodes);
    }
  }
  const judge = judgeFor(pod, cluster);
  const says = `fits no node, even with three of its demands dropped: ${summarize(cluster.nodes.map((node) => judge(node)?.reasons ?? []))}`;
  return { about, reason: "NoNodeFits", says, evidence: [], waiting: WILL_NOT_HELP, shared };

  function explainWith(dropped: readonly Demand[], nodes: readonly Node[]): Trouble {
    const [only, ...others] = dropped.map((demand) => demand.explain({ pod, nodes, cluster, inquiry }));
    if (only && others.length === 0) return only;
    const says = `would fit ${nodes[0]?.metadata.name} only after ${dropped.length} changes`;
    return { about, reason: "SeveralMisfits", says, evidence: [], because: only ? [only, ...others] : others };
  }
}
