import type { Field } from "../../../../model/field.ts";
import type { PodSecurityContext, PodSpec, SecurityContext } from "../../../../model/generated/core-v1.ts";
import { dnsSubdomain } from "../../../../model/names.ts";
import {
  between,
  INT32_MAX,
  must,
  optional,
  relativePath,
  required,
  requiredChoice,
  setFields,
  trimmed,
  uniqueness,
} from "../../rules.ts";

export const identifier = between(0, INT32_MAX);

const sysctlName = must<string>(
  (name) => name.length <= 253 && name.split(/[./]/).every((part) => /^[a-z0-9]([-_a-z0-9]*[a-z0-9])?$/.test(part)),
  "must be at most 253 characters of lower case words joined by '.' or '/'",
);

const WINDOWS_RULES = [
  ["gmsaCredentialSpecName", dnsSubdomain],
  [
    "gmsaCredentialSpec",
    must<string>((text) => text !== "" && text.length <= 65_536, "must have 1 to 65536 characters"),
  ],
  [
    "runAsUserName",
    must<string>(
      (name) => /^([^\\/:*?"<>|\p{Cc}]{1,255}\\)?(?![. ]+$)[^"/\\:;|=,+*?<>@[\]\p{Cc}]{1,104}$/u.test(name),
      "must be a Windows user's name, which may follow a domain and a backslash",
    ),
  ],
] as const;

/** A pod's containers are all Windows host processes, on the host's network, or none is. */
function validateHostProcesses(spec: PodSpec, at: Field): void {
  const ofPod = spec.securityContext?.windowsOptions?.hostProcess;
  const choices = (["initContainers", "containers", "ephemeralContainers"] as const).flatMap((list) =>
    (spec[list] ?? []).map(({ securityContext }, index) => {
      const own = securityContext?.windowsOptions?.hostProcess;
      if (own !== undefined && ofPod !== undefined && own !== ofPod)
        at.child(list)
          .index(index)
          .child("securityContext", "windowsOptions", "hostProcess")
          .invalid(own, "must be the same as the pod's");
      return own ?? ofPod;
    }),
  );
  if (!choices.includes(true)) return;
  if (!choices.every(Boolean)) at.invalid("", "if one container is a hostProcess container, all must be");
  if (!spec.hostNetwork) at.child("hostNetwork").invalid(false, "must be true for hostProcess containers");
}

function validateProfiles(context: SecurityContext | PodSecurityContext, at: Field): void {
  for (const name of ["seccompProfile", "appArmorProfile"] as const) {
    const profile = context[name];
    if (!profile) continue;
    const { type, localhostProfile } = profile;
    const file = at.child(name, "localhostProfile");
    requiredChoice(at.child(name, "type"), type, ["Localhost", "RuntimeDefault", "Unconfined"]);
    if (type !== "Localhost") {
      if (localhostProfile !== undefined) file.invalid(localhostProfile, "can only be set when the type is Localhost");
    } else if (localhostProfile === undefined) file.required("must be set when the type is Localhost");
    else if (name === "seccompProfile") file.check(localhostProfile, relativePath);
    else required(file, localhostProfile, trimmed);
  }
}

function validateShared(context: SecurityContext | PodSecurityContext, at: Field): void {
  for (const name of ["runAsUser", "runAsGroup"] as const) optional(at.child(name), context[name], identifier);
  validateProfiles(context, at);
  for (const [name, rule] of WINDOWS_RULES)
    optional(at.child("windowsOptions", name), context.windowsOptions?.[name], rule);
}

export function validateContainerSecurity(context: SecurityContext | undefined, at: Field, pod: PodSpec): void {
  if (!context) return;
  validateShared(context, at);
  at.child("procMount").oneOf(context.procMount, ["Default", "Unmasked"]);
  if (context.procMount === "Unmasked" && pod.hostUsers !== false)
    at.child("procMount").invalid(context.procMount, "`hostUsers` must be false to use `Unmasked`");
  if (context.allowPrivilegeEscalation !== false) return;
  if (context.privileged)
    at.invalid(context, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true");
  if (context.capabilities?.add?.includes("CAP_SYS_ADMIN"))
    at.invalid(context, "cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN");
}

function validateSysctls(spec: PodSpec, at: Field): void {
  const unique = uniqueness();
  at.each(spec.securityContext?.sysctls, ({ name }, item) => {
    const field = item.child("name");
    required(field, name, sysctlName);
    unique(field, name);
    if (spec.hostNetwork && /^net[./]/.test(name))
      field.invalid(name, "may not be specified when 'hostNetwork' is true");
    if (spec.hostIPC && /^(kernel[./](shm|msg|sem$)|fs[./]mqueue[./])/.test(name))
      field.invalid(name, "may not be specified when 'hostIPC' is true");
  });
}

export function validatePodSecurity(spec: PodSpec, at: Field): void {
  const { securityContext: context = {} } = spec;
  const field = at.child("securityContext");
  validateShared(context, field);
  optional(field.child("fsGroup"), context.fsGroup, identifier);
  field.child("supplementalGroups").each(context.supplementalGroups, (group, item) => item.check(group, identifier));
  field.child("fsGroupChangePolicy").oneOf(context.fsGroupChangePolicy, ["Always", "OnRootMismatch"]);
  field.child("supplementalGroupsPolicy").oneOf(context.supplementalGroupsPolicy, ["Merge", "Strict"]);
  field.child("seLinuxChangePolicy").oneOf(context.seLinuxChangePolicy, ["Recursive"]);
  validateSysctls(spec, field.child("sysctls"));
  validateHostProcesses(spec, at);
  if (spec.shareProcessNamespace && spec.hostPID)
    field.child("shareProcessNamespace").invalid(true, "ShareProcessNamespace and HostPID cannot both be enabled");
  if (spec.hostUsers !== false) return;
  for (const name of setFields(spec, ["hostNetwork", "hostPID", "hostIPC"]))
    at.child(name === "hostNetwork" ? name : name.replace("host", "Host")).forbidden("when `hostUsers` is false");
}

const LINUX_ONLY = ["appArmorProfile", "seLinuxOptions", "seccompProfile", "runAsUser", "runAsGroup"];
const FOREIGN_OPTIONS: Readonly<Record<string, readonly string[]>> = {
  linux: ["windowsOptions"],
  windows: [
    ...LINUX_ONLY,
    "fsGroup",
    "fsGroupChangePolicy",
    "sysctls",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "seLinuxChangePolicy",
    "capabilities",
    "readOnlyRootFilesystem",
    "privileged",
    "allowPrivilegeEscalation",
    "procMount",
  ],
};

/** Refuses the options of another operating system than the one that the pod names. */
export function validateForSystem({ os }: PodSpec, context: object | undefined, at: Field): void {
  if (os?.name !== "linux" && os?.name !== "windows") return;
  for (const name of Object.keys(context ?? {})) {
    if (FOREIGN_OPTIONS[os.name]?.includes(name)) at.child(name).forbidden(`cannot be set for a ${os.name} pod`);
  }
}
