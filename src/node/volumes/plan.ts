import { createHash } from "node:crypto";
import { posix } from "node:path";
import type { Container, EmptyDirVolumeSource, Pod, Volume, VolumeMount } from "../../model/generated/core-v1.ts";
import { allContainers, podResources } from "../../model/pod.ts";
import { unitsOf } from "../../model/quantity.ts";
import type { Notice } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import { claimContent } from "../claims/plan.ts";
import { expand } from "../environment/expand.ts";
import { Blocked, isLoading, type Planned, planned } from "../environment/inputs.ts";
import { projectedFiles } from "./projection.ts";
import type {
  FileType,
  HostContent,
  MountRequest,
  PlannedVolume,
  VolumeContent,
  VolumeInputs,
  VolumePlan,
} from "./volumes.ts";

export interface PlannedVolumes {
  /** The volumes that can be made now. A running pod gets its new token although one of its ConfigMaps has gone. */
  readonly plan: VolumePlan;
  /** Set if the plan lacks a volume, and the pod must not start. The message is that of upstream's FailedMount event. */
  readonly wait?: Wait;
  /** To record when the plan is applied. */
  readonly notices: readonly Notice[];
}

export function planVolumes(pod: Pod, inputs: VolumeInputs): PlannedVolumes {
  const volumes: PlannedVolume[] = [];
  const waits: Wait[] = [];
  const notices: Notice[] = [];
  const mounts = allContainers(pod.spec).flatMap((container) => container.volumeMounts ?? []);
  const devices = allContainers(pod.spec).flatMap((container) => container.volumeDevices ?? []);
  for (const volume of volumesInUse(pod, [...mounts, ...devices])) {
    const { name } = volume;
    const isWritten = mounts.some((mount) => mount.name === name && !mount.readOnly);
    const warn = (message: string): void => void notices.push({ type: "Warning", reason: "HostPathMissing", message });
    const { value, wait } = planned(() =>
      volume.hostPath ? hostContent(volume.hostPath, isWritten, inputs, warn) : contentOf(pod, volume, inputs),
    );
    if (value) volumes.push({ ...value, name, digest: digestOf(value) });
    else waits.push({ ...wait, message: `MountVolume.SetUp failed for volume "${name}" : ${wait.message}` });
  }
  const digest = createHash("sha256")
    .update(volumes.map((volume) => `${volume.name}=${volume.digest}`).join())
    .digest("base64url");
  const first = waits.find((wait) => !isLoading(wait)) ?? waits[0];
  return {
    plan: { podUid: pod.metadata.uid, fsGroup: pod.spec.securityContext?.fsGroup, volumes, digest },
    wait: first && { ...first, on: waits.filter((wait) => wait === first || !isLoading(wait)).flatMap(({ on }) => on) },
    notices,
  };
}

/** As upstream, a volume that no container uses is not made, and holds nothing up. */
function volumesInUse(pod: Pod, uses: readonly { name: string }[]): Volume[] {
  const names = new Set(uses.map(({ name }) => name));
  return (pod.spec.volumes ?? []).filter(({ name }) => names.has(name));
}

function digestOf(content: VolumeContent): string {
  if (content.type !== "files") return JSON.stringify(content);
  const hash = createHash("sha256");
  for (const { path, mode, uid, content: bytes } of content.files.toSorted((a, b) => (a.path < b.path ? -1 : 1))) {
    hash.update(JSON.stringify([path, mode, uid, bytes.length])).update(bytes);
  }
  return hash.digest("hex");
}

function contentOf(pod: Pod, volume: Volume, inputs: VolumeInputs): VolumeContent {
  const files = projectedFiles(pod, volume, inputs);
  if (files) return { type: "files", files };
  if (volume.persistentVolumeClaim ?? volume.ephemeral) {
    // Taken as written to, so that a missing path gets no stand-in, which would lose the data with the pod.
    return claimContent(
      pod,
      volume,
      inputs,
      (source, found) => hostContent(source, true, { ...inputs, hostPath: () => found }, () => {}) as HostContent,
    );
  }
  if (volume.emptyDir) return emptyContent(pod, volume.emptyDir, inputs);
  const type = Object.keys(volume).find((key) => key !== "name");
  throw new Blocked("VolumeTypeUnsupported", `this node cannot mount volumes of type ${type}`);
}

function emptyContent(pod: Pod, { medium, sizeLimit }: EmptyDirVolumeSource, inputs: VolumeInputs): VolumeContent {
  if (!medium) return { type: "disk" };
  if (medium !== "Memory") throw new Blocked("VolumeTypeUnsupported", `unknown storage medium "${medium}"`);
  const bounds = [unitsOf(sizeLimit), memoryLimitBytes(pod), unitsOf(inputs.allocatable.memory)].filter((n) => n > 0);
  return { type: "memory", sizeBytes: bounds.length > 0 ? Math.min(...bounds) : undefined };
}

