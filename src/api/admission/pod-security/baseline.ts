// The baseline standard: nothing that is known to lead out of a container.
import type { Container } from "../../../model/generated/core-v1.ts";
import { allContainers } from "../../../model/pod.ts";
import {
  addedCapabilities,
  type Check,
  containersMust,
  containersWhere,
  distinct,
  isConfining,
  mustNotSet,
  named,
  offenders,
  plural,
  quote,
  unconfinedSeccomp,
  using,
  violation,
} from "./check.ts";

const CAPABILITIES =
  "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT".split(
    " ",
  );

/** Each safe sysctl, with the version of the standard that first allowed it. */
const SYSCTLS = new Map([
  ["kernel.shm_rmid_forced", 0],
  ["net.ipv4.ip_local_port_range", 0],
  ["net.ipv4.ip_unprivileged_port_start", 0],
  ["net.ipv4.ping_group_range", 0],
  ["net.ipv4.tcp_syncookies", 0],
  ["net.ipv4.ip_local_reserved_ports", 27],
  ["net.ipv4.tcp_fin_timeout", 29],
  ["net.ipv4.tcp_keepalive_intvl", 29],
  ["net.ipv4.tcp_keepalive_probes", 29],
  ["net.ipv4.tcp_keepalive_time", 29],
  ["net.ipv4.tcp_rmem", 32],
  ["net.ipv4.tcp_wmem", 32],
]);

const appArmor: Check = ({ annotations, spec }) => {
  const { who, values } = offenders(spec, ({ appArmorProfile: profile }) =>
    profile && !isConfining(profile.type) ? [profile.type] : [],
  );
  const annotated = Object.entries(annotations)
    .filter(
      ([key, value]) =>
        key.startsWith("container.apparmor.security.beta.kubernetes.io/") &&
        !/^(runtime\/default$|localhost\/|$)/.test(value),
    )
    .map(([key, value]) => `${key}=${JSON.stringify(value)}`)
    .toSorted();
  if (annotated.length > 0) who.push(plural("annotation", annotated));
  const all = [...values, ...annotated];
  const finding = mustNotSet({ who }, `AppArmor profile type to ${all.map((value) => `"${value}"`).join(", ")}`);
  return violation(plural("forbidden AppArmor profile", all), [finding]);
};

const capabilities: Check = ({ spec }) =>
  violation("non-default capabilities", [addedCapabilities(spec, CAPABILITIES)]);

const hostNamespaces: Check = ({ spec }) => {
  const shared = (["hostNetwork", "hostPID", "hostIPC"] as const).map((field) => spec[field] && `${field}=true`);
  return violation("host namespaces", shared, ", ");
};

const hostPaths: Check = ({ spec }) =>
  violation("hostPath volumes", [named("volume", spec.volumes?.filter(({ hostPath }) => hostPath) ?? [])]);

/** A check that no container has any of some values, such as host ports. */
function noneUsed(reason: string, noun: string, valuesOf: (container: Container) => string[]): Check {
  return ({ spec }) => {
    const who = using(
      "container",
      containersWhere(spec, (_context, container) => valuesOf(container).length > 0),
    );
    const values = distinct(allContainers(spec).flatMap(valuesOf));
    return violation(reason, [who && `${who} ${plural(noun, values)} ${values.join(", ")}`]);
  };
}

const hostPorts = noneUsed("hostPort", "hostPort", ({ ports = [] }) =>
  ports.flatMap(({ hostPort }) => (hostPort ? String(hostPort) : [])),
);

const anyProbeHosts = noneUsed("probe or lifecycle host", "probe or lifecycle host", (container) => {
  const { livenessProbe, readinessProbe, startupProbe, lifecycle } = container;
  return [livenessProbe, readinessProbe, startupProbe, lifecycle?.postStart, lifecycle?.preStop]
    .flatMap((handler) => [handler?.httpGet?.host, handler?.tcpSocket?.host])
    .flatMap((host) => (host ? JSON.stringify(host) : []));
});

const probeHosts: Check = (pod, minor) => (minor >= 34 ? anyProbeHosts(pod, minor) : undefined);

const privileged: Check = ({ spec }) =>
  violation("privileged", [
    containersMust(spec, (context) => context.privileged, "not set securityContext.privileged=true"),
  ]);

const procMount: Check = ({ spec }) => {
  const found = offenders(spec, (context) =>
    "procMount" in context && context.procMount && context.procMount !== "Default" ? [context.procMount] : [],
  );
  return violation("procMount", [mustNotSet(found, `securityContext.procMount to ${quote(found.values)}`)]);
};

const seLinux: Check = ({ spec }, minor) => {
  const allowed = [
    "container_t",
    "container_init_t",
    "container_kvm_t",
    ...(minor >= 31 ? ["container_engine_t"] : []),
  ];
  const { who, values } = offenders(spec, ({ seLinuxOptions: { type, user, role } = {} }) => [
    ...(type && !allowed.includes(type) ? [`type=${type}`] : []),
    ...(user ? ["user"] : []),
    ...(role ? ["role"] : []),
  ]);
  if (who.length === 0) return undefined;
  const types = values.filter((value) => value.startsWith("type=")).map((value) => value.slice("type=".length));
  return violation("seLinuxOptions", [
    `${who.join(" and ")} set forbidden securityContext.seLinuxOptions: ${[
      ...(types.length > 0 ? [`${plural("type", types)} ${quote(types)}`] : []),
      ...["user", "role"].filter((field) => values.includes(field)).map((field) => `${field} may not be set`),
    ].join("; ")}`,
  ]);
};

const seccomp: Check = ({ annotations, spec }, minor) => {
  if (minor >= 19) return violation("seccompProfile", [unconfinedSeccomp(spec)]);
  // Until then, profiles were chosen by annotations.
  const keys = [
    "seccomp.security.alpha.kubernetes.io/pod",
    ...allContainers(spec).map(({ name }) => `container.seccomp.security.alpha.kubernetes.io/${name}`),
  ];
  const found = Object.entries(annotations)
    .filter(([key, value]) => keys.includes(key) && !/^((runtime|docker)\/default$|localhost\/)/.test(value))
    .map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  return violation("seccompProfile", [
    found.length > 0 && `forbidden ${plural("annotation", found)} ${found.toSorted().join(", ")}`,
  ]);
};

const sysctls: Check = ({ spec }, minor) => {
  const names = (spec.securityContext?.sysctls ?? []).map(({ name }) => name);
  return violation(
    "forbidden sysctls",
    names.filter((name) => !SYSCTLS.has(name) || minor < (SYSCTLS.get(name) ?? 0)),
    ", ",
  );
};

const hostProcess: Check = ({ spec }) => {
  const found = offenders(spec, ({ windowsOptions }) => (windowsOptions?.hostProcess ? ["true"] : []));
  return violation("hostProcess", [mustNotSet(found, "securityContext.windowsOptions.hostProcess=true")]);
};

/** In the order in which their findings are listed. */
export const BASELINE = {
  appArmor,
  capabilities,
  hostNamespaces,
  hostPaths,
  hostPorts,
  probeHosts,
  privileged,
  procMount,
  seLinux,
  seccomp,
  sysctls,
  hostProcess,
};
