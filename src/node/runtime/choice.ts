// Whether a node's containers are made by crun, which takes a third of runc's processor time.
import { statSync } from "node:fs";
import { bindMount } from "../../linux/mount.ts";
import { run } from "../../linux/run.ts";
import { searchProgram, toolEnvironment } from "./tools.ts";

/** Its one value is `runc`. */
export const RUNTIME_VARIABLE = "UNDERWAY_RUNTIME";
/** On a hybrid host, the controllers of v2. crun makes no container while it finds any, although a node uses only v1's. */
const HYBRID_CONTROLLERS = "/sys/fs/cgroup/unified/cgroup.controllers";

export type Choice =
  | { readonly name: "crun"; readonly version: string }
  | { readonly name: "runc"; readonly because: string };

export interface Circumstances {
  readonly isRootless: boolean;
  /** Whether the node will call `hideHybridControllers` first. */
  readonly willHide?: boolean;
}

export async function chooseRuntime({ isRootless, willHide }: Circumstances): Promise<Choice> {
  const runc = (because: string): Choice => ({ name: "runc", because });
  if (isRootless) return runc("the cluster is rootless");
  if (isRuncForced()) return runc(`${RUNTIME_VARIABLE} says so`);
  const path = searchProgram("crun");
  if (!path) return runc("crun, which starts them faster, is not installed (apt-get install crun)");
  if (showsHybridControllers() && !willHide) return runc("crun does not support this host's hybrid cgroups");
  const said = await run(path, ["--version"], { env: toolEnvironment() }).catch(() => "");
  const [, version, major, minor] = /^crun version ((\d+)\.(\d+)\S*)/.exec(said) ?? [];
  if (!version) return runc(`${path} does not tell its version`);
  // An older one may pass over what it does not know, such as a recursive read-only mount.
  const isRecent = Number(major) > 1 || (Number(major) === 1 && Number(minor) >= 8);
  return isRecent ? { name: "crun", version } : runc(`crun ${version} is older than 1.8`);
}

/** Leaves crun only v1's controllers to see. The caller's mounts must not reach the host's. Safe to repeat. */
export async function hideHybridControllers(): Promise<void> {
  if (showsHybridControllers() && searchProgram("crun") && !isRuncForced())
    await bindMount("/dev/null", HYBRID_CONTROLLERS);
}

export function showsHybridControllers(): boolean {
  return !!statSync(HYBRID_CONTROLLERS, { throwIfNoEntry: false })?.isFile();
}

function isRuncForced(): boolean {
  return process.env[RUNTIME_VARIABLE] === "runc";
}
