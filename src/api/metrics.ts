// `/metrics`, in Prometheus' format. Nothing is worked out until it is asked for.
import { qualifiedName, type Resource } from "../model/object.ts";
import { gauge, Registry, summed } from "../model/prometheus.ts";
import { nodeNameOf } from "./auth/identities.ts";
import { type ApiContext, type Endpoint, perServer } from "./context.ts";
import { type ApiResponse, text } from "./exchange.ts";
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

/** Where the other parts of the server's process add what they have to show. */
export const registryOf = perServer(() => new Registry());

export const metrics: Endpoint = ({ path }, context) => (path === "/metrics" ? answer(context) : undefined);

async function answer(context: ApiContext): Promise<ApiResponse> {
  const { scrape } = await import("./monitoring/scrape.ts");
  const others = await registryOf(context).collect();
  const watches = Array.from(watchesOf(context), ({ user, resource }) => ({
    labels: { node: nodeNameOf(user) ?? "", resource: qualifiedName(resource) },
    value: 1,
  }));
  const help = "The watches that are open on this server. The node is empty for other clients.";
  return text(scrape(context, [...others, gauge("underway_open_watches", help, summed(watches))]));
}
