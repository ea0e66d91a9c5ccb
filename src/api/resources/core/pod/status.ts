import type { Field } from "../../../../model/field.ts";
import type { ContainerStatus, Pod, PodStatus } from "../../../../model/generated/core-v1.ts";
import { dnsSubdomain, qualifiedKey } from "../../../../model/names.ts";
import { isSidecar } from "../../../../model/pod.ts";
import type { PartSubresource } from "../../../kind.ts";
import { ipAddress, ipFamilyOf, optional, uniqueness } from "../../rules.ts";
import { identifier } from "./security.ts";

const STATUS_LISTS = ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"] as const;

function validateAddresses(status: PodStatus, at: Field): void {
  for (const list of ["podIPs", "hostIPs"] as const) {
    const addresses = status[list]?.map(({ ip }) => ip) ?? [];
    at.child(list).each(addresses, (address, item) => item.check(address, ipAddress));
    if (new Set(addresses.map(ipFamilyOf)).size < addresses.length)
      at.child(list).invalid(addresses, "may specify no more than one IP for each IP family");
  }
  const first = status.hostIPs?.[0]?.ip;
  if (first !== undefined && first !== status.hostIP)
    at.child("hostIPs").index(0).child("ip").invalid(first, "must be equal to `hostIP`");
}

function mayRestart({ spec }: Pod, list: (typeof STATUS_LISTS)[number], { name, state }: ContainerStatus): boolean {
  if (list === "ephemeralContainerStatuses") return false;
  if (spec.initContainers?.some((container) => container.name === name && isSidecar(container))) return true;
  return spec.restartPolicy === "Always" || (spec.restartPolicy === "OnFailure" && state?.terminated?.exitCode !== 0);
}

function validateClaims({ spec, status }: Pod, at: Field): void {
  const unique = uniqueness();
  at.each(status?.resourceClaimStatuses, ({ name, resourceClaimName }, item) => {
    if (!spec.resourceClaims?.some((claim) => claim.name === name))
      item.child("name").invalid(name, "must match the name of an entry in `spec.resourceClaims`");
    unique(item.child("name"), name);
    optional(item.child("name"), resourceClaimName, dnsSubdomain);
  });
}

function validateUser({ user }: ContainerStatus, at: Field): void {
  if (!user?.linux) return;
  for (const name of ["uid", "gid"] as const) at.child(name).check(user.linux[name], identifier);
  at.child("supplementalGroups").each(user.linux.supplementalGroups, (group, item) => item.check(group, identifier));
}

function validateStatus(pod: Pod, root: Field, old: Pod): void {
  const { status = {} } = pod;
  const at = root.child("status");
  validateClaims(pod, at.child("resourceClaimStatuses"));
  validateAddresses(status, at);
  at.child("qosClass").immutable(status.qosClass, old.status?.qosClass);
  at.child("observedGeneration").nonNegative(status.observedGeneration);
  optional(at.child("nominatedNodeName"), status.nominatedNodeName, dnsSubdomain);
  at.child("conditions").each(status.conditions, ({ type, observedGeneration }, condition) => {
    condition.child("Type").check(type, qualifiedKey); // Upstream's spelling.
    condition.child("observedGeneration").nonNegative(observedGeneration);
  });
  for (const list of STATUS_LISTS) {
    at.child(list).each(status[list], (container, item) => {
      const { name, state } = container;
      validateUser(container, item.child("user", "linux"));
      const had = old.status?.[list]?.find((known) => known.name === name);
      if (had?.state?.terminated && !state?.terminated && !mayRestart(old, list, had))
        item.child("state").forbidden("may not be transitioned to non-terminated state");
    });
  }
}

export const podStatus: PartSubresource<Pod> = {
  type: "part",
  merge(sent, old) {
    const status = { ...sent.status, qosClass: sent.status?.qosClass ?? old.status?.qosClass };
    status.observedGeneration ??= old.status?.observedGeneration;
    // Their feature gates are off by default upstream.
    delete status.extendedResourceClaimStatus;
    for (const container of STATUS_LISTS.flatMap((list) => status[list] ?? []))
      delete container.allocatedResourcesStatus;
    // A node writes this, and may not change who owns a pod.
    const { ownerReferences, deletionTimestamp } = old.metadata;
    return { ...old, metadata: { ...sent.metadata, ownerReferences, deletionTimestamp }, status };
  },
  validate: validateStatus,
};
