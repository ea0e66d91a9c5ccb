// How each of a rootless cluster's processes sets itself up, and what a cluster's settings may be there.
import { readlinkSync } from "node:fs";
import { readlink } from "node:fs/promises";
import { isCgroupV2, replaceCgroups } from "../../linux/cgroups.ts";
import { postEnvoy } from "../../linux/envoy.ts";
import { hasCode } from "../../linux/libc.ts";
import { lockedFlagsOf, mount, MountFlag } from "../../linux/mount.ts";
import { moveInto, setHostname } from "../../linux/namespaces.ts";
import { highestId } from "../../linux/rootless.ts";
import type { ClusterDir } from "../directory.ts";
import { inspect } from "../processes.ts";
import type { ClusterSettings } from "../settings.ts";
import { descriptorPath, Inherited } from "../supervisor.ts";
import { groupOf } from "./groups.ts";
import { fittingUidRange } from "./ids.ts";
import { cgroupOrGroup, controllersFor } from "./subtree.ts";

const CGROUPS = "/sys/fs/cgroup";

export async function settleCommand(dir: ClusterDir): Promise<void> {
  replaceCgroups((name) => cgroupOrGroup(dir, name));
  await postEnvoy();
}

export async function settleServer(dir: ClusterDir, name: string): Promise<void> {
  groupOf(dir).child(name).note(process.pid);
  await settleCommand(dir);
}

/** The agent starts in the machine's network, and leaves its envoy there. Its node has no /etc of its own. */
export async function settleAgent(dir: ClusterDir, name: string): Promise<void> {
  replaceCgroups((group) => cgroupOrGroup(dir, group));
  // This starts Node's pool of threads, which so stays behind too, and looks names up as the machine does.
  await readlink("/proc/self/ns/net");
  await postEnvoy(descriptorPath(Inherited.agent.hostNamespace));
  moveInto("net", descriptorPath(Inherited.agent.nodeNamespace));
  setHostname(undefined, name);
  await mount("none", "/", { flags: MountFlag.shared | MountFlag.recursive });
  if (controllersFor(dir).length > 0) return;
  // Where the user may make cgroups, runc would make one for each container, and nobody would remove it.
  const readOnly = MountFlag.bind | MountFlag.remount | MountFlag.readOnly;
  if (isCgroupV2()) await mount("none", CGROUPS, { flags: readOnly | lockedFlagsOf(CGROUPS) });
}

export function fitted(settings: ClusterSettings): ClusterSettings {
  if (settings.nodes.length > 1 || settings.fakeNodes > 0)
    throw new Error("Without root, a cluster has one node; start another cluster with sudo for more.");
  return { ...settings, uidRange: fittingUidRange(settings.uidRange, highestId) };
}

/** For a command that has waited its turn, and so may have made a namespace of its own for a cluster that now runs. */
export function requireClustersNamespace(dir: ClusterDir): void {
  const [pid] = groupOf(dir).processes();
  try {
    if (pid) readlinkSync(`/proc/${pid}/ns/user`);
  } catch (error) {
    if (hasCode(error, "EACCES") && inspect(pid ?? 0))
      throw new Error("The cluster was started by another command meanwhile; try again.");
  }
}
