import type { TokenRequest } from "../../model/generated/authentication-v1.ts";
import { Lease } from "../../model/generated/coordination-v1.ts";
import { Node, PersistentVolumeClaim, Pod, ServiceAccount } from "../../model/generated/core-v1.ts";
import { CSINode } from "../../model/generated/storage-v1.ts";
import { NODE_IDENTITY } from "../../model/joining.ts";
import { equal, getOwn } from "../../model/json.ts";
import { keyOf } from "../../model/object.ts";
import { podInputs } from "../../model/pod.ts";
import type { Labels } from "../../model/selectors.ts";
import { notFound } from "../../model/status.ts";
import type { Index } from "../../model/table.ts";
import { nodeNameOf } from "../auth/identities.ts";
import { ISSUER } from "../auth/tokens.ts";
import type { ApiContext } from "../context.ts";
import type { AdmissionPlugin, AdmissionRequest } from "./admission.ts";
import { creates, isAbout, refusal, writes } from "./requests.ts";
import { isMirrorPod } from "./service-account.ts";

/** A node writes only its own Node, Lease and pods, and gets tokens only for those pods. */
export const nodeRestriction: AdmissionPlugin = {
  name: "NodeRestriction",
  mutate(request, context) {
    const node = nodeNameOf(request.user);
    const problem = node === undefined ? undefined : problemWith(request, node, context);
    if (problem) throw refusal(request, `node "${node}" ${problem}`);
  },
};

function problemWith(request: AdmissionRequest, node: string, context: ApiContext): string | undefined {
  if (isAbout(request, Pod)) return podProblem(request, node, context);
  if (isAbout(request, Node)) return nodeProblem(request, node) ?? rangeProblem(request, context);
  if (isAbout(request, ServiceAccount) && request.subresource === "token") return tokenProblem(request, node, context);
  if (isAbout(request, Lease) || isAbout(request, CSINode))
    return request.name === node ? undefined : `can only access the ${request.resource.kind} with its own name`;
  if (writes(request, PersistentVolumeClaim, "status")) {
    const fixed = (claim?: PersistentVolumeClaim): unknown => {
      const { labels, annotations, finalizers, ownerReferences } = claim?.metadata ?? {};
      return [
        labels,
        annotations,
        finalizers,
        ownerReferences,
        claim?.spec,
        claim?.status?.phase,
        claim?.status?.accessModes,
      ];
    };
    if (!equal(fixed(request.object), fixed(request.oldObject)))
      return "can only update a claim's capacity and conditions";
  }
  return undefined;
}

function podProblem(request: AdmissionRequest, node: string, context: ApiContext): string | undefined {
  const { operation, subresource, object } = request;
  if (operation === "CREATE" && !subresource) return mirrorPodProblem(object as Pod, node);
  const pod = (request.oldObject as Pod | undefined) ?? storedPod(request.namespace, request.name, context);
  const verb = subresource === "eviction" ? "evict" : operation.toLowerCase();
  if (pod.spec?.nodeName !== node) return `can only ${verb} pods with spec.nodeName set to itself`;
  if (subresource === "status" && !equal(object?.metadata.labels ?? {}, pod.metadata.labels ?? {}))
    return "cannot update labels through pod status";
  return undefined;
}

function storedPod(namespace: string | undefined, name: string, context: ApiContext): Pod {
  const pod = context.table(Pod).get(keyOf({ namespace, name }));
  if (!pod) throw notFound(Pod, name);
  return pod;
}

/** A pod that used anything would give its node the right to read that. */
function mirrorPodProblem(pod: Pod, node: string): string | undefined {
  const { spec, metadata } = pod;
  if (!isMirrorPod(pod)) return "can only create mirror pods";
  if (spec?.nodeName !== node) return "can only create pods with spec.nodeName set to itself";
  const [owner, ...others] = metadata.ownerReferences ?? [];
  if (owner?.kind !== "Node" || owner.name !== node || others.length > 0)
    return "can only create pods with an owner reference set to itself";
  const usesInputs = Object.values(podInputs(spec)).some((names) => names.size > 0);
  if (usesInputs || spec.serviceAccountName || spec.resourceClaims || spec.volumes?.some(({ ephemeral }) => ephemeral))
    return "can not create pods that reference other objects";
  return undefined;
}

function nodeProblem(request: AdmissionRequest, node: string): string | undefined {
  if (request.name !== node) return `is not allowed to modify node "${request.name}"`;
  if (!writes(request, Node, "status")) return undefined;
  const { object, oldObject: old } = request;
  if (old) {
    if (!request.subresource && !equal(object.spec?.taints, old.spec?.taints)) return "is not allowed to modify taints";
    if (!equal(object.metadata.ownerReferences, old.metadata.ownerReferences))
      return "is not allowed to modify ownerReferences";
  }
  const reserved = changedKeys(object.metadata.labels, old?.metadata.labels).filter(isReservedLabel);
  return reserved.length > 0
    ? `is not allowed to ${old ? "modify" : "set"} the following labels: ${reserved.join(", ")}`
    : undefined;
}

const byPodRange: Index<Node> = ({ spec }) => (spec.podCIDR ? [spec.podCIDR] : []);

/** A machine whose Node was deleted registers again with the range that it had, which may have gone to another. */
function rangeProblem(request: AdmissionRequest, context: ApiContext): string | undefined {
  if (!creates(request, Node) || !request.object.metadata.annotations?.[NODE_IDENTITY]) return undefined;
  const range = request.object.spec?.podCIDR;
  const holders = range ? context.table(Node).lookup(byPodRange, range) : [];
  const other = holders.find(({ metadata }) => metadata.name !== request.name);
  return other ? `cannot have the pod range ${range}, which is now that of ${other.metadata.name}` : undefined;
}

function changedKeys(a: Labels = {}, b: Labels = {}): string[] {
  return Object.keys({ ...a, ...b })
    .filter((key) => getOwn(a, key) !== getOwn(b, key))
    .toSorted();
}

const OWN_LABELS = [
  /^kubernetes\.io\/(hostname|os|arch)$/,
  /^beta\.kubernetes\.io\/(os|arch|instance-type)$/,
  /^(topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region)$/,
  /^([^/]+\.)?(kubelet|node)\.kubernetes\.io\//,
];

/** Administrators steer pods with Kubernetes' other labels, so a node must not be able to attract pods with them. */
function isReservedLabel(key: string): boolean {
  return /^([^/]+\.)?(kubernetes|k8s)\.io\//.test(key) && !OWN_LABELS.some((pattern) => pattern.test(key));
}

function tokenProblem(request: AdmissionRequest, node: string, context: ApiContext): string | undefined {
  const { boundObjectRef: bound, audiences } = (request.object as TokenRequest).spec;
  if (bound?.apiVersion !== "v1" || bound.kind !== "Pod" || !bound.name) return "requested a token not bound to a pod";
  if (!bound.uid) return "requested a token with a pod binding without a uid";
  const { spec } = storedPod(request.namespace, bound.name, context);
  if (spec?.nodeName !== node) return "requested a token bound to a pod scheduled on a different node";
  const projected = (spec.volumes ?? []).flatMap((volume) => volume.projected?.sources ?? []);
  const stray = audiences?.find(
    (audience) =>
      audience !== ISSUER && !projected.some(({ serviceAccountToken }) => serviceAccountToken?.audience === audience),
  );
  return stray ? `requested audience "${stray}", which is not found in pod spec volume` : undefined;
}
