// What constraints object to in a pod. The fields and messages are OpenShift's, which people search for. Pure.
import { Field, type FieldError } from "../../../model/field.ts";
import type {
  Container,
  PodSecurityContext,
  PodSpec,
  SeccompProfile,
  SELinuxOptions,
  Volume,
} from "../../../model/generated/core-v1.ts";
import type { IdRange } from "../../../model/id-ranges.ts";
import { equal } from "../../../model/json.ts";
import { eachContainer } from "../../resources/core/pod/containers.ts";
import { VOLUME_TYPES } from "../../resources/core/pod/volumes.ts";
import { setFields } from "../../resources/rules.ts";
import { seccompProfileNamed } from "./assign.ts";
import type { Rules } from "./rules.ts";

const HOST_NAMESPACES = [
  ["hostNetwork", "allowHostNetwork", "Host network"],
  ["hostPID", "allowHostPID", "Host PID"],
  ["hostIPC", "allowHostIPC", "Host IPC"],
] as const;

const SAFE_SYSCTLS =
  /^(kernel\.shm_rmid_forced|net\.ipv4\.(ip_local_(port_range|reserved_ports)|ip_unprivileged_port_start|ping_group_range|tcp_(syncookies|fin_timeout|keepalive_(time|intvl|probes)|[rw]mem)))$/;

/** It takes the pod as it is, so a value that the constraints would assign is a fault while it is missing. */
export function faultsOf(spec: PodSpec, rules: Rules): FieldError[] {
  const { constraints } = rules;
  const at = new Field(".spec");
  for (const [name, allowance, what] of HOST_NAMESPACES)
    if (spec[name] && !constraints[allowance]) at.child(name).invalid(true, `${what} is not allowed to be used`);
  if (constraints.userNamespaceLevel === "RequirePodLevel" && spec.hostUsers !== false)
    at.child("hostUsers").invalid(spec.hostUsers, "Host Users must be set to false");
  checkPodContext(spec.securityContext ?? {}, at.child("securityContext"), rules);
  at.child("volumes").each(spec.volumes, (volume, item) => checkVolume(volume, item, rules));
  eachContainer(spec, new Field(), (container, { path }) =>
    checkContainer(container, spec.securityContext ?? {}, new Field(`.${path}`, at.errors), rules),
  );
  return at.errors;
}

function checkId(id: number | undefined, at: Field, ranges: readonly IdRange[] | undefined): void {
  if (!ranges || (id !== undefined && ranges.some(({ min, max }) => min <= id && id <= max))) return;
  const allowed = `must be in the ranges: ${ranges.map(({ min, max }) => `[${min}, ${max}]`).join(", ") || "none"}`;
  if (id === undefined) at.required(allowed);
  else at.invalid(id, allowed);
}

