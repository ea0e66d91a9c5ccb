// A container as the OCI runtime specification describes one. Pure: whatever depends on the machine is passed in.
import { posix } from "node:path";
import { CPU_PERIOD_MICROS, cpuQuotaMicros, cpuWeight, type Limits } from "../../linux/cgroups.ts";
import type { ContainerMount } from "../volumes/volumes.ts";
import type { Identity, RunSpec, Sandbox } from "./runtime.ts";

/** Where a run is to be made, and with what rights. */
export interface Setting {
  readonly sandbox: Sandbox;
  /** Absolute, or relative to the bundle. */
  readonly rootfs: string;
  readonly user: Identity;
  readonly capabilities: readonly string[];
  readonly seccomp?: object;
  readonly devices: readonly object[];
  readonly cgroupsPath: string;
  readonly cgroupV2: boolean;
  readonly limitsSwap: boolean;
  /** True unless given. */
  readonly limitsCpu?: boolean;
  /** By type, the namespaces to join. A type that is listed without a path is made anew, and the rest are the node's. */
  readonly namespaces: Readonly<Record<string, string | undefined>>;
  /** The runtime's own bind mounts. A volume at the same place replaces one. */
  readonly files: readonly { readonly source: string; readonly destination: string; readonly readOnly?: boolean }[];
}

interface OciMount {
  readonly destination: string;
  readonly type: string;
  readonly source: string;
  readonly options: readonly string[];
}

const MASKED_PATHS = `/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug
  /proc/scsi /proc/timer_list /proc/timer_stats /sys/devices/virtual/powercap /sys/firmware`;
const READ_ONLY_PATHS = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";
/** Each runtime adds the usual devices by itself, but only runc counts this one among them. */
const TUN_RULE = { allow: true, type: "c", major: 10, minor: 200, access: "rwm" };
const PROPAGATION = { None: "rprivate", HostToContainer: "rslave", Bidirectional: "rshared" } as const;

export function ociSpec(spec: RunSpec, setting: Setting): object {
  const { privileged, readOnlyRootFilesystem, procMount } = spec.container.securityContext ?? {};
  const masked = !privileged && procMount !== "Unmasked";
  const ownCgroups = setting.cgroupV2 && !privileged ? { cgroup: undefined } : {};
  const propagations = spec.mounts.map(({ propagation }) => PROPAGATION[propagation]);
  const deviceRules = [{ allow: !!privileged, access: "rwm" }, ...(privileged ? [] : [TUN_RULE])];
  const { ids } = setting.sandbox;
  const mappings = ids && [{ containerID: 0, hostID: ids.first, size: ids.count }];
  return {
    ociVersion: "1.0.2",
    root: { path: setting.rootfs, readonly: readOnlyRootFilesystem },
    hostname: setting.sandbox.hostNetwork ? undefined : setting.sandbox.hostname,
    process: processOf(spec, setting),
    mounts: mountsOf(spec, setting),
    linux: {
      namespaces: Object.entries({ mount: undefined, ...ownCgroups, ...setting.namespaces }).map(([type, path]) => ({
        type,
        path,
      })),
      uidMappings: mappings,
      gidMappings: mappings,
      cgroupsPath: setting.cgroupsPath,
      resources: { devices: deviceRules, ...resourcesOf(spec.limits, setting) },
      devices: setting.devices,
      sysctl: sysctlsOf(spec, setting.sandbox),
      seccomp: setting.seccomp,
      rootfsPropagation: (["rshared", "rslave"] as const).find((mode) => propagations.includes(mode)),
      maskedPaths: masked ? MASKED_PATHS.split(/\s+/) : undefined,
      readonlyPaths: masked ? READ_ONLY_PATHS.split(" ") : undefined,
    },
  };
}

