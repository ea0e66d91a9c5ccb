// Starts whichever of a cluster's components are not running, except killed nodes.
// The sockets are opened here and handed down, so a port
// is never lost between choosing and using it, and whoever connects to a server that is starting waits for it.
import { closeSync, existsSync, openSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { type Cgroup, openCgroup } from "../linux/cgroups.ts";
import { hasCode } from "../linux/libc.ts";
import { openNewNamespace } from "../linux/namespaces.ts";
import { openListener } from "../linux/sockets.ts";
import { adminAccess, writeKubeconfig } from "./admin.ts";
import { type Credentials, readCredentials, renewed } from "./credentials.ts";
import type { ClusterDir } from "./directory.ts";
import { firewallWarning, hasDefaultRoute, hasEgress, openEgress } from "./egress.ts";
import { attachNode, buildFabric, routeServices, setNodeLink } from "./fabric.ts";
import { hasFault, soundNodes } from "./faults.ts";
import { writeRecord } from "./files.ts";
import { endPause } from "./pause.ts";
import { openSlirp } from "./rootless/slirp.ts";
import { claimSubtree } from "./rootless/subtree.ts";
import { openRouterSockets, type RouterSockets } from "./router.ts";
import {
  type ClusterSettings,
  componentNames,
  FABRIC_API_PORT,
  FAKE_NODES,
  SERVER,
  type LocalNode,
  readSettings,
  type RouterWishes,
  serverAddress,
  USUAL_API_PORT,
} from "./settings.ts";
import { CONTAINER_GRACE_MS, stopCluster, stopComponent } from "./stop.ts";
import { descriptorPath, runningFabric, supervise, supervisorOf } from "./supervisor.ts";

export interface Launch {
  readonly dir: ClusterDir;
  readonly settings: ClusterSettings;
  /** The API's port was asked for, so no other will do. */
  readonly portIsFixed: boolean;
  /** The same goes for those of the router's that are here. */
  readonly router?: RouterWishes;
  say(line: string): void;
}

/** Resolves to the names of the components that it started. */
export async function launch(plan: Launch): Promise<string[]> {
  const { dir, settings, say } = plan;
  const survivor = runningFabric(dir, settings);
  if (!survivor && existsSync(dir.run)) {
    say('The cluster ended without "underway down", as at a reboot; its pods start again');
    await stopCluster(dir, CONTAINER_GRACE_MS, say);
  }
  if (!survivor && settings.rootless) await claimSubtree(dir, say);
  const cgroup = openCgroup(dir.cgroupName(), dir.run).create();
  if (survivor) endPause(cgroup);
  const isOutgrown = (name: string): boolean => name === FAKE_NODES && readSettings(dir).fakeNodes < settings.fakeNodes;
  const stopped = componentNames(settings).filter(
    (name) => isOutgrown(name) || (!supervisorOf(dir, name) && !hasFault(dir, name, "killed")),
  );
  // A component whose supervisor was killed may have left processes behind.
  if (survivor) await Promise.all(stopped.map((name) => stopComponent(dir, cgroup, name, CONTAINER_GRACE_MS, say)));

  const fabricFd = survivor ? openSync(survivor, "r") : openNewNamespace("net");
  const fabric = descriptorPath(fabricFd);
  const nodes = settings.nodes.filter(({ name }) => stopped.includes(name));
  let router: RouterSockets | undefined;
  try {
    if (!survivor) buildFabric(fabric, settings);
    if (nodes.length > 0) router = openRouterSockets(dir, settings, plan.router ?? {});
    const published = { ...settings, ...router?.ports };
    if (stopped.includes(SERVER)) await launchServer({ ...plan, settings: published }, cgroup, fabricFd);
    else storeAccess(dir, published, readCredentials(dir));
    if (router) for (const node of nodes) await launchNode(plan, cgroup, fabricFd, node, router);
    if (stopped.includes(FAKE_NODES)) {
      const component = { wrapper: [], networkNamespace: fabric, inherits: [fabricFd], isRoomy: isLarge(settings) };
      await supervise(dir, cgroup, { name: FAKE_NODES, entry: FAKE_NODES, ...component });
    }
    routeServices(fabric, soundNodes(dir, settings), settings);
    if (!settings.offline && hasDefaultRoute()) {
      const warning = await (settings.rootless ? openSlirp(dir, fabric) : linkToHost(dir, fabric, !!survivor));
      if (warning) say(warning);
    }
    return stopped;
  } finally {
    for (const fd of [fabricFd, ...Object.values(router?.descriptors ?? {})]) closeSync(fd);
  }
}

function isLarge({ nodes, fakeNodes }: ClusterSettings): boolean {
  return nodes.length + fakeNodes >= 10;
}

/** Resolves to a warning if pods may still have no way out. */
async function linkToHost(dir: ClusterDir, fabric: string, wasRunning: boolean): Promise<string | undefined> {
  if (wasRunning && hasEgress(dir.id())) return undefined;
  await openEgress(dir.id(), fabric);
  return firewallWarning();
}

async function launchServer(plan: Launch, cgroup: Cgroup, fabricFd: number): Promise<void> {
  const { dir, settings } = plan;
  const published = publish(plan);
  const listeners = [published.fd];
  try {
    listeners.push(openListener(descriptorPath(fabricFd), serverAddress(settings), FABRIC_API_PORT).fd);
    const old = existsSync(dir.credentials) ? readCredentials(dir) : undefined;
    storeAccess(dir, { ...settings, apiPort: published.port }, old);
    const component = { wrapper: [], inherits: [fabricFd, ...listeners], isRoomy: isLarge(settings) };
    await supervise(dir, cgroup, { name: SERVER, entry: "server", ...component });
  } finally {
    for (const fd of listeners) closeSync(fd);
  }
}

/** Brings the settings, the certificates and the kubeconfig up to date. */
export function storeAccess(dir: ClusterDir, settings: ClusterSettings, old: Credentials | undefined): void {
  const stored = readSettings(dir);
  const credentials = renewed(old, settings, Date.now());
  if (!isDeepStrictEqual({ ...old, ...credentials }, old)) writeRecord(dir.credentials, credentials);
  if (!isDeepStrictEqual({ ...stored, ...settings }, stored)) writeRecord(dir.settings, settings);
  writeKubeconfig(dir, adminAccess(settings, credentials), old && adminAccess(stored, old));
}

function publish({ settings, portIsFixed }: Launch): ReturnType<typeof openListener> {
  for (const port of portIsFixed ? [settings.apiPort] : [settings.apiPort, USUAL_API_PORT, 0]) {
    try {
      return openListener(undefined, "127.0.0.1", port);
    } catch (error) {
      if (hasCode(error, "EACCES")) throw new Error(`Port ${port} needs root; name a higher one with --port.`);
      if (!hasCode(error, "EADDRINUSE")) throw error;
    }
  }
  throw new Error(`Port ${settings.apiPort} on 127.0.0.1 is taken; free it, or leave out --port to get a free one.`);
}

async function launchNode(
  { dir, settings }: Launch,
  cgroup: Cgroup,
  fabricFd: number,
  node: LocalNode,
  { descriptors }: RouterSockets,
): Promise<void> {
  const nodeFd = openNewNamespace("net");
  const hostFd = openSync("/proc/self/ns/net", "r");
  try {
    attachNode(descriptorPath(fabricFd), descriptorPath(nodeFd), node, settings);
    if (hasFault(dir, node.name, "partitioned")) setNodeLink(descriptorPath(fabricFd), node.name, false);
    const wrapper = ["unshare", "--uts", "--mount", "--propagation=slave"];
    const inherits = [fabricFd, hostFd, descriptors.http, descriptors.https];
    // A rootless agent enters its node's network by itself, and can share only an IPC namespace of its own with pods.
    const place = settings.rootless
      ? { wrapper: [...wrapper, "--ipc"], inherits: [...inherits, nodeFd] }
      : { wrapper, inherits, networkNamespace: descriptorPath(nodeFd) };
    await supervise(dir, cgroup, { name: node.name, entry: "agent", ...place });
  } finally {
    closeSync(nodeFd);
    closeSync(hostFd);
  }
}
