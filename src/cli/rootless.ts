import type { Command } from "commander";
import type { ClusterDir } from "../cluster/directory.ts";
import { runAgainInside } from "../cluster/rootless/enter.ts";
import { settleCommand } from "../cluster/rootless/inside.ts";
import { readSettings } from "../cluster/settings.ts";
import { isRootless } from "../linux/rootless.ts";

/** The commands that touch a cluster's namespaces, or the files of its subordinate ids. */
const NEED_RIGHTS = "up down delete load list add kill start partition heal backup restore".split(" ");

/** Gets an ordinary user's command the rights that it needs. Resolves to true if another process has then carried it out. */
export async function ranWithRights(dir: ClusterDir, command: Command): Promise<boolean> {
  if (process.platform !== "linux" || !NEED_RIGHTS.includes(command.name()) || command.opts()["check"]) return false;
  if (isRootless) {
    await settleCommand(dir);
    return false;
  }
  if (!["up", "restore"].includes(command.name())) dir.requireCluster();
  // A cluster of root's stays root's, and the command says so.
  if (dir.holdsCluster() && !readSettings(dir).rootless) return false;
  process.exitCode = await runAgainInside(dir, { launches: ["up", "add", "start"].includes(command.name()) });
  return true;
}
