import { readdirSync, realpathSync, rmdirSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type Cgroup, findCgroup } from "../linux/cgroups.ts";
import { hasCode } from "../linux/libc.ts";
import { mountsUnder } from "../linux/mount.ts";
import { isRootless } from "../linux/rootless.ts";
import { type ClusterDir, SETTINGS_FILE } from "./directory.ts";
import { closeEgress } from "./egress.ts";
import { releaseHost, unmountNode } from "./machine/footprint.ts";
import { endPause } from "./pause.ts";
import { ended, inspect, isAlive, isDeafToTerm, type ProcessFacts, send } from "./processes.ts";
import { releaseSubtree } from "./rootless/subtree.ts";
import { AGENT, componentNames, readSettings, SERVER } from "./settings.ts";
import { stateOf, supervisorOf } from "./supervisor.ts";

export const CONTAINER_GRACE_MS = 10_000;
/** For a component to exit, and for conmon to write down how its container ended. */
const EXIT_MS = 2000;

/** Ends the cluster's processes, and with them its namespaces and mounts. Safe to repeat, whatever state it is in. */
export async function stopCluster(dir: ClusterDir, graceMs: number, say: (line: string) => void): Promise<void> {
  const cgroup = findCgroup(dir.cgroupName(), dir.run);
  if (cgroup) {
    endPause(cgroup);
    // With no grace nothing is read but the cgroup's place, so a cluster with damaged records can be deleted.
    if (graceMs > 0) {
      const agents = componentNames(readSettings(dir)).filter((name) => name !== SERVER);
      await Promise.all(agents.map((name) => stopComponent(dir, cgroup, name, graceMs, say)));
      await stopComponent(dir, cgroup, SERVER, graceMs, say);
    }
    await cgroup.remove();
  }
  if (isRootless) releaseSubtree(dir);
  else await closeEgress(dir.id());
  await releaseHost(dir);
  rmSync(dir.run, { recursive: true, force: true });
}

/** Tells a server or an agent in the foreground to stop, which systemd does not take for a failure to recover from. */
export async function dismiss(dir: ClusterDir, name: string): Promise<void> {
  const component = stateOf(dir, name).process;
  if (!component) return;
  send(component, "SIGTERM");
  await ended([component], EXIT_MS);
}

/** Stops a component, and then, with nothing left to restart them, its containers. */
export async function stopComponent(
  dir: ClusterDir,
  cgroup: Cgroup,
  name: string,
  graceMs: number,
  say: (line: string) => void,
): Promise<void> {
  const supervisor = supervisorOf(dir, name);
  const component = stateOf(dir, name).process;
  if (supervisor && supervisor.pid !== component?.pid) send(supervisor, "SIGKILL");
  if (component) {
    send(component, "SIGTERM");
    await ended([component], EXIT_MS);
  }
  const own = cgroup.child(name);
  const processes = (): ProcessFacts[] => own.processes().flatMap((pid) => inspect(pid) ?? []);
  await stopContainers(processes(), graceMs, say);
  if (name === AGENT) await unmountNode(dir);
  await flushVolumes(processes(), graceMs, say);
  await own.remove();
}

/** A node's mounts go with its last process. Each block volume's client carries the last writes, and then ends. */
async function flushVolumes(all: readonly ProcessFacts[], graceMs: number, say: (line: string) => void): Promise<void> {
  const clients = all.filter(({ command }) => command === "nbdfuse");
  if (clients.length === 0) return;
  const spared = new Set(clients.map(({ pid }) => pid));
  for (const other of all) if (!spared.has(other.pid) && !spared.has(other.parent)) send(other, "SIGKILL");
  await ended(clients, graceMs);
  const left = clients.filter(isAlive).length;
  if (left > 0)
    say(`${left} block volume(s) did not unmount in ${graceMs / 1000} s; writes that were not synced may be lost`);
}

async function stopContainers(
  all: readonly ProcessFacts[],
  graceMs: number,
  say: (line: string) => void,
): Promise<void> {
  const monitors = all.filter(({ command }) => command === "conmon");
  const monitorPids = new Set(monitors.map(({ pid }) => pid));
  const containers = all.filter(({ pid, parent }) => monitorPids.has(parent) && !monitorPids.has(pid));
  if (containers.length === 0) return;
  say(`Stopping ${containers.length} container(s), for at most ${graceMs / 1000} s`);
  for (const container of containers) send(container, isDeafToTerm(container) ? "SIGKILL" : "SIGTERM");
  await ended(containers, graceMs);
  for (const container of containers) send(container, "SIGKILL");
  await ended(monitors, EXIT_MS);
}

/** Empties a stopped cluster's directory. If this is cut short, the directory is still a cluster's and can be deleted. */
export async function removeFiles(dir: ClusterDir): Promise<void> {
  const top = realpathSync(dir.path);
  // The nodes' own mounts were never in this namespace. One that is here is someone else's, and so are its files.
  const foreign = (await mountsUnder(top)).find(({ target }) => target !== top);
  if (foreign) throw new Error(`Something is mounted at ${foreign.target}; unmount it, and delete the cluster again.`);
  for (const name of readdirSync(top).filter((entry) => entry !== SETTINGS_FILE)) {
    await rm(join(top, name), { recursive: true, force: true });
  }
  rmSync(dir.settings, { force: true });
}

/** Removes an emptied directory, and its empty parents up to and including `top`. */
export function removeDirectories(path: string, top: string = path): void {
  try {
    rmdirSync(path);
  } catch (error) {
    // A mount point, a link, or a parent that holds other things, stays.
    if (hasCode(error, "EBUSY", "ENOTDIR", "ENOTEMPTY", "ENOENT")) return;
    throw error;
  }
  if (path !== top) removeDirectories(dirname(path), top);
}
