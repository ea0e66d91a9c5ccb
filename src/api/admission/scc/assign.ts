// What constraints set in a pod that leaves it open. Pure, but for the spec that it is given.
import type { Container, PodSecurityContext, PodSpec, SeccompProfile } from "../../../model/generated/core-v1.ts";
import type { Rules } from "./rules.ts";

export function assignToPod(spec: PodSpec, { constraints, fsGroups, supplementalGroups, seLinux }: Rules): void {
  const context = (spec.securityContext ??= {});
  if (fsGroups?.[0]) context.fsGroup ??= fsGroups[0].min;
  if (supplementalGroups?.[0]) context.supplementalGroups ??= [supplementalGroups[0].min];
  if (seLinux) context.seLinuxOptions ??= { ...seLinux };
  const profile = constraints.seccompProfiles?.find((name) => name !== "*");
  if (profile) context.seccompProfile ??= seccompProfileNamed(profile);
}

export function assignToContainer(container: Container, pod: PodSecurityContext = {}, rules: Rules): void {
  const { constraints, uids } = rules;
  const own = { ...container.securityContext };
  if (uids?.[0] && pod.runAsUser === undefined) own.runAsUser ??= uids[0].min;
  const uid = own.runAsUser ?? pod.runAsUser;
  const isNonRoot = uid === undefined ? constraints.runAsUser?.type === "MustRunAsNonRoot" : uid > 0;
  if (isNonRoot && pod.runAsNonRoot === undefined) own.runAsNonRoot ??= true;

  const { defaultAddCapabilities = [], requiredDropCapabilities = [] } = constraints;
  const { add = [], drop = [] } = own.capabilities ?? {};
  const toAdd = defaultAddCapabilities.filter((name) => !add.includes(name) && !drop.includes(name));
  const toDrop = requiredDropCapabilities.filter((name) => !drop.includes(name));
  if (toAdd.length > 0) own.capabilities = { ...own.capabilities, add: [...add, ...toAdd].toSorted() };
  if (toDrop.length > 0) own.capabilities = { ...own.capabilities, drop: [...drop, ...toDrop].toSorted() };

  if (constraints.readOnlyRootFilesystem) own.readOnlyRootFilesystem ??= true;
  // Validation refuses either of these beside `allowPrivilegeEscalation: false`.
  const mustEscalate = own.privileged || own.capabilities?.add?.includes("CAP_SYS_ADMIN");
  if (constraints.defaultAllowPrivilegeEscalation !== undefined && !mustEscalate)
    own.allowPrivilegeEscalation ??= constraints.defaultAllowPrivilegeEscalation;
  if (constraints.allowPrivilegeEscalation === false) own.allowPrivilegeEscalation ??= false;
  if (Object.keys(own).length > 0) container.securityContext = own;
}

/** Constraints name profiles as Kubernetes' annotations once did. */
export function seccompProfileNamed(name: string): SeccompProfile {
  if (name.startsWith("localhost/")) return { type: "Localhost", localhostProfile: name.slice("localhost/".length) };
  return { type: name === "unconfined" ? "Unconfined" : "RuntimeDefault" };
}
