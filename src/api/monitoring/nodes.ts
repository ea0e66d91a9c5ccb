// Scraping the agents through the server, for a Prometheus that cannot reach them or cannot discover them.
import { Node } from "../../model/generated/core-v1.ts";
import { NODE_METRICS_PATHS } from "../../model/metrics.ts";
import { isFakeNode } from "../../model/nodes.ts";
import type { ApiContext, Endpoint } from "../context.ts";
import { type ApiRequest, header, json } from "../exchange.ts";
import type { Route } from "../route.ts";

/**
 * Whether a request only reads an agent's metrics, by a user who could ask the agent for them. Upstream would want the
 * right to `nodes/proxy`, with which a scraper could run commands in every container.
 */
export function isPermittedScrape(
  { method, user }: ApiRequest,
  route: Route | undefined,
  { auth }: ApiContext,
): boolean {
  if (route?.subresource !== "proxy" || route.resource !== Node.plural || route.group !== Node.group) return false;
  const { group, version, resource, namespace, name, rest } = route;
  // A name with a port leads to some other program on the node.
  if (method !== "GET" || namespace || !name || name.includes(":") || !NODE_METRICS_PATHS.includes(rest)) return false;
  return auth.authorize(user, { verb: "get", group, version, resource, subresource: "metrics", name }).allowed;
}

/** Prometheus' HTTP service discovery: each agent's paths, at the address by which the asker has reached this server. */
export const nodeTargets: Endpoint = (request, context) => {
  if (request.path !== "/metrics/nodes") return undefined;
  const address =
    header(request, ":authority") ?? header(request, "host") ?? new URL(context.settings.publishedUrl).host;
  const nodes = context
    .table(Node)
    .all()
    .filter((node) => !isFakeNode(node));
  return json(
    nodes.flatMap(({ metadata: { name } }) =>
      NODE_METRICS_PATHS.map((path) => ({
        targets: [address],
        labels: {
          __metrics_path__: `/api/v1/nodes/${name}/proxy${path}`,
          instance: name,
          metrics_path: path,
          node: name,
        },
      })),
    ),
  );
};
