// `/metrics`, in Prometheus' format. Nothing is worked out until it is asked for.
import { qualifiedName, type Resource } from "../model/object.ts";
import { nodeNameOf } from "./auth/identities.ts";
import { type ApiContext, type Endpoint, perServer } from "./context.ts";
import { text } from "./exchange.ts";
import type { User } from "./user.ts";

interface Watch {
  readonly user: User;
  readonly resource: Resource;
}

const watchesOf = perServer(() => new Set<Watch>());

/** Counts a watch as open, until the function that it returns is called. */
export function countWatch(context: ApiContext, watch: Watch): () => void {
  const watches = watchesOf(context).add(watch);
  return () => void watches.delete(watch);
}

export const metrics: Endpoint = ({ path }, context) => {
  if (path !== "/metrics") return undefined;
  const counts = new Map<string, number>();
  for (const { user, resource } of watchesOf(context)) {
    const labels = `node=${quoted(nodeNameOf(user) ?? "")},resource=${quoted(qualifiedName(resource))}`;
    counts.set(labels, (counts.get(labels) ?? 0) + 1);
  }
  const lines = [
    "# HELP underway_open_watches The watches that are open on this server. The node is empty for other clients.",
    "# TYPE underway_open_watches gauge",
    ...Array.from(counts, ([labels, count]) => `underway_open_watches{${labels}} ${count}`).toSorted(),
  ];
  return text(`${lines.join("\n")}\n`);
};

function quoted(value: string): string {
  return `"${value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}
