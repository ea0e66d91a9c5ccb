import type { Field } from "../../../../model/field.ts";
import type { ContainerStatus, Pod, PodStatus } from "../../../../model/generated/core-v1.ts";
import { dnsSubdomain, qualifiedKey } from "../../../../model/names.ts";
import { isSidecar } from "../../../../model/pod.ts";
import { statusSubresource, type PartSubresource } from "../../../kind.ts";
import { ipAddress, ipFamilyOf, optional } from "../../rules.ts";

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

function validateStatus({ status = {} }: Pod, root: Field, old: Pod): void {
  const at = root.child("status");
  validateAddresses(status, at);
  at.child("qosClass").immutable(status.qosClass, old.status?.qosClass);
  at.child("observedGeneration").nonNegative(status.observedGeneration);
  optional(at.child("nominatedNodeName"), status.nominatedNodeName, dnsSubdomain);
  at.child("conditions").each(status.conditions, ({ type, observedGeneration }, condition) => {
    condition.child("type").check(type, qualifiedKey);
    condition.child("observedGeneration").nonNegative(observedGeneration);
  });
  for (const list of STATUS_LISTS) {
    at.child(list).each(status[list], ({ name, state }, item) => {
      const had = old.status?.[list]?.find((container) => container.name === name);
      if (had?.state?.terminated && !state?.terminated && !mayRestart(old, list, had))
        item.child("state").forbidden("may not be transitioned to non-terminated state");
    });
  }
}

export const podStatus: PartSubresource<Pod> = {
  type: "part",
  merge(sent, old, call) {
    const status = { ...sent.status, qosClass: sent.status?.qosClass ?? old.status?.qosClass };
    status.observedGeneration ??= old.status?.observedGeneration;
    delete status.extendedResourceClaimStatus;
    return statusSubresource<Pod>().merge({ ...sent, status }, old, call);
  },
  validate: validateStatus,
};