function processOf({ container, process, oomScoreAdjustment }: RunSpec, { user, capabilities }: Setting): object {
  return {
    terminal: !!container.tty,
    user: { uid: user.uid, gid: user.gid, additionalGids: user.groups },
    args: process.args,
    env: process.env,
    cwd: posix.resolve("/", process.cwd),
    capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
    noNewPrivileges: container.securityContext?.allowPrivilegeEscalation === false,
    oomScoreAdj: oomScoreAdjustment,
  };
}

function mountsOf({ container, mounts }: RunSpec, { files, sandbox }: Setting): OciMount[] {
  const hardened = ["nosuid", "noexec", "nodev"];
  const system = [...hardened, container.securityContext?.privileged ? "rw" : "ro"];
  const kernel = (destination: string, type: string, options: string[]): OciMount => ({
    destination,
    type,
    source: type,
    options,
  });
  const own = [
    kernel("/proc", "proc", hardened),
    kernel("/dev", "tmpfs", ["nosuid", "strictatime", "mode=755", "size=65536k"]),
    kernel("/dev/pts", "devpts", ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"]),
    kernel("/dev/mqueue", "mqueue", hardened),
    kernel("/sys", "sysfs", system),
    kernel("/sys/fs/cgroup", "cgroup", [...system, "relatime"]),
    ...files.map((file) => bind(file, sandbox)),
  ];
  const volumes = mounts.map((mount) => bind(mount, sandbox));
  const isReplaced = ({ destination }: OciMount): boolean =>
    volumes.some(
      (volume) =>
        volume.destination === destination || (volume.destination === "/dev" && destination.startsWith("/dev/")),
    );
  const depthOf = ({ destination }: OciMount): number => destination.split("/").length;
  return [...own.filter((mount) => !isReplaced(mount)), ...volumes].toSorted((a, b) => depthOf(a) - depthOf(b));
}

function bind(
  mount: Pick<ContainerMount, "source" | "destination"> & Partial<ContainerMount>,
  { ids }: Sandbox,
): OciMount {
  const access = mount.recursiveReadOnly ? ["ro", "rro"] : [mount.readOnly ? "ro" : "rw"];
  return {
    destination: posix.resolve("/", mount.destination),
    type: "bind",
    source: mount.source,
    // In a user namespace the source is read-only already if it should be, and runc may not change its flags.
    options: ["rbind", PROPAGATION[mount.propagation ?? "None"], ...(ids ? [] : access)],
  };
}

function resourcesOf(
  { cpuShares, cpuMillis, memoryBytes, pids }: Limits,
  { limitsSwap, limitsCpu = true, cgroupV2 }: Setting,
): object {
  const weight = limitsCpu ? `${cpuWeight(cpuShares ?? 2)}` : undefined;
  return {
    cpu: limitsCpu
      ? { shares: cpuShares, period: CPU_PERIOD_MICROS, quota: cpuMillis && cpuQuotaMicros(cpuMillis) }
      : undefined,
    memory: { limit: memoryBytes, swap: limitsSwap ? memoryBytes : undefined },
    pids: pids && { limit: pids },
    // As upstream, a container that runs out of memory dies whole. runc's own weight for the shares depends on its version.
    unified: cgroupV2 ? { "memory.oom.group": "1", "cpu.weight": weight } : undefined,
  };
}

function sysctlsOf({ podSecurity }: RunSpec, { hostNetwork, ids }: Sandbox): Record<string, string> {
  // As on OpenShift, every user may ping.
  const defaults = hostNetwork
    ? []
    : [{ name: "net.ipv4.ping_group_range", value: `0 ${(ids?.count ?? 2 ** 31) - 1}` }];
  const all = [...defaults, ...(podSecurity?.sysctls ?? [])];
  return Object.fromEntries(all.map(({ name, value }) => [dottedSysctl(name), value]));
}

/** A sysctl may be written with slashes, and then dots stand where slashes otherwise would. */
export function dottedSysctl(name: string): string {
  return /^[^.]*\//.test(name) ? name.replace(/[./]/g, (separator) => (separator === "." ? "/" : ".")) : name;
}
