import type { ClusterDir } from "../cluster/directory.ts";
import { firewallWarning } from "../cluster/egress.ts";
import { prerequisites } from "../cluster/prerequisites.ts";
import { findProgram } from "../cluster/programs.ts";
import { BUILDER_PROGRAMS, lackForBuilds } from "../model/builds.ts";
import { DRIVER_PROGRAMS, type DriverProgram, lackOf } from "../storage/programs.ts";
import { print, printTable } from "./output.ts";

export async function check(dir: ClusterDir): Promise<void> {
  const results = prerequisites(dir);
  printTable(results.map(({ name, problem }) => [problem ? "missing" : "ok", name, problem ?? ""]));
  if (results.some(({ problem }) => problem)) {
    process.exitCode = 1;
    return;
  }
  const warning = await firewallWarning();
  const lacking = (Object.keys(DRIVER_PROGRAMS) as DriverProgram[]).filter((name) => !findProgram(name));
  const notes = lacking.map((name) => `Optional: ${lackOf(name)}.`);
  const forBuilds = BUILDER_PROGRAMS.filter((name) => !findProgram(name));
  if (forBuilds.length > 0) notes.push(`Optional: ${lackForBuilds(forBuilds)}.`);
  print("This host can run a cluster.", ...(warning ? [warning] : []), ...notes);
}
