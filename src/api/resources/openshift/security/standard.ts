// The constraints of OpenShift 4.20, each as its differences from another, and the one that builds run under.
import { BUILD_CAPABILITIES } from "../../../../model/builds.ts";
import type { SecurityContextConstraints } from "../../../../model/generated/openshift-security-v1.ts";
import type { Draft } from "../../../../model/object.ts";
import { BUILD_CONSTRAINTS } from "../../../../model/projects.ts";

type Rules = Omit<Draft<SecurityContextConstraints>, "metadata">;

const ANY = { type: "RunAsAny" };
const FROM_PROJECT = { type: "MustRunAs" };
const VOLUMES = ["configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "persistentVolumeClaim", "projected"];
const volumes = (...more: string[]): string[] => [...VOLUMES, "secret", ...more].toSorted();

const restricted: Rules = {
  allowHostDirVolumePlugin: false,
  allowHostIPC: false,
  allowHostNetwork: false,
  allowHostPID: false,
  allowHostPorts: false,
  allowPrivilegedContainer: false,
  allowPrivilegeEscalation: true,
  readOnlyRootFilesystem: false,
  requiredDropCapabilities: ["KILL", "MKNOD", "SETUID", "SETGID"],
  runAsUser: { type: "MustRunAsRange" },
  seLinuxContext: FROM_PROJECT,
  fsGroup: FROM_PROJECT,
  supplementalGroups: ANY,
  volumes: volumes(),
};

/** What each `-v2` adds, to meet the restricted Pod Security Standard. */
const hardened: Partial<Rules> = {
  allowPrivilegeEscalation: false,
  allowedCapabilities: ["NET_BIND_SERVICE"],
  requiredDropCapabilities: ["ALL"],
  seccompProfiles: ["runtime/default"],
};

const anyUid: Rules = { ...restricted, runAsUser: ANY, fsGroup: ANY, requiredDropCapabilities: ["MKNOD"] };
const nonRoot: Rules = { ...restricted, runAsUser: { type: "MustRunAsNonRoot" }, fsGroup: ANY };
const hostMount: Rules = { ...anyUid, allowHostDirVolumePlugin: true, volumes: volumes("hostPath", "nfs") };
const network = { allowHostNetwork: true, allowHostPorts: true };
const hostNetwork: Rules = { ...restricted, ...network, supplementalGroups: FROM_PROJECT };
const wholeHost = { ...network, allowHostDirVolumePlugin: true, allowHostIPC: true, allowHostPID: true };

/** For a pod with its own user namespace, which has the ids up to 65534. */
const userNamespaced = (min: number): Partial<Rules> => ({
  userNamespaceLevel: "RequirePodLevel",
  runAsUser: { type: "MustRunAsRange", uidRangeMin: min, uidRangeMax: 65534 },
  fsGroup: { type: "MustRunAs", ranges: [{ min, max: 65534 }] },
  supplementalGroups: { type: "MustRunAs", ranges: [{ min, max: 65534 }] },
});

function constraints(name: string, description: string, rules: Rules): Draft<SecurityContextConstraints> {
  return { metadata: { name, annotations: { "kubernetes.io/description": description } }, ...rules };
}

export const STANDARD_CONSTRAINTS: readonly Draft<SecurityContextConstraints>[] = [
  constraints("anyuid", "Any user and group, root too, and nothing of the host.", {
    ...anyUid,
    priority: 10,
    groups: ["system:cluster-admins"],
  }),
  constraints("hostaccess", "The host's namespaces and files, as one of the project's users.", {
    ...restricted,
    ...wholeHost,
    volumes: volumes("hostPath"),
  }),
  constraints("hostmount-anyuid", "The host's files, as any user.", hostMount),
  constraints("hostmount-anyuid-v2", "The host's files, as any user and with any SELinux context.", {
    ...hostMount,
    seLinuxContext: ANY,
  }),
  constraints("hostnetwork", "The host's network and ports, as one of the project's users.", hostNetwork),
  constraints("hostnetwork-v2", "Like hostnetwork, with no capabilities and under seccomp.", {
    ...hostNetwork,
    ...hardened,
  }),
  constraints("nested-container", "A container engine inside a pod's own user namespace.", {
    ...restricted,
    ...userNamespaced(0),
    allowedCapabilities: ["SETUID", "SETGID"],
    requiredDropCapabilities: undefined,
    seLinuxContext: { type: "MustRunAs", seLinuxOptions: { type: "container_engine_t" } },
    seccompProfiles: ["*"],
  }),
  constraints("nonroot", "Any user but root.", nonRoot),
  constraints("nonroot-v2", "Like nonroot, with no capabilities and under seccomp.", { ...nonRoot, ...hardened }),
  constraints("privileged", "Everything. Whoever may use it is root on every node.", {
    ...anyUid,
    ...wholeHost,
    allowPrivilegedContainer: true,
    allowedCapabilities: ["*"],
    allowedUnsafeSysctls: ["*"],
    requiredDropCapabilities: undefined,
    seLinuxContext: ANY,
    seccompProfiles: ["*"],
    volumes: ["*"],
    users: ["system:admin"],
    groups: ["system:cluster-admins", "system:nodes", "system:masters"],
  }),
  constraints("restricted", "One of the project's users, and nothing of the host.", restricted),
  constraints("restricted-v2", "Like restricted, with no capabilities and under seccomp. Everybody may use it.", {
    ...restricted,
    ...hardened,
  }),
  constraints("restricted-v3", "Like restricted-v2, inside the pod's own user namespace.", {
    ...restricted,
    ...hardened,
    ...userNamespaced(1000),
  }),
  // It assigns nothing, so that a build pod runs as its controller wrote it.
  constraints(BUILD_CONSTRAINTS, "Build pods: root in their own user namespace, and nothing of the host.", {
    ...anyUid,
    userNamespaceLevel: "RequirePodLevel",
    allowedCapabilities: BUILD_CAPABILITIES,
    requiredDropCapabilities: undefined,
    seLinuxContext: ANY,
    seccompProfiles: ["runtime/default"],
  }),
];
