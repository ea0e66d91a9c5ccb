// Keeps a Local APIService for each group version that this server serves.
import { APIService } from "../../model/generated/apiregistration-v1.ts";
import type { Index } from "../../model/table.ts";
import type { ApiContext } from "../context.ts";
import type { Kind } from "../kind.ts";
import { startUpkeep } from "../upkeep.ts";
import { apiServiceName, isUpstreams, prioritiesOf } from "./registry.ts";

const MANAGED = "kube-aggregator.kubernetes.io/automanaged";
const STARTING_MS = 1000;

/** Upstream lists none for its own group. Charts create that of the metrics API, and could not if the name were taken. */
const UNLISTED = [APIService.group, "metrics.k8s.io"];

const byApiService: Index<Kind> = ({ resource }) =>
  UNLISTED.includes(resource.group) ? [] : [apiServiceName(resource)];

export function keepLocalApiServices(context: ApiContext): Promise<void> {
  const { client, kinds } = context;
  const table = context.table(APIService);
  const { wake, settle } = startUpkeep("APIService", context, async (name) => {
    const served = kinds.lookup(byApiService, name)[0]?.resource;
    const stored = table.get(name);
    if (served && !stored) {
      const labels = { [MANAGED]: isUpstreams(served) ? "onstart" : "true" };
      const spec = { group: served.group, version: served.version, ...prioritiesOf(served, context) };
      await client.create(APIService, { metadata: { name, labels }, spec });
    } else if (!served && stored?.metadata.labels?.[MANAGED] && !stored.spec.service) {
      // Its custom kinds may be about to be served.
      if (context.isStarting) return STARTING_MS;
      await client.delete(
        APIService,
        { name },
        { preconditions: { resourceVersion: stored.metadata.resourceVersion } },
      );
    }
    return undefined;
  });
  kinds.subscribe((_key, kind, old) => byApiService((kind ?? old) as Kind).forEach(wake));
  table.subscribe(wake);
  return settle([...kinds.all().flatMap(byApiService), ...table.keys()]);
}
