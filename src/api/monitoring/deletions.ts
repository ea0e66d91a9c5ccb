import { DELETION_CAUSE_HEADER, type DeletionCause } from "../../model/deletion.ts";
import { qualifiedName } from "../../model/object.ts";
import { counter, type Family, summed } from "../../model/prometheus.ts";
import { type ApiContext, perServer } from "../context.ts";
import { type Call, type Kind, kindKey } from "../kind.ts";

/** By `kindKey`, and then by reason. */
const countsOf = perServer((context) => {
  const byKind = new Map<string, Map<string, number>>();
  context.kinds.subscribe((key, kind) => kind ?? byKind.delete(key));
  return byKind;
});

/** A client may state any reason, so only those of the server's own parts become labels. */
export function countDeletion(kind: Kind, { request, context }: Call, cause: DeletionCause): void {
  const isClientsWord = request.sourceIp !== undefined && DELETION_CAUSE_HEADER in request.headers;
  const reason = isClientsWord ? "Requested" : cause.reason;
  const key = kindKey(kind.resource);
  const counts = countsOf(context).get(key) ?? new Map<string, number>();
  countsOf(context).set(key, counts.set(reason, (counts.get(reason) ?? 0) + 1));
}

export function deletionMetrics(context: ApiContext): Family[] {
  const samples = [...countsOf(context)].flatMap(([key, counts]) => {
    const resource = context.kinds.get(key)?.resource;
    if (!resource) return [];
    return Array.from(counts, ([reason, value]) => ({ labels: { reason, resource: qualifiedName(resource) }, value }));
  });
  return [counter("underway_deletions_total", "Deletions that this server has begun and recorded.", summed(samples))];
}
