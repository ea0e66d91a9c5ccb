// What makes a namespace an OpenShift project.
import type { Namespace, ServiceAccount } from "./generated/core-v1.ts";
import { RoleBinding, type Subject } from "./generated/rbac-v1.ts";
import type { Draft } from "./object.ts";

/** The user ids that a project's pods may have, as `first/count`. */
export const UID_RANGE = "openshift.io/sa.scc.uid-range";
/** Their supplemental groups and `fsGroup`, in the same form. */
export const GROUP_RANGE = "openshift.io/sa.scc.supplemental-groups";
export const SELINUX_LEVEL = "openshift.io/sa.scc.mcs";
export const DISPLAY_NAME = "openshift.io/display-name";
export const DESCRIPTION = "openshift.io/description";
export const REQUESTER = "openshift.io/requester";

/** On a namespace, `true` frees its pods from security context constraints. */
export const UNCONSTRAINED = "security.openshift.io/disable-securitycontextconstraints";
/** On a pod: the constraints that admitted it. */
export const ADMITTED_BY = "openshift.io/scc";
/** On a pod: the only constraints that may admit it. */
export const REQUIRED_CONSTRAINTS = "openshift.io/required-scc";
/** The constraints that the build controller's pods run under. */
export const BUILD_CONSTRAINTS = "underway-build";

/** Its templates and image streams are everybody's. */
export const SHARED_NAMESPACE = "openshift";

/** Whether security context constraints leave a namespace's pods alone, even though it is a project. */
export function isExempt({ metadata: { name, labels = {} } }: Namespace): boolean {
  return (
    ["default", "kube-system", "kube-public"].includes(name) ||
    ["0", "1"].includes(labels["openshift.io/run-level"] ?? "") ||
    labels[UNCONSTRAINED] === "true"
  );
}

/**
 * A project gets OpenShift's service accounts, role bindings, pull secrets and constraints. Every namespace is one, except
 * under the upstream profile, where only those made through the project API are.
 */
export function isProject({ metadata }: Namespace): boolean {
  return metadata.annotations?.[UID_RANGE] !== undefined;
}

/** What every project is given, and has again if it is deleted. */
export function projectDefaults(namespace: string): {
  accounts: Draft<ServiceAccount>[];
  bindings: Draft<RoleBinding>[];
} {
  const apiGroup = RoleBinding.group;
  const account = (name: string): Subject => ({ kind: "ServiceAccount", name, namespace });
  const bind = (role: string, subject: Subject, description: string): Draft<RoleBinding> => ({
    metadata: { namespace, name: `${role}s`, annotations: { [DESCRIPTION]: description } },
    roleRef: { apiGroup, kind: "ClusterRole", name: role },
    subjects: [subject],
  });
  const everyAccount = { kind: "Group", apiGroup, name: `system:serviceaccounts:${namespace}` };
  return {
    accounts: ["builder", "deployer"].map((name) => ({ metadata: { namespace, name } })),
    bindings: [
      bind("system:image-puller", everyAccount, "Lets the project's pods pull its images."),
      bind("system:image-builder", account("builder"), "Lets the project's builds push its images."),
      bind("system:deployer", account("deployer"), "Lets the project's DeploymentConfigs roll out."),
    ],
  };
}