function checkPodContext(context: PodSecurityContext, at: Field, rules: Rules): void {
  checkId(context.fsGroup, at.child("fsGroup"), rules.fsGroups);
  for (const id of context.supplementalGroups ?? [undefined])
    checkId(id, at.child("supplementalGroups"), rules.supplementalGroups);
  checkSeLinux(context.seLinuxOptions, at.child("seLinuxOptions"), rules);
  checkSeccomp(context.seccompProfile, at.child("seccompProfile"), rules);

  const { allowedUnsafeSysctls, forbiddenSysctls } = rules.constraints;
  at.child("sysctls").each(context.sysctls, ({ name: written }, item) => {
    const name = written.replaceAll("/", ".");
    const isIn = (patterns: readonly string[] = []): boolean =>
      patterns.some((pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
    if (isIn(forbiddenSysctls)) item.forbidden(`sysctl "${name}" is not allowed`);
    else if (!SAFE_SYSCTLS.test(name) && !isIn(allowedUnsafeSysctls))
      item.forbidden(`unsafe sysctl "${name}" is not allowed`);
  });
}

function checkSeLinux(options: SELinuxOptions = {}, at: Field, { seLinux }: Rules): void {
  if (!seLinux) return;
  // The categories of a level come in any order.
  const parts = (value: string = ""): string[] => value.split(/[:,]/).toSorted();
  for (const name of ["level", "role", "type", "user"] as const) {
    if (!equal(parts(options[name]), parts(seLinux[name])))
      at.child(name).invalid(options[name] ?? "", `must be ${seLinux[name] ?? "unset"}`);
  }
}

function checkSeccomp(profile: SeccompProfile | undefined, at: Field, { constraints }: Rules): void {
  const { seccompProfiles: allowed = [] } = constraints;
  if (allowed.length === 0) return profile && at.forbidden("seccomp may not be set");
  if (!allowed.some((name) => name === "*" || equal(seccompProfileNamed(name), profile)))
    at.invalid(profile?.localhostProfile ?? profile?.type, `must be one of: ${allowed.join(", ")}`);
}

function checkVolume(volume: Volume, at: Field, { constraints }: Rules): void {
  const { volumes = ["*"], allowHostDirVolumePlugin, allowedFlexVolumes } = constraints;
  // Constraints spell a few types otherwise than pods do: `cephFS`, `storageOS`, `vsphere`.
  const lists = (type: string): boolean =>
    volumes.some((name) => name === "*" || name.toLowerCase() === type.toLowerCase().replace(/^(vsphere).*/, "$1"));
  // Every pod gets a projected token, which was once a Secret.
  const isToken = volume.name.startsWith("kube-api-access-") && lists("secret");
  for (const type of setFields(volume, VOLUME_TYPES)) {
    const isAllowed = type === "hostPath" ? allowHostDirVolumePlugin : lists(type) || (type === "projected" && isToken);
    if (!isAllowed) at.invalid(type, `${type} volumes are not allowed to be used`);
  }
  const driver = volume.flexVolume?.driver;
  if (driver && allowedFlexVolumes?.every((allowed) => allowed.driver !== driver))
    at.child("driver").invalid(driver, "Flexvolume driver is not allowed to be used");
}

function checkContainer(container: Container, pod: PodSecurityContext, at: Field, rules: Rules): void {
  const { constraints } = rules;
  const { securityContext: own = {}, ports = [] } = container;
  const [uid, isNonRoot] = [own.runAsUser ?? pod.runAsUser, own.runAsNonRoot ?? pod.runAsNonRoot];
  checkId(uid, at.child("runAsUser"), rules.uids);
  if (constraints.runAsUser?.type === "MustRunAsNonRoot") {
    if (uid === 0) at.child("runAsUser").invalid(uid, "running with the root UID is forbidden");
    else if (!(isNonRoot ?? uid)) at.child("runAsNonRoot").invalid(isNonRoot, "must be true");
  }
  if (own.seLinuxOptions) checkSeLinux(own.seLinuxOptions, at.child("seLinuxOptions"), rules);
  if (own.seccompProfile) checkSeccomp(own.seccompProfile, at.child("seccompProfile"), rules);
  if (own.privileged && !constraints.allowPrivilegedContainer)
    at.child("privileged").invalid(true, "Privileged containers are not allowed");
  if (constraints.allowPrivilegeEscalation === false && own.allowPrivilegeEscalation !== false) {
    const problem = "Allowing privilege escalation for containers is not allowed";
    at.child("allowPrivilegeEscalation").invalid(own.allowPrivilegeEscalation, problem);
  }
  if (constraints.readOnlyRootFilesystem && !own.readOnlyRootFilesystem)
    at.child("readOnlyRootFilesystem").invalid(own.readOnlyRootFilesystem, "must be true");
  for (const { hostPort } of constraints.allowHostPorts ? [] : ports)
    if (hostPort) at.child("hostPort").invalid(hostPort, "Host ports are not allowed to be used");
  checkCapabilities(container, at.child("capabilities"), rules);
}

function checkCapabilities({ securityContext }: Container, at: Field, { constraints }: Rules): void {
  const { allowedCapabilities = [], defaultAddCapabilities = [], requiredDropCapabilities = [] } = constraints;
  if (allowedCapabilities.includes("*")) return;
  const { add = [], drop = [] } = securityContext?.capabilities ?? {};
  for (const name of add) {
    if (!allowedCapabilities.includes(name) && !defaultAddCapabilities.includes(name))
      at.child("add").invalid(name, "capability may not be added");
  }
  for (const name of requiredDropCapabilities)
    if (!drop.includes(name)) at.child("drop").invalid(drop, `${name} is required to be dropped but was not found`);
}
