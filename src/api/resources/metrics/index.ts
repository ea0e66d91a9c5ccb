// The resource metrics API. Nothing is stored or polled: each request asks the nodes that it concerns.
import { timestamp } from "../../../model/clock.ts";
import { Node, Pod } from "../../../model/generated/core-v1.ts";
import {
  inKibibytes,
  NodeMetrics,
  PodMetrics,
  type ResourceUsage,
  type Stats,
  type Summary,
} from "../../../model/metrics.ts";
import { apiVersionOf, keyOf, type KubeObject, type Metadata, type Resource } from "../../../model/object.ts";
import { addResources, isPodFinished } from "../../../model/pod.ts";
import { formatQuantity } from "../../../model/quantity.ts";
import { OBJECT_META, type Schema } from "../../../model/schema.ts";
import { byNamespace } from "../../../model/table.ts";
import type { Call, Column, Kind } from "../../kind.ts";
import { selectionOf } from "../../pipeline/selection.ts";

/** Upstream's kubelet does not say over what time it took a rate. This is how often it samples. */
const KUBELET_WINDOW_SECONDS = 10;

const STRING: Schema = { type: "string" };
const USAGE: Schema = { type: "object", values: { type: "quantity" } };

function schemaWith(own: Record<string, Schema>): Schema {
  return {
    type: "object",
    required: ["timestamp", "window", ...Object.keys(own)],
    properties: {
      apiVersion: STRING,
      kind: STRING,
      metadata: OBJECT_META,
      timestamp: { type: "string", format: "date-time" },
      window: STRING,
      ...own,
    },
  };
}

function columnsOf<T extends NodeMetrics | PodMetrics>(usagesOf: (metrics: T) => ResourceUsage[]): Column<T>[] {
  const total = (name: string): Column<T> => ({
    name,
    format: "quantity",
    cell: (metrics) => usagesOf(metrics).reduce(addResources, {})[name],
  });
  return [total("cpu"), total("memory"), { name: "Window", format: "duration", cell: ({ window }) => window }];
}

export const nodeMetricsKind: Kind<NodeMetrics> = {
  resource: NodeMetrics,
  schema: schemaWith({ usage: USAGE }),
  columns: columnsOf(({ usage }) => [usage]),
  computed: {
    list(call) {
      const nodes = call.context
        .table(Node)
        .all()
        .filter(selectionOf({ ...call, kind: nodeMetricsKind }).matches);
      return gather(nodes, call, ({ node: stats }, node) => [
        { ...measured(NodeMetrics, node, [stats]), usage: usageOf(stats) },
      ]);
    },
  },
};

export const podMetricsKind: Kind<PodMetrics> = {
  resource: PodMetrics,
  schema: schemaWith({
    containers: {
      type: "array",
      listType: "atomic",
      items: { type: "object", properties: { name: STRING, usage: USAGE } },
    },
  }),
  columns: columnsOf(({ containers }) => containers.map(({ usage }) => usage)),
  computed: { list: listPodMetrics },
};

function listPodMetrics(call: Call): Promise<PodMetrics[]> {
  const { context, namespace } = call;
  const { matches } = selectionOf({ ...call, kind: podMetricsKind });
  const inScope = namespace ? context.table(Pod).lookup(byNamespace, namespace) : context.table(Pod).all();
  const pods = inScope.filter((pod) => !isPodFinished(pod) && matches(pod));
  const byUid = new Map(pods.map((pod) => [pod.metadata.uid, pod]));
  const nodeNames = [...new Set(pods.flatMap(({ spec }) => spec.nodeName ?? []))];
  const nodes = nodeNames.flatMap((name) => context.table(Node).get(name) ?? []);
  return gather(nodes, call, (summary, node) =>
    summary.pods.flatMap(({ podRef, containers }) => {
      const pod = byUid.get(podRef.uid);
      // A node speaks for its own pods only.
      if (pod?.spec.nodeName !== node.metadata.name || containers.length === 0) return [];
      const usages = containers.map((stats) => ({ name: stats.name, usage: usageOf(stats) }));
      return [
        { ...measured(PodMetrics, pod, containers), containers: usages.toSorted((a, b) => (a.name < b.name ? -1 : 1)) },
      ];
    }),
  );
}

async function gather<T extends KubeObject>(
  nodes: readonly Node[],
  call: Call,
  read: (summary: Summary, node: Node) => T[],
): Promise<T[]> {
  const { askNodes } = await import("./summaries.ts");
  const { items, problems } = await askNodes(nodes, call, read);
  for (const problem of problems) call.request.warn(problem);
  return items.toSorted((a, b) => (keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1));
}

function measured(resource: Resource, { metadata }: KubeObject, parts: readonly Stats[]): Omit<NodeMetrics, "usage"> {
  const { name, namespace, labels } = metadata;
  const time = timestamp(Math.max(...parts.map(({ cpu }) => Date.parse(cpu.time))));
  return {
    apiVersion: apiVersionOf(resource),
    kind: resource.kind,
    // What is never stored has neither a UID nor a version.
    metadata: { name, namespace, labels, creationTimestamp: time } as Metadata,
    timestamp: time,
    window: `${Math.max(...parts.map(({ cpu }) => cpu.windowSeconds ?? KUBELET_WINDOW_SECONDS))}s`,
  };
}

function usageOf({ cpu, memory }: Stats): ResourceUsage {
  return {
    cpu: formatQuantity({ nanos: BigInt(cpu.usageNanoCores ?? 0), notation: "decimal" }),
    memory: inKibibytes(memory.workingSetBytes),
  };
}