/** Zero if some container is unlimited. */
function memoryLimitBytes({ spec }: Pod): number {
  const limited = [...(spec.initContainers ?? []), ...spec.containers].every((c) => c.resources?.limits?.memory);
  return limited || spec.resources?.limits?.memory ? unitsOf(podResources(spec, "limits").memory) : 0;
}

const FILE_TYPE_NAMES: Readonly<Record<string, string>> = {
  Directory: "directory",
  File: "file",
  Socket: "socket file",
  CharDevice: "character device",
  BlockDevice: "block device",
};

function hostContent(
  { path, type }: NonNullable<Volume["hostPath"]>,
  isWritten: boolean,
  inputs: VolumeInputs,
  warn: (message: string) => void,
): VolumeContent {
  const found = inputs.hostPath(path);
  if (found.state === "loading") throw new Blocked("HostPathLoading", `${path} has not been examined yet`);
  if (found.state === "unreadable") throw new Blocked("HostPathUnreadable", `cannot examine ${path}: ${found.problem}`);
  const isMissing = found.state === "absent";
  if (type) {
    const wanted = type.replace("OrCreate", "") as FileType;
    if (isMissing && type.endsWith("OrCreate")) {
      return { type: "host", path, create: wanted === "File" ? "File" : "Directory" };
    }
    if (!isMissing && found.value === wanted) return { type: "host", path };
    const message = `hostPath type check failed: ${path} is not a ${FILE_TYPE_NAMES[wanted]}`;
    throw new Blocked(isMissing ? "HostPathMissing" : "HostPathWrongType", message);
  }
  if (!isMissing) return { type: "host", path };
  if (inputs.profile === "upstream") return { type: "host", path, create: "Directory" };
  // A directory in place of /etc/hostname, or of any other file that the host may come to read, damages the node.
  if (posix.resolve("/", path).startsWith("/etc/")) {
    throw new Blocked(
      "HostPathMissing",
      `the host path ${path} does not exist, and one under /etc is created only if its type is DirectoryOrCreate or FileOrCreate`,
    );
  }
  const remedy = isWritten ? "so it is created as a directory" : "so the pod gets an empty directory of its own";
  warn(`The host path ${path} does not exist and has no type, ${remedy}`);
  return isWritten ? { type: "host", path, create: "Directory" } : { type: "standIn" };
}

/** `variables` are the container's, from `planProcess`. A wait is a `CreateContainerConfigError`, as there. */
export function planMounts(
  pod: Pod,
  container: Container,
  variables: ReadonlyMap<string, string>,
): Planned<MountRequest[]> {
  return planned(() =>
    (container.volumeMounts ?? []).map((mount) => {
      const volume = pod.spec.volumes?.find(({ name }) => name === mount.name);
      if (!volume) {
        throw new Blocked(
          "InvalidMount",
          `cannot find volume "${mount.name}" to mount into container "${container.name}"`,
        );
      }
      const isProjected = !!(volume.configMap ?? volume.secret ?? volume.downwardAPI ?? volume.projected);
      return {
        volume: mount.name,
        hostPath: volume.hostPath?.path,
        subPath: subPathOf(mount, variables),
        destination: posix.resolve("/", mount.mountPath),
        readOnly: isProjected || !!mount.readOnly,
        recursiveReadOnly: mount.recursiveReadOnly === "Enabled" || mount.recursiveReadOnly === "IfPossible",
        propagation: mount.mountPropagation ?? "None",
      };
    }),
  );
}

function subPathOf({ subPath, subPathExpr }: VolumeMount, variables: ReadonlyMap<string, string>): string | undefined {
  const missing = new Set<string>();
  const valueOf = (name: string): string | undefined => {
    if (!variables.get(name)) missing.add(name);
    return variables.get(name);
  };
  const path = subPathExpr ? expand(subPathExpr, valueOf) : subPath;
  if (missing.size > 0) throw new Blocked("InvalidSubPath", `missing value for ${[...missing].toSorted().join(", ")}`);
  if (path?.startsWith("/"))
    throw new Blocked("InvalidSubPath", `error SubPath \`${path}\` must not be an absolute path`);
  if (path?.split("/").includes("..")) {
    throw new Blocked("InvalidSubPath", `unable to provision SubPath \`${path}\`: must not contain '..'`);
  }
  return path || undefined;
}
