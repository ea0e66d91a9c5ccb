// Adding local nodes to a running cluster, and causing their faults. Each step is safe to repeat.
import { findCgroup } from "../linux/cgroups.ts";
import type { ClusterDir } from "./directory.ts";
import { detachNode, routeServices, setNodeLink } from "./fabric.ts";
import { faultOf, recordFault, soundNodes } from "./faults.ts";
import { launch } from "./launch.ts";
import { exclusively, type Say } from "./lifecycle.ts";
import { requireRightsOver } from "./prerequisites.ts";
import { untilReady } from "./readiness.ts";
import { fitted } from "./rootless/inside.ts";
import { type ClusterSettings, nextNodeName, readSettings, requireRole, withNode } from "./settings.ts";
import { runningFabric } from "./supervisor.ts";

interface Running {
  readonly settings: ClusterSettings;
  readonly fabric: string;
}

/** Resolves to the node's name, once it is Ready. */
export function addNode(dir: ClusterDir, wanted: string | undefined, say: Say): Promise<string> {
  return whileRunning(dir, say, async ({ settings }) => {
    const name = wanted ?? nextNodeName(settings);
    const grown = withNode(settings, name);
    await bringUp(dir, grown.rootless ? fitted(grown) : grown, name, say);
    return name;
  });
}

export function startNode(dir: ClusterDir, name: string, say: Say): Promise<void> {
  return onNode(dir, name, say, ({ settings }) => {
    recordFault(dir, name, "killed", false);
    return bringUp(dir, settings, name, say);
  });
}

/** A power cut. The link goes first, so that no peer hears the node's connections close. */
export function killNode(dir: ClusterDir, name: string, say: Say): Promise<void> {
  return onNode(dir, name, say, async ({ settings, fabric }) => {
    recordFault(dir, name, "killed", true);
    detachNode(fabric, name);
    routeServices(fabric, soundNodes(dir, settings), settings);
    await findCgroup(dir.cgroupName(), dir.run)?.child(name).remove();
  });
}

export function setPartitioned(dir: ClusterDir, name: string, isCut: boolean, say: Say): Promise<void> {
  return onNode(dir, name, say, async ({ settings, fabric }) => {
    recordFault(dir, name, "partitioned", isCut);
    setNodeLink(fabric, name, !isCut);
    routeServices(fabric, soundNodes(dir, settings), settings);
  });
}

async function bringUp(dir: ClusterDir, settings: ClusterSettings, name: string, say: Say): Promise<void> {
  const launched = await launch({ dir, settings, portIsFixed: false, say });
  if (faultOf(dir, name)) say(`${name} is still partitioned; "underway node heal ${name}" ends that`);
  const nodes = settings.nodes.filter((node) => node.name === name);
  await untilReady(dir, { ...readSettings(dir), nodes }, launched, { say, signal: new AbortController().signal });
}

function onNode(dir: ClusterDir, name: string, say: Say, work: (running: Running) => Promise<void>): Promise<void> {
  return whileRunning(dir, say, (running) => {
    const names = running.settings.nodes.map((node) => node.name);
    if (!names.includes(name)) throw new Error(`There is no local node "${name}"; choose from ${names.join(", ")}.`);
    return work(running);
  });
}

async function whileRunning<T>(dir: ClusterDir, say: Say, work: (running: Running) => Promise<T>): Promise<T> {
  requireRightsOver(dir);
  return exclusively(dir, say, () => {
    const settings = readSettings(dir);
    requireRole(dir, settings);
    const fabric = runningFabric(dir, settings);
    if (!fabric) throw new Error('The cluster is not running; start it with "underway up".');
    return work({ settings, fabric });
  });
}
