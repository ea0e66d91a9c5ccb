// The router as NetworkPolicies see it: a pod of `openshift-ingress`, with the labels that OpenShift's has. Pure.
import type { NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort } from "../../../model/generated/networking-v1.ts";
import { cidrContains, tryParseCidr } from "../../../model/ip.ts";
import type { PodAddress } from "../../../model/pod-address.ts";
import { ROUTER_NAMESPACE } from "../../../model/routes.ts";
import { matchesSelector } from "../../../model/selectors.ts";

const NAMESPACE_LABELS = {
  "kubernetes.io/metadata.name": ROUTER_NAMESPACE,
  "network.openshift.io/policy-group": "ingress",
  "policy-group.network.openshift.io/ingress": "",
};
const POD_LABELS = { "ingresscontroller.operator.openshift.io/deployment-ingresscontroller": "default" };

export function selectsRouter({ namespaceSelector, podSelector = {} }: NetworkPolicyPeer): boolean {
  if (!namespaceSelector) return false;
  return matchesSelector(namespaceSelector, NAMESPACE_LABELS) && matchesSelector(podSelector, POD_LABELS);
}

/** The kernel lets a node reach its own pods whatever the policies say, so the router asks this before it connects. */
export function admitsRouter(policies: readonly NetworkPolicy[], pod: PodAddress, port: number, from: string): boolean {
  return admitsAddress(policies, pod, port, from, selectsRouter);
}

/** Whether a TCP client may connect. Unless `isSelected` says otherwise it is no pod, and only an `ipBlock` names it. */
export function admitsAddress(
  policies: readonly NetworkPolicy[],
  pod: PodAddress,
  port: number,
  from: string,
  isSelected: (peer: NetworkPolicyPeer) => boolean = () => false,
): boolean {
  const isolating = policies.filter(
    ({ spec }) => spec.policyTypes?.includes("Ingress") && matchesSelector(spec.podSelector ?? {}, pod.metadata.labels),
  );
  const holds = (text: string): boolean => {
    const range = tryParseCidr(text);
    return range !== undefined && cidrContains(range, from);
  };
  const isClient = (peer: NetworkPolicyPeer): boolean =>
    peer.ipBlock ? holds(peer.ipBlock.cidr) && !peer.ipBlock.except?.some(holds) : isSelected(peer);
  const isPort = ({ protocol = "TCP", port: first, endPort }: NetworkPolicyPort): boolean => {
    if (protocol !== "TCP") return false;
    if (typeof first === "string") return pod.ports?.some((own) => own.name === first && own.port === port) ?? false;
    return first === undefined || (port >= first && port <= (endPort ?? first));
  };
  const allowances = isolating.flatMap(({ spec }) => spec.ingress ?? []);
  return (
    isolating.length === 0 ||
    allowances.some(
      ({ from: peers, ports }) => (!peers?.length || peers.some(isClient)) && (!ports?.length || ports.some(isPort)),
    )
  );
}
