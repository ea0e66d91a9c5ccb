// The `kubernetes` Service, through which pods reach the servers.
import { SERVICE_NAME } from "../../../../model/endpoint-slices.ts";
import { Endpoints, Service, type EndpointPort } from "../../../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../../../model/generated/discovery-v1.ts";
import { addressIn, parseCidr } from "../../../../model/ip.ts";
import { equal } from "../../../../model/json.ts";
import { keyOf, type Draft, type KubeObject, type ObjectKey, type Resource } from "../../../../model/object.ts";
import { REGISTRY_SERVICE } from "../../../../model/registry.ts";
import type { ApiContext } from "../../../context.ts";
import { announceServer, liveServers, onServersChanged } from "../../../servers.ts";
import { startUpkeep } from "../../../upkeep.ts";
import { routableAddress, type Rule } from "../../rules.ts";

const KEY = { namespace: "default", name: "kubernetes" };

/** The rule for an endpoint's address. Only a server's own may be a special one, such as loopback. */
export function endpointAddressRule(key: ObjectKey, context: ApiContext): Rule<string> {
  const isOwn = keyOf(key) === keyOf(KEY) || key.namespace === REGISTRY_SERVICE.namespace;
  return (address) => (isOwn && liveServers(context).addresses.includes(address) ? [] : routableAddress(address));
}

export function kubernetesService(context: ApiContext): Draft<Service> {
  return {
    metadata: { ...KEY, labels: { component: "apiserver", provider: "kubernetes" } },
    spec: {
      clusterIP: addressIn(parseCidr(context.settings.serviceCidr), 1),
      ports: [{ name: "https", protocol: "TCP", port: 443, targetPort: liveServers(context).port }],
    },
  };
}

/**
 * Creates the object, or changes it to what `corrected` returns: now, whenever anyone else changes or deletes it, and
 * whenever a server comes or goes.
 */
export async function maintain<T extends KubeObject>(
  context: ApiContext,
  resource: Resource<T>,
  draft: () => Draft<T>,
  corrected: (stored: T) => T = (stored) => ({ ...stored, ...draft(), metadata: stored.metadata }),
): Promise<void> {
  const table = context.table(resource);
  const { wake, settle } = startUpkeep(resource.kind, context, async (key) => {
    const stored = table.get(key);
    if (!stored) await context.client.create(resource, draft());
    else if (!equal(corrected(stored), stored)) await context.client.update(resource, corrected(stored));
  });
  const own = keyOf(draft().metadata as ObjectKey);
  await settle([own]);
  table.subscribe((key) => key === own && wake(key));
  onServersChanged(context, () => wake(own));
  if (context.isReplicated) wake(own);
}

export async function maintainKubernetesService(context: ApiContext): Promise<void> {
  if (context.isReplicated) await announceServer(context);
  const service = (): Draft<Service> => kubernetesService(context);
  const ports = (): EndpointPort[] => [{ name: "https", port: liveServers(context).port, protocol: "TCP" }];
  await Promise.all([
    maintain(context, Service, service, (stored) =>
      stored.spec.ports?.[0]?.targetPort === liveServers(context).port
        ? stored
        : { ...stored, spec: { ...stored.spec, ports: service().spec.ports } },
    ),
    maintain(context, Endpoints, () => ({
      metadata: { ...KEY, labels: { "endpointslice.kubernetes.io/skip-mirror": "true" } },
      subsets: [{ addresses: liveServers(context).addresses.map((ip) => ({ ip })), ports: ports() }],
    })),
    maintain(context, EndpointSlice, () => ({
      metadata: { ...KEY, labels: { [SERVICE_NAME]: KEY.name } },
      addressType: "IPv4" as const,
      endpoints: liveServers(context).addresses.map((ip) => ({ addresses: [ip], conditions: { ready: true } })),
      ports: ports(),
    })),
  ]);
}
