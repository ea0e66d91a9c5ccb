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
  const isolating = policies.filter(
    ({ spec }) => spec.policyTypes?.includes("Ingress") && matchesSelector(spec.podSelector ?? {}, pod.metadata.labels),
  );
  const holds = (text: string): boolean => {
    const range = tryParseCidr(text);
    return range !== undefined && cidrContains(range, from);
  };
  const isRouter = (peer: NetworkPolicyPeer): boolean =>
    peer.ipBlock ? holds(peer.ipBlock.cidr) && !peer.ipBlock.except?.some(holds) : selectsRouter(peer);
  const isPort = ({ protocol = "TCP", port: first, endPort }: NetworkPolicyPort): boolean => {
    if (protocol !== "TCP") return false;
    if (typeof first === "string") return pod.ports?.some((own) => own.name === first && own.port === port) ?? false;
    return first === undefined || (port >= first && port <= (endPort ?? first));
  };
  const allowances = isolating.flatMap(({ spec }) => spec.ingress ?? []);
  return (
    isolating.length === 0 ||
    allowances.some(
      ({ from: peers, ports }) => (!peers?.length || peers.some(isRouter)) && (!ports?.length || ports.some(isPort)),
    )
  );
}
