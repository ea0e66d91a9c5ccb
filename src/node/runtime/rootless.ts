// How a container differs when the agent is root only in a user namespace.
import { lockedFlagsOf, MountFlag } from "../../linux/mount.ts";
import { highestId, isRootless } from "../../linux/rootless.ts";
import { ConfigError, type Identity, type Sandbox } from "./runtime.ts";

/** The parts of an OCI spec that change. */
interface Spec {
  readonly mounts: readonly { readonly type: string; readonly source: string; readonly options: readonly string[] }[];
  readonly linux: {
    readonly namespaces: readonly { readonly type: string }[];
    /** Empty if the cluster has no cgroups. */
    readonly cgroupsPath: string;
    readonly resources?: object;
    readonly sysctl?: Readonly<Record<string, string>>;
  };
}

const PING_GROUPS = "net.ipv4.ping_group_range";
const LOCKED_OPTIONS = { nosuid: MountFlag.noSuid, nodev: MountFlag.noDev, noexec: MountFlag.noExec };

/**
 * There are no ids to spare for a pod's own user namespace, so it has the cluster's: it confines the pod's capabilities,
 * and changes no file's owner. The kernel wants the user's own id and the subordinate ones on separate lines.
 */
export const SAME_IDS = [
  { first: 0, count: 1 },
  { first: 1, count: highestId },
];

/** The text of a container's `config.json`. */
export function configOf(spec: object): string {
  return JSON.stringify(isRootless ? withoutRoot(spec as Spec) : spec);
}

function withoutRoot({ mounts, linux, ...rest }: Spec): object {
  const hasOwnUsers = linux.namespaces.some(({ type }) => type === "user");
  const mappings = hasOwnUsers
    ? SAME_IDS.map(({ first, count }) => ({ containerID: first, hostID: first, size: count }))
    : undefined;
  const pingGroups = linux.sysctl?.[PING_GROUPS]?.replace(/\d+/g, (id) => `${Math.min(Number(id), highestId)}`);
  const isPossible = ({ type }: { readonly type: string }): boolean => type !== "cgroup" || !!linux.cgroupsPath;
  return {
    ...rest,
    mounts: mounts
      .filter(isPossible)
      .map((mount) =>
        mount.type === "bind" ? { ...mount, options: [...mount.options, ...lockedOptionsOf(mount.source)] } : mount,
      ),
    linux: {
      ...linux,
      namespaces: linux.namespaces.filter(isPossible),
      uidMappings: mappings,
      gidMappings: mappings,
      cgroupsPath: linux.cgroupsPath || undefined,
      // Only the machine's root may filter devices.
      resources: linux.cgroupsPath ? { ...linux.resources, devices: undefined } : undefined,
      sysctl: { ...linux.sysctl, [PING_GROUPS]: pingGroups },
    },
  };
}

function lockedOptionsOf(source: string): string[] {
  const flags = lockedFlagsOf(source);
  return Object.entries(LOCKED_OPTIONS).flatMap(([option, flag]) => (flags & flag ? [option] : []));
}

export function refuseWhatNeedsRoot({ uid, groups }: Identity, { processes }: Sandbox): void {
  if (!isRootless) return;
  if (processes === "node") throw new ConfigError("hostPID needs a cluster that runs as root");
  const id = [uid, ...groups].find((each) => each > highestId);
  if (id !== undefined)
    throw new ConfigError(
      `the user or group ${id} does not exist in a rootless cluster, whose ids end at ${highestId}`,
    );
}
