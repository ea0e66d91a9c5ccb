import type { Fencers } from "../controllers/node-lifecycle/fencing.ts";
import { findCgroup } from "../linux/cgroups.ts";
import { run } from "../linux/run.ts";
import type { ClusterDir } from "./directory.ts";
import { readSettings } from "./settings.ts";

const COMMAND_DEADLINE_MS = 30_000;

export function fencersOf(dir: ClusterDir, command: string): Fencers {
  return {
    areProcessesGone(name) {
      // Read afresh, since nodes are added while the server runs.
      if (!dir.holdsCluster() || !readSettings(dir).nodes.some((node) => node.name === name)) return false;
      return findCgroup(dir.cgroupName(), dir.run)?.child(name).processes().length === 0;
    },
    runCommand: command
      ? (name, signal) => run(command, [name], { timeoutMs: COMMAND_DEADLINE_MS, signal })
      : undefined,
  };
}
