// The answer to `/metrics`. This is loaded, and every gauge is worked out, only when somebody asks.
import { processMetrics } from "../../linux/process-metrics.ts";
import { qualifiedName } from "../../model/object.ts";
import { exposition, type Family, gauge } from "../../model/prometheus.ts";
import type { ApiContext } from "../context.ts";
import { verbsOf } from "../kind.ts";
import { deletionMetrics } from "./deletions.ts";
import { requestMetrics } from "./requests.ts";
import { waitMetrics } from "./waits.ts";

export function scrape(context: ApiContext, others: readonly Family[]): string {
  const own = [requestMetrics, storageMetrics, deletionMetrics, waitMetrics].flatMap((familiesOf) =>
    familiesOf(context),
  );
  return exposition([...processMetrics(), ...own, ...others]);
}

function storageMetrics(context: ApiContext): Family[] {
  const resources = context.kinds
    .all()
    .filter((kind) => !kind.computed && !kind.derived && !kind.handlers?.list && verbsOf(kind).includes("list"))
    .map(({ resource, storedAs }) => storedAs?.resource ?? resource);
  const stored = [...new Map(resources.map((resource) => [qualifiedName(resource), resource]))];
  return [
    gauge(
      "apiserver_storage_objects",
      "Objects in the store.",
      stored.map(([name, resource]) => ({ labels: { resource: name }, value: context.table(resource).size })),
    ),
    gauge(
      "apiserver_resource_objects",
      "Objects in the store, with their group apart.",
      stored.map(([, resource]) => ({
        labels: { group: resource.group, resource: resource.plural },
        value: context.table(resource).size,
      })),
    ),
  ];
}
