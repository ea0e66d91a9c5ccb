import type { ClusterDir } from "../cluster/directory.ts";
import { firewallWarning } from "../cluster/egress.ts";
import { isKernelBefore, prerequisites } from "../cluster/prerequisites.ts";
import { findProgram } from "../cluster/programs.ts";
import { namespaceNeeds, unavailableWithoutRoot } from "../cluster/rootless/needs.ts";
import { BUILDER_PROGRAMS, lackForBuilds } from "../model/builds.ts";
import { chooseRuntime, showsHybridControllers } from "../node/runtime/choice.ts";
import { DRIVER_PROGRAMS, type DriverProgram, lackOf } from "../storage/programs.ts";
import { print, printTable } from "./output.ts";

export async function check(dir: ClusterDir): Promise<void> {
  const isOrdinary = process.platform === "linux" && process.geteuid?.() !== 0;
  const results = prerequisites(dir, isOrdinary ? namespaceNeeds() : undefined);
  printTable(results.map(({ name, problem }) => [problem ? "missing" : "ok", name, problem ?? ""]));
  if (results.some(({ problem }) => problem)) {
    process.exitCode = 1;
    return;
  }
  const notes = isOrdinary
    ? unavailableWithoutRoot().map((what) => `Unavailable without root: ${what}.`)
    : await notesForRoot();
  const forBuilds = BUILDER_PROGRAMS.filter((name) => !findProgram(name));
  if (forBuilds.length > 0) notes.push(`Optional: ${lackForBuilds(forBuilds)}.`);
  print("This host can run a cluster.", ...notes);
}

async function notesForRoot(): Promise<string[]> {
  const warning = await firewallWarning();
  const lacking = (Object.keys(DRIVER_PROGRAMS) as DriverProgram[]).filter((name) => !findProgram(name));
  return [
    await runtimeNote(),
    ...(warning ? [warning] : []),
    ...lacking.map((name) => `Optional: ${lackOf(name)}.`),
    ...(isKernelBefore(6, 3) ? ["Unavailable before Linux 6.3: builds, and pods with hostUsers: false."] : []),
  ];
}

async function runtimeNote(): Promise<string> {
  const choice = await chooseRuntime({ isRootless: false, willHide: true });
  if (choice.name === "runc") return `Containers run under runc, because ${choice.because}.`;
  const exception = showsHybridControllers()
    ? ' Those of "underway agent" run under runc: the cgroups are hybrid.'
    : "";
  return `Containers run under crun ${choice.version}.${exception}`;
}
