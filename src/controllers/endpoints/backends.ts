// Which pods stand behind a Service, and on which ports. Endpoints and EndpointSlices are two ways to write this down.
import {
  type EndpointPort,
  type ObjectReference,
  Pod,
  type Service,
  type ServicePort,
} from "../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { isPodFinished, isPodReady, isSidecar } from "../../model/pod.ts";
import type { World } from "../../reconcile/world.ts";
import { by } from "../lists.ts";
import { selectedBy } from "../selection.ts";

export type Family = "IPv4" | "IPv6";

export interface Backend {
  readonly ip: string;
  readonly ports: EndpointPort[];
  /** Whether it should get new connections. */
  readonly ready: boolean;
  /** Whether it can answer, even if it is terminating. */
  readonly serving: boolean;
  readonly terminating: boolean;
  readonly hostname?: string;
  readonly nodeName?: string;
  readonly targetRef: ObjectReference;
}

const HEADLESS = "service.kubernetes.io/headless";

/** Without a selector, a Service's endpoints are its user's to write. */
export function selectsPods({ spec }: Service): boolean {
  return spec.type !== "ExternalName" && Object.keys(spec.selector ?? {}).length > 0;
}

export function familyOf(ip: string): Family {
  return ip.includes(":") ? "IPv6" : "IPv4";
}

/** The primary family comes first. */
export function familiesOf({ spec }: Service): Family[] {
  return spec.ipFamilies?.filter((family) => family !== "") ?? ["IPv4"];
}

/** The labels that a Service passes on. */
export function labelsOf({ metadata, spec }: Service): Record<string, string> {
  const { [HEADLESS]: _reserved, ...labels } = metadata.labels ?? {};
  return spec.clusterIP === "None" ? { ...labels, [HEADLESS]: "" } : labels;
}

/** In the order of the pods' names. */
export function backendsOf(service: Service, family: Family, world: World): Backend[] {
  const { selector, publishNotReadyAddresses = false } = service.spec;
  const hasAddress = (pod: Pod): boolean => !!pod.status?.podIP && !isPodFinished(pod);
  const pods = selectedBy(world, Pod, service.metadata.namespace, { matchLabels: selector }, hasAddress);
  return pods.toSorted(by((pod) => pod.metadata.name)).flatMap((pod) => {
    const { podIP = "", podIPs = [{ ip: podIP }] } = pod.status ?? {};
    const ip = podIPs.find((address) => familyOf(address.ip) === family)?.ip;
    if (!ip) return [];
    const { namespace, name, uid } = pod.metadata;
    const [serving, terminating] = [isPodReady(pod), isBeingDeleted(pod)];
    return {
      ip,
      ports: (service.spec.ports ?? []).flatMap((port) => resolvePort(port, pod) ?? []),
      ready: publishNotReadyAddresses || (serving && !terminating),
      serving,
      terminating,
      hostname: pod.spec.subdomain === service.metadata.name ? pod.spec.hostname : undefined,
      nodeName: pod.spec.nodeName,
      targetRef: { kind: Pod.kind, namespace, name, uid },
    };
  });
}

/** A target port that is a name may be a different number in each pod, or none. */
function resolvePort(servicePort: ServicePort, pod: Pod): EndpointPort | undefined {
  const { name, protocol, appProtocol, port, targetPort } = servicePort;
  if (typeof targetPort !== "string") return { name, protocol, appProtocol, port: targetPort || port };
  const named = [...pod.spec.containers, ...(pod.spec.initContainers?.filter(isSidecar) ?? [])]
    .flatMap((container) => container.ports ?? [])
    .find((it) => it.name === targetPort && it.protocol === protocol);
  return named && { name, protocol, appProtocol, port: named.containerPort };
}

/** The same for any two lists of the same ports. */
export function portsKey(ports: readonly Partial<EndpointPort>[] | undefined): string {
  return (ports ?? [])
    .map(({ name, protocol, port, appProtocol }) => [name, protocol, port, appProtocol].join(" "))
    .toSorted()
    .join(",");
}
