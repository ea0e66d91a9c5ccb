// The `kubernetes` Service, through which pods reach this server.
import { Endpoints, Service } from "../../../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../../../model/generated/discovery-v1.ts";
import { addressIn, parseCidr } from "../../../../model/ip.ts";
import { equal } from "../../../../model/json.ts";
import { messageOf } from "../../../../model/log.ts";
import { keyOf, type Draft, type KubeObject, type ObjectKey, type Resource } from "../../../../model/object.ts";
import { isStatus } from "../../../../model/status.ts";
import type { ApiContext } from "../../../context.ts";
import { routableAddress, type Rule } from "../../rules.ts";

const KEY = { namespace: "default", name: "kubernetes" };

/** The rule for an endpoint's address. Only this server's own may be a special one, such as loopback. */
export function endpointAddressRule(key: ObjectKey, { settings }: ApiContext): Rule<string> {
  const isOwn = keyOf(key) === keyOf(KEY);
  return (address) => (isOwn && address === settings.advertise.address ? [] : routableAddress(address));
}

export function apiService({ settings }: ApiContext): Draft<Service> {
  return {
    metadata: { ...KEY, labels: { component: "apiserver", provider: "kubernetes" } },
    spec: {
      clusterIP: addressIn(parseCidr(settings.serviceCidr), 1),
      ports: [{ name: "https", protocol: "TCP", port: 443, targetPort: settings.advertise.port }],
    },
  };
}

/** Creates the object, or changes it to what `corrected` returns: now, and whenever anyone else changes or deletes it. */
async function maintain<T extends KubeObject>(
  context: ApiContext,
  resource: Resource<T>,
  draft: Draft<T>,
  corrected: (stored: T) => T = (stored) => ({ ...stored, ...draft, metadata: stored.metadata }),
): Promise<void> {
  const table = context.table(resource);
  const restore = async (): Promise<void> => {
    const stored = table.get(keyOf(KEY));
    try {
      if (!stored) await context.client.create(resource, draft);
      else if (!equal(corrected(stored), stored)) await context.client.update(resource, corrected(stored));
    } catch (error) {
      // A write that lost a race is followed by another turn, for the write that won.
      if (context.signal.aborted || isStatus(error, "AlreadyExists", "Conflict", "NotFound")) return;
      context.log.error("cannot restore the kubernetes Service", { kind: resource.kind, error: messageOf(error) });
    }
  };
  await restore();
  const unsubscribe = table.subscribe((key) => {
    if (key === keyOf(KEY)) queueMicrotask(() => void restore());
  });
  context.signal.addEventListener("abort", unsubscribe, { once: true });
}

export async function maintainApiService(context: ApiContext): Promise<void> {
  const { address, port } = context.settings.advertise;
  const ports = [{ name: "https", port, protocol: "TCP" as const }];
  const service = apiService(context);
  await Promise.all([
    maintain(context, Service, service, (stored) =>
      stored.spec.ports?.[0]?.targetPort === port
        ? stored
        : { ...stored, spec: { ...stored.spec, ports: service.spec.ports } },
    ),
    maintain(context, Endpoints, {
      metadata: { ...KEY, labels: { "endpointslice.kubernetes.io/skip-mirror": "true" } },
      subsets: [{ addresses: [{ ip: address }], ports }],
    }),
    maintain(context, EndpointSlice, {
      metadata: { ...KEY, labels: { "kubernetes.io/service-name": KEY.name } },
      addressType: "IPv4",
      endpoints: [{ addresses: [address], conditions: { ready: true } }],
      ports,
    }),
  ]);
}
