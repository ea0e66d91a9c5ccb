import { CONSOLE_PUBLIC } from "../../../model/console.ts";
import { type ClusterRoleBinding, Role, type RoleBinding, type Subject } from "../../../model/generated/rbac-v1.ts";
import type { Draft } from "../../../model/object.ts";
import { ADMINISTRATOR } from "../../../model/passwords.ts";
import { SHARED_NAMESPACE } from "../../../model/projects.ts";
import { AUTHENTICATED, MASTERS, NODES, SERVICE_ACCOUNTS, UNAUTHENTICATED } from "../../auth/identities.ts";
import { standardMetadata } from "./standard-roles.ts";

const apiGroup = Role.group;
const group = (name: string): Subject => ({ kind: "Group", apiGroup, name });
const user = (name: string): Subject => ({ kind: "User", apiGroup, name: `system:${name}` });
const account = (name: string): Subject => ({ kind: "ServiceAccount", name, namespace: "kube-system" });

export function standardClusterRoleBindings(): Draft<ClusterRoleBinding>[] {
  const bind = (role: string, subjects?: Subject[], name: string = role): Draft<ClusterRoleBinding> => ({
    metadata: standardMetadata(name),
    subjects,
    roleRef: { apiGroup, kind: "ClusterRole", name: role },
  });
  return [
    bind("cluster-admin", [group(MASTERS)]),
    bind("system:basic-user", [group(AUTHENTICATED)]),
    bind("system:discovery", [group(AUTHENTICATED)]),
    bind("system:kube-controller-manager", [user("kube-controller-manager")]),
    bind("system:kube-dns", [account("kube-dns")]),
    bind("system:kube-scheduler", [user("kube-scheduler")]),
    bind("system:monitoring", [group("system:monitoring")]),
    // Nobody: the node authorizer grants each node its own share of this role.
    bind("system:node"),
    bind("system:node-proxier", [user("kube-proxy")]),
    bind("system:public-info-viewer", [group(AUTHENTICATED), group(UNAUTHENTICATED)]),
    bind("system:service-account-issuer-discovery", [group(SERVICE_ACCOUNTS)]),
    bind("system:volume-scheduler", [user("kube-scheduler")]),
    // An agent is also its node's Service proxy and DNS server.
    bind("system:node-proxier", [group(NODES)], "underway:node-proxier"),
    bind("underway:network-policy-enforcer", [group(NODES)]),
    bind("underway:router", [group(NODES)]),

    bind("cluster-admin", [group("system:cluster-admins"), user("admin")], "cluster-admins"),
    bind("cluster-admin", [{ kind: "User", apiGroup, name: ADMINISTRATOR }], ADMINISTRATOR),
    bind("cluster-reader", [group("system:cluster-readers")], "cluster-readers"),
    bind("self-provisioner", [group("system:authenticated:oauth")], "self-provisioners"),
    bind("system:openshift:public-info-viewer", [group(AUTHENTICATED), group(UNAUTHENTICATED)]),
    ...Object.entries({
      "basic-user": "basic-users",
      "cluster-status": "cluster-status-binding",
      "self-access-reviewer": "self-access-reviewers",
      "system:build-strategy-docker": "system:build-strategy-docker-binding",
      "system:build-strategy-source": "system:build-strategy-source-binding",
      "system:oauth-token-deleter": "system:oauth-token-deleters",
      "system:openshift:scc:restricted-v2": "system:openshift:scc:restricted-v2",
      "system:openshift:useroauthaccesstoken-manager": "system:openshift:useroauthaccesstoken-manager",
      "system:webhook": "system:webhooks",
    }).map(([role, name]) => bind(role, [group(AUTHENTICATED)], name)),
  ];
}

export function standardRoleBindings(): Draft<RoleBinding>[] {
  const bind = (role: string, subjects: Subject[], name: string = role): Draft<RoleBinding> => ({
    metadata: standardMetadata(name, "kube-system"),
    subjects,
    roleRef: { apiGroup, kind: "Role", name: role },
  });
  const components = ["kube-controller-manager", "kube-scheduler"];
  const reader = "extension-apiserver-authentication-reader";
  return [
    bind(reader, components.map(user), `system::${reader}`),
    ...components.map((name) => bind(`system::leader-locking-${name}`, [user(name), account(name)])),
    {
      ...bind("shared-resource-viewer", [group(AUTHENTICATED)]),
      metadata: standardMetadata("shared-resource-viewers", SHARED_NAMESPACE),
    },
    {
      ...bind(CONSOLE_PUBLIC.name, [group(AUTHENTICATED)]),
      metadata: standardMetadata(CONSOLE_PUBLIC.name, CONSOLE_PUBLIC.namespace),
    },
  ];
}
