// The roles that every cluster has. Charts bind to them by name, so names and rights are upstream's.
import { CONSOLE_PUBLIC } from "../../../model/console.ts";
import { aggregatedRules } from "../../../model/aggregation.ts";
import type { ObjectMeta } from "../../../model/generated/meta-v1.ts";
import type { ClusterRole, PolicyRule, Role } from "../../../model/generated/rbac-v1.ts";
import type { Draft } from "../../../model/object.ts";
import { SHARED_NAMESPACE } from "../../../model/projects.ts";
import { AUTHENTICATION_CONFIG } from "../../aggregation/authentication-config.ts";
import { NODE_RULES } from "../../auth/node.ts";
import { allow, allowPaths, READ, WRITE } from "../../auth/rules.ts";
import { clusterReaderRules, openShiftLadder, openShiftRoles, sharedResourceRules } from "./openshift-roles.ts";

/** Set to `false` on a standard role, it keeps the server from restoring that role's rules when it starts. */
export const AUTOUPDATE = "rbac.authorization.kubernetes.io/autoupdate";

export function standardMetadata(name: string, namespace?: string, labels?: Record<string, string>): ObjectMeta {
  return {
    name,
    namespace,
    labels: { "kubernetes.io/bootstrapping": "rbac-defaults", ...labels },
    annotations: { [AUTOUPDATE]: "true" },
  };
}

const withStatus = (resources: string): string => resources.replaceAll(/\S+/g, "$& $&/status");
const withScale = (resources: string): string => resources.replaceAll(/\S+/g, "$& $&/scale");

const SCALABLE = "deployments replicasets statefulsets";
const STREAMS = "pods/attach pods/exec pods/portforward pods/proxy services/proxy";

