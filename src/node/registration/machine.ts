// What a node says about the machine that it runs on.
import { readFileSync, statfsSync } from "node:fs";
import { availableParallelism, hostname, release, totalmem } from "node:os";
import { hasCode } from "../../linux/libc.ts";
import type { NodeSystemInfo } from "../../model/generated/core-v1.ts";
import { inKibibytes } from "../../model/metrics.ts";
import type { ResourceList } from "../../model/pod.ts";
import { subtractQuantities } from "../../model/quantity.ts";
import { ARCHITECTURE, KUBERNETES_VERSION } from "../../model/version.ts";
import type { NodeNames } from "../environment/names.ts";
import type { NodeSettings } from "../settings.ts";

/** What upstream holds back from pods by default. */
const RESERVED_MEMORY = "100Mi";
const RESERVED_DISK_SHARE = 0.1;

export interface Machine {
  readonly capacity: ResourceList;
  readonly allocatable: ResourceList;
  readonly info: Omit<NodeSystemInfo, "containerRuntimeVersion">;
  readonly names: Pick<NodeNames, "hostname" | "hosts" | "resolvConf">;
}

export function describeMachine({ dir, maxPods }: Pick<NodeSettings, "dir" | "maxPods">): Machine {
  const { blocks, bsize } = statfsSync(dir);
  const capacity = {
    cpu: `${availableParallelism()}`,
    memory: inKibibytes(totalmem()),
    "ephemeral-storage": inKibibytes(blocks * bsize),
    pods: `${maxPods}`,
  };
  return {
    capacity,
    allocatable: {
      ...capacity,
      memory: subtractQuantities(capacity.memory, RESERVED_MEMORY),
      "ephemeral-storage": inKibibytes(blocks * bsize * (1 - RESERVED_DISK_SHARE)),
    },
    info: {
      machineID: textOf("/etc/machine-id").trim(),
      systemUUID: textOf("/sys/class/dmi/id/product_uuid").trim(),
      bootID: textOf("/proc/sys/kernel/random/boot_id").trim(),
      kernelVersion: release(),
      osImage: /^PRETTY_NAME="?([^"\n]*)/m.exec(textOf("/etc/os-release"))?.[1] ?? "Linux",
      kubeletVersion: KUBERNETES_VERSION,
      kubeProxyVersion: "",
      operatingSystem: "linux",
      architecture: ARCHITECTURE,
    },
    names: { hostname: hostname(), hosts: textOf("/etc/hosts"), resolvConf: textOf("/etc/resolv.conf") },
  };
}

/** Empty if it is missing, or only for root to read. */
function textOf(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR", "EACCES")) return "";
    throw error;
  }
}
