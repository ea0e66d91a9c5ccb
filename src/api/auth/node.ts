// What a node's agent may ask for: its own objects, and what its own pods use. NodeRestriction checks what it writes.
import { PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import {
  Image as ImageConfig,
  ImageDigestMirrorSet,
  ImageTagMirrorSet,
} from "../../model/generated/openshift-config-v1.ts";
import type { PolicyRule } from "../../model/generated/rbac-v1.ts";
import { VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { authoritiesKey, CLUSTER_PULL_SECRET, IMAGE_CONFIG } from "../../model/mirrors.ts";
import { NODE_LEASE_NAMESPACE } from "../../model/nodes.ts";
import { keyOf } from "../../model/object.ts";
import { claimsOf, podInputs } from "../../model/pod.ts";
import { byLentSecret, DEFAULT_CERTIFICATE, ROUTER_SERVICE_CA } from "../../model/routes.ts";
import { parseFieldSelector } from "../../model/selectors.ts";
import type { Index } from "../../model/table.ts";
import type { ApiContext } from "../context.ts";
import type { Access, Verdict } from "./auth.ts";
import { allow, READ, ruleAllows } from "./rules.ts";

type ResourceAccess = Exclude<Access, { path: string }>;

/** The most that any node may do, and the rules of the `system:node` role. `confine` narrows them to one node's objects. */
export const NODE_RULES: readonly PolicyRule[] = [
  allow("create", "authentication.k8s.io", "tokenreviews"),
  allow("create", "authorization.k8s.io", "localsubjectaccessreviews subjectaccessreviews"),
  allow(`${READ} create patch update`, "core", "nodes"),
  allow(`${READ} create delete`, "core", "pods"),
  allow("patch update", "core", "nodes/status pods/status"),
  allow("create", "core", "pods/eviction serviceaccounts/token"),
  allow("create patch update", "core events.k8s.io", "events"),
  allow(READ, "core", "configmaps persistentvolumeclaims persistentvolumes secrets serviceaccounts services"),
  allow("get", "core", "endpoints"),
  allow("get patch update", "core", "persistentvolumeclaims/status"),
  allow(`${READ} create`, "certificates.k8s.io", "certificatesigningrequests"),
  allow("create delete get patch update", "coordination.k8s.io", "leases"),
  allow(READ, "node.k8s.io", "runtimeclasses"),
  allow(READ, "storage.k8s.io", "csidrivers volumeattachments"),
  allow("create delete get patch update", "storage.k8s.io", "csinodes"),
];

/** Files a pod under `node/resource/namespace/name` for each object that it gives its node a right to. */
const byNodeAndInput: Index<Pod> = (pod) => {
  const { metadata, spec } = pod;
  if (!spec?.nodeName) return [];
  const { configMaps, secrets } = podInputs(spec);
  const inputs = {
    configmaps: [...configMaps],
    secrets: [...secrets],
    persistentvolumeclaims: claimsOf(pod),
    serviceaccounts: spec.serviceAccountName ? [spec.serviceAccountName] : [],
  };
  return Object.entries(inputs).flatMap(([resource, names]) =>
    names.map((name) => `${spec.nodeName}/${resource}/${metadata.namespace}/${name}`),
  );
};

const byVolumeName: Index<PersistentVolumeClaim> = ({ spec }) => (spec?.volumeName ? [spec.volumeName] : []);

export function authorizeNode(node: string, access: ResourceAccess, context: ApiContext): Verdict {
  if (readsImageSources(access, context)) return { allowed: true };
  if (!NODE_RULES.some((rule) => ruleAllows(rule, access))) return { allowed: false };
  const reason = confine(node, access, context);
  return { allowed: reason === undefined, reason };
}

/** Every node pulls by the cluster's mirrors and authorities, and with its pull secret. */
function readsImageSources(
  { verb, group, resource, subresource, ...key }: ResourceAccess,
  context: ApiContext,
): boolean {
  if (subresource || (verb !== "get" && verb !== "list")) return false;
  if (group === ImageConfig.group)
    return [ImageConfig, ImageDigestMirrorSet, ImageTagMirrorSet].some(({ plural }) => plural === resource);
  const shared =
    resource === "secrets"
      ? CLUSTER_PULL_SECRET
      : resource === "configmaps" && authoritiesKey(context.table(ImageConfig).get(IMAGE_CONFIG.name));
  return group === "" && !!shared && shared.namespace === key.namespace && shared.name === key.name;
}

/** Why the object is not this node's to ask for, if it is not. */
function confine(node: string, access: ResourceAccess, context: ApiContext): string | undefined {
  const { verb, resource, namespace, name } = access;
  const unlessRelated = (related: boolean): string | undefined =>
    related ? undefined : `no relationship found between node '${node}' and this object`;
  const isUsed = (plural: string, key: string): boolean =>
    context.table(Pod).lookup(byNodeAndInput, `${node}/${plural}/${key}`).length > 0;
  const reads = verb === "get" || verb === "list" || verb === "watch";

  switch (resource) {
    case "configmaps":
    case "secrets":
    case "serviceaccounts":
    case "persistentvolumeclaims":
      if (!name) return "No Object name found";
      return unlessRelated([isUsed, isRouters].some((holds) => holds(resource, keyOf({ namespace, name }), context)));
    case "persistentvolumes": {
      const claims = context.table(PersistentVolumeClaim).lookup(byVolumeName, name ?? "");
      return unlessRelated(claims.some(({ metadata }) => isUsed("persistentvolumeclaims", keyOf(metadata))));
    }
    case "pods":
      if (!reads || selectsNode(access, node)) return undefined;
      if (!name) return "can only list/watch pods with spec.nodeName field selector";
      // A list by name alone would reach pods of that name in every namespace; this finds none of them.
      return unlessRelated(context.table(Pod).get(keyOf({ namespace, name }))?.spec?.nodeName === node);
    case "volumeattachments":
      return unlessRelated(context.table(VolumeAttachment).get(name ?? "")?.spec.nodeName === node);
    case "nodes":
      return !reads || name === node ? undefined : `node '${node}' cannot read other nodes, only its own Node object`;
    case "leases":
      if (namespace !== NODE_LEASE_NAMESPACE)
        return `can only access leases in the "${NODE_LEASE_NAMESPACE}" system namespace`;
      return verb === "create" || name === node
        ? undefined
        : "can only access node lease with the same name as the requesting node";
    case "csinodes":
      return verb === "create" || name === node
        ? undefined
        : "can only access CSINode with the same name as the requesting node";
    default:
      return undefined;
  }
}

/** Every node is a router, and so needs the certificates that Routes are served with, and the service CA's. */
function isRouters(plural: string, key: string, context: ApiContext): boolean {
  if (plural !== "secrets") return plural === "configmaps" && key === keyOf(ROUTER_SERVICE_CA);
  return key === keyOf(DEFAULT_CERTIFICATE) || context.table(Route).lookup(byLentSecret, key).length > 0;
}

/** A selector that cannot be read narrows nothing, and a `get` ignores its selector. */
function selectsNode({ verb, fieldSelector = "" }: ResourceAccess, node: string): boolean {
  try {
    const terms = verb === "get" ? [] : parseFieldSelector(fieldSelector);
    return terms.some(({ field, equals, value }) => field === "spec.nodeName" && equals && value === node);
  } catch {
    return false;
  }
}