function viewRules(): PolicyRule[] {
  return [
    allow(
      READ,
      "core",
      "bindings configmaps endpoints events limitranges pods/log replicationcontrollers/scale serviceaccounts",
    ),
    allow(
      READ,
      "core",
      withStatus("namespaces persistentvolumeclaims pods replicationcontrollers resourcequotas services"),
    ),
    allow(
      READ,
      "apps",
      `controllerrevisions ${withStatus(`daemonsets ${SCALABLE}`)} ${SCALABLE.replaceAll(/\S+/g, "$&/scale")}`,
    ),
    allow(READ, "autoscaling", withStatus("horizontalpodautoscalers")),
    allow(READ, "batch", withStatus("cronjobs jobs")),
    allow(READ, "discovery.k8s.io", "endpointslices"),
    allow(READ, "extensions", `${withStatus("daemonsets deployments ingresses replicasets")} networkpolicies`),
    allow(READ, "extensions", "deployments/scale replicasets/scale replicationcontrollers/scale"),
    allow(READ, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
    allow(READ, "policy", withStatus("poddisruptionbudgets")),
    allow(READ, "resource.k8s.io", "resourceclaims resourceclaims/status resourceclaimtemplates"),
  ];
}

function editRules(): PolicyRule[] {
  return [
    allow(`${READ} ${WRITE}`, "core", `secrets ${STREAMS}`),
    allow(
      WRITE,
      "core",
      `configmaps events persistentvolumeclaims pods serviceaccounts services ${withScale("replicationcontrollers")}`,
    ),
    allow("create", "core", "pods/eviction serviceaccounts/token"),
    allow("impersonate", "core", "serviceaccounts"),
    allow(WRITE, "apps", `daemonsets deployments/rollback ${withScale(SCALABLE)}`),
    allow(WRITE, "autoscaling", "horizontalpodautoscalers"),
    allow(WRITE, "batch", "cronjobs jobs"),
    allow(`${READ} ${WRITE}`, "coordination.k8s.io", "leases"),
    allow(WRITE, "extensions", `daemonsets ingresses networkpolicies ${withScale("deployments replicasets")}`),
    allow(WRITE, "extensions", "deployments/rollback replicationcontrollers/scale"),
    allow(WRITE, "networking.k8s.io", "ingresses networkpolicies"),
    allow(WRITE, "policy", "poddisruptionbudgets"),
    allow(WRITE, "resource.k8s.io", "resourceclaims resourceclaimtemplates"),
  ];
}

function adminRules(): PolicyRule[] {
  return [
    allow("create", "authorization.k8s.io", "localsubjectaccessreviews"),
    allow(`${READ} ${WRITE}`, "rbac.authorization.k8s.io", "rolebindings roles"),
  ];
}

/** The rights of whoever may only look at the cluster, or at themselves. */
function publicRoles(): Record<string, PolicyRule[]> {
  const health = "/healthz /livez /readyz";
  return {
    "system:basic-user": [
      allow("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"),
      allow("create", "authentication.k8s.io", "selfsubjectreviews"),
    ],
    "system:discovery": [
      allowPaths("get", `${health} /api /api/* /apis /apis/* /openapi /openapi/* /version /version/`),
    ],
    "system:public-info-viewer": [allowPaths("get", `${health} /version /version/`)],
    "system:monitoring": [
      allowPaths("get", `${health} /healthz/* /livez/* /readyz/* /metrics /metrics/slis`),
      allow("get", "core", "nodes/metrics"),
    ],
    "underway:scraper": [
      allowPaths("get", "/metrics /metrics/nodes"),
      allow(READ, "core", "nodes"),
      allow("get", "core", "nodes/metrics"),
    ],
    "system:service-account-issuer-discovery": [
      allowPaths(
        "get",
        "/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/",
      ),
    ],
  };
}

/** The rights of upstream's components and of common add-ons, any of which may run against this API. */
function componentRoles(): Record<string, readonly PolicyRule[]> {
  const events = allow("create patch update", "core events.k8s.io", "events");
  const reviews = [
    allow("create", "authentication.k8s.io", "tokenreviews"),
    allow("create", "authorization.k8s.io", "subjectaccessreviews"),
  ];
  return {
    "system:auth-delegator": reviews,
    "system:kube-aggregator": [allow(READ, "core", "endpoints services")],
    "system:kube-controller-manager": [
      events,
      ...reviews,
      allow("list watch", "*", "*"),
      allow("get", "core", "configmaps namespaces"),
      allow("create get update", "core", "secrets serviceaccounts"),
      allow("delete", "core", "secrets"),
      allow("create", "core", "serviceaccounts/token"),
      allow("create", "coordination.k8s.io", "leases"),
      allow("get update", "coordination.k8s.io", "leases", "kube-controller-manager"),
    ],
    "system:kube-dns": [allow("list watch", "core", "endpoints services")],
    "system:kube-scheduler": [
      events,
      ...reviews,
      allow(
        READ,
        "core",
        "namespaces nodes persistentvolumeclaims persistentvolumes pods replicationcontrollers services",
      ),
      allow("create", "core", "bindings pods/binding"),
      allow("delete", "core", "pods"),
      allow("patch update", "core", "pods/status"),
      allow("update", "core", "pods/finalizers"),
      allow(READ, "apps", "replicasets statefulsets"),
      allow(READ, "extensions", "replicasets"),
      allow("create", "coordination.k8s.io", "leases"),
      allow(`${READ} update`, "coordination.k8s.io", "leases", "kube-scheduler"),
      allow(`${READ} ${WRITE}`, "coordination.k8s.io", "leasecandidates"),
      allow(READ, "policy", "poddisruptionbudgets"),
      allow(READ, "resource.k8s.io", "deviceclasses resourceslices"),
      allow(`${READ} patch update`, "resource.k8s.io", withStatus("resourceclaims")),
      allow(READ, "storage.k8s.io", "csidrivers csinodes csistoragecapacities volumeattachments"),
    ],
    "system:kubelet-api-admin": [
      allow(`${READ} proxy`, "core", "nodes"),
      allow("*", "core", "nodes/configz nodes/healthz nodes/log nodes/metrics nodes/pods nodes/proxy nodes/stats"),
    ],
    "system:node": NODE_RULES,
    "system:node-bootstrapper": [allow(`${READ} create`, "certificates.k8s.io", "certificatesigningrequests")],
    "system:node-problem-detector": [events, allow("get", "core", "nodes"), allow("patch", "core", "nodes/status")],
    "system:node-proxier": [
      events,
      allow("list watch", "core", "endpoints services"),
      allow(READ, "core", "nodes"),
      allow("list watch", "discovery.k8s.io", "endpointslices"),
      allow("list watch", "networking.k8s.io", "servicecidrs"),
    ],
    "underway:router": [allow("list watch", "route.openshift.io", "routes")],
    "underway:network-policy-enforcer": [
      allow("list watch", "core", "namespaces"),
      allow("list watch", "networking.k8s.io", "networkpolicies"),
      allow("list watch", "network.underway.dev", "podaddresses"),
    ],
    "system:persistent-volume-provisioner": [
      events,
      allow("watch", "core", "events"),
      allow(`${READ} create delete`, "core", "persistentvolumes"),
      allow(`${READ} update`, "core", "persistentvolumeclaims"),
      allow(READ, "storage.k8s.io", "storageclasses"),
    ],
    "system:volume-scheduler": [
      allow(`${READ} patch update`, "core", "persistentvolumeclaims persistentvolumes"),
      allow(READ, "storage.k8s.io", "storageclasses"),
    ],
  };
}

function certificateRoles(): Record<string, PolicyRule[]> {
  const group = "certificates.k8s.io";
  const signers = ["kube-apiserver-client", "kube-apiserver-client-kubelet", "kubelet-serving", "legacy-unknown"];
  return Object.fromEntries([
    ...signers.map((name) => [
      `system:${group}:${name}-approver`,
      [allow("approve", group, "signers", `kubernetes.io/${name}`)],
    ]),
    ...["nodeclient", "selfnodeclient"].map((name) => [
      `system:${group}:certificatesigningrequests:${name}`,
      [allow("create", group, `certificatesigningrequests/${name}`)],
    ]),
  ]);
}

export function standardClusterRoles(): Draft<ClusterRole>[] {
  const plain = {
    "cluster-admin": [allow("*", "*", "*"), allowPaths("*", "*")],
    ...publicRoles(),
    ...componentRoles(),
    ...certificateRoles(),
    ...openShiftRoles(),
  };
  const roles: Draft<ClusterRole>[] = Object.entries(plain).map(([name, rules]) => ({
    metadata: standardMetadata(name),
    rules: [...rules],
  }));
  const feeding = (name: string): Record<string, string> => ({
    [`rbac.authorization.k8s.io/aggregate-to-${name}`]: "true",
  });
  // Each of these includes the one before it. They start out aggregated, so that they work before any controller runs.
  const ladder = [
    { name: "view", rules: viewRules(), next: "edit" },
    { name: "edit", rules: editRules(), next: "admin" },
    { name: "admin", rules: adminRules() },
  ];
  roles.push({
    metadata: standardMetadata("underway:metrics-reader", undefined, feeding("view")),
    rules: [allow(READ, "metrics.k8s.io", "nodes pods")],
  });
  for (const [name, rules] of Object.entries({ ...openShiftLadder(), "cluster-reader": clusterReaderRules() }))
    roles.push({
      metadata: standardMetadata(`system:openshift:aggregate-to-${name}`, undefined, feeding(name)),
      rules,
    });
  for (const { name, rules, next } of ladder) {
    roles.push({ metadata: standardMetadata(`system:aggregate-to-${name}`, undefined, feeding(name)), rules });
    const role = {
      metadata: standardMetadata(name, undefined, next ? feeding(next) : undefined),
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: feeding(name) }] },
    };
    roles.push({ ...role, rules: aggregatedRules(role, roles) });
  }
  const reader = {
    metadata: standardMetadata("cluster-reader"),
    aggregationRule: {
      clusterRoleSelectors: ["cluster-reader", "view"].map((name) => ({ matchLabels: feeding(name) })),
    },
  };
  return [...roles, { ...reader, rules: aggregatedRules(reader, roles) }];
}

export function standardRoles(): Draft<Role>[] {
  const { namespace, name } = AUTHENTICATION_CONFIG;
  return [
    { metadata: standardMetadata(`${name}-reader`, namespace), rules: [allow(READ, "core", "configmaps", name)] },
    {
      metadata: standardMetadata(CONSOLE_PUBLIC.name, CONSOLE_PUBLIC.namespace),
      rules: [allow("get", "core", "configmaps", CONSOLE_PUBLIC.name)],
    },
    { metadata: standardMetadata("shared-resource-viewer", SHARED_NAMESPACE), rules: sharedResourceRules() },
    ...["kube-controller-manager", "kube-scheduler"].map((component) => ({
      metadata: standardMetadata(`system::leader-locking-${component}`, namespace),
      rules: [
        allow("watch", "core", "configmaps"),
        allow("get update", "core", "configmaps", component),
        allow(`${READ} create update`, "coordination.k8s.io", "leasecandidates leases"),
      ],
    })),
  ];
}
