import type { ClusterDir } from "../cluster/directory.ts";
import { firewallWarning } from "../cluster/egress.ts";
import { prerequisites } from "../cluster/prerequisites.ts";
import { print, printTable } from "./output.ts";

export async function check(dir: ClusterDir): Promise<void> {
  const results = prerequisites(dir);
  printTable(results.map(({ name, problem }) => [problem ? "missing" : "ok", name, problem ?? ""]));
  if (results.some(({ problem }) => problem)) {
    process.exitCode = 1;
    return;
  }
  const warning = await firewallWarning();
  print("This host can run a cluster.", ...(warning ? [warning] : []));
}
