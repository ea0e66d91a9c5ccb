// All that a node must know of other nodes' pods to enforce NetworkPolicies. It may not read the pods themselves,
// whose commands and environments can hold secrets.
import type { Pod } from "./generated/core-v1.ts";
import { apiVersionOf, type KubeObject, type Resource } from "./object.ts";
import { isPodFinished, isSidecar } from "./pod.ts";

export interface PodAddress extends KubeObject {
  /** Absent unless the pod has an address of its own at present. */
  address?: string;
  /** Only those with names. */
  ports?: { name: string; protocol: "TCP" | "UDP" | "SCTP"; port: number }[];
}

export const PodAddress: Resource<PodAddress> = {
  group: "network.underway.dev",
  version: "v1",
  kind: "PodAddress",
  plural: "podaddresses",
  namespaced: true,
};

export function podAddressOf(pod: Pod): PodAddress {
  const { namespace, name, uid, resourceVersion, creationTimestamp, labels } = pod.metadata;
  const { containers, initContainers = [], hostNetwork } = pod.spec;
  const ports = [...containers, ...initContainers.filter(isSidecar)]
    .flatMap((container) => container.ports ?? [])
    .flatMap((port) =>
      port.name ? [{ name: port.name, protocol: port.protocol ?? "TCP", port: port.containerPort }] : [],
    );
  return {
    apiVersion: apiVersionOf(PodAddress),
    kind: PodAddress.kind,
    metadata: { namespace, name, uid, resourceVersion, creationTimestamp, labels },
    address: hostNetwork || isPodFinished(pod) ? undefined : pod.status?.podIP,
    ports: ports.length > 0 ? ports : undefined,
  };
}
