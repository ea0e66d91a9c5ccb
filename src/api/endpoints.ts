import { health, index, version } from "./about.ts";
import { aggregatedOpenApi } from "./aggregation/index.ts";
import { issuerDiscovery } from "./auth/issuer.ts";
import type { Endpoint } from "./context.ts";
import { discovery } from "./discovery.ts";
import { metrics } from "./metrics.ts";
import { nodeTargets } from "./monitoring/nodes.ts";
import { openApiEndpoint } from "./openapi/index.ts";

/** What serves the paths that belong to no kind. The first that answers is the one. */
export const endpoints: readonly Endpoint[] = [
  discovery,
  version,
  health,
  metrics,
  nodeTargets,
  index,
  issuerDiscovery,
  aggregatedOpenApi,
  openApiEndpoint,
];
