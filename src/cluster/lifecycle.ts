// Up, down and delete. Each holds the lock on the cluster's directory, so they never overlap.
import { fstatSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isRootless } from "../linux/rootless.ts";
import { messageOf } from "../model/log.ts";
import type { Profile } from "../model/profile.ts";
import { type ClusterDir, defaultDir } from "./directory.ts";
import { writeRecord } from "./files.ts";
import { launch } from "./launch.ts";
import { whileLocked } from "./lock.ts";
import { requirePrerequisites, requireRightsOver } from "./prerequisites.ts";
import { untilReady } from "./readiness.ts";
import { requireRoom } from "./room.ts";
import { fitted, requireClustersNamespace } from "./rootless/inside.ts";
import {
  type ClusterSettings,
  componentNames,
  newSettings,
  readSettings,
  requireRole,
  type RouterWishes,
  withFakeNodes,
  withNodeCount,
  withRouter,
} from "./settings.ts";
import { CONTAINER_GRACE_MS, dismiss, removeDirectories, removeFiles, stopCluster } from "./stop.ts";
import { supervisorOf } from "./supervisor.ts";

/** Tells whoever ran the command how it is getting on. */
export type Say = (line: string) => void;

/** What is left out stays as it was at the last start. */
export interface Wishes extends RouterWishes {
  readonly profile?: Profile;
  readonly offline?: boolean;
  readonly without?: ClusterSettings["without"];
  readonly apiPort?: number;
  readonly nodes?: number;
  readonly fakeNodes?: number;
  readonly fenceCommand?: string;
  readonly uidRange?: string;
}

/**
 * Starts, resumes or repairs a cluster, and resolves when a pod can run. If that fails or the signal aborts, a new cluster
 * is removed, a stopped one is stopped again, and one that was running is left running.
 */
export async function up(dir: ClusterDir, wishes: Wishes, say: Say, signal: AbortSignal): Promise<ClusterSettings> {
  requirePrerequisites(dir);
  const made = dir.make();
  return exclusively(dir, say, async () => {
    requireRoom(dir);
    const isNew = !dir.holdsCluster();
    if (isNew) {
      dir.claim();
      writeRecord(dir.settings, newSettings());
    }
    const stored = readSettings(dir);
    requireRightsOver(dir);
    requireRole(dir, stored);
    const wasRunning = isRunning(dir, stored);
    const { profile = stored.profile, offline = stored.offline, apiPort = stored.apiPort } = wishes;
    const { fakeNodes = stored.fakeNodes, fenceCommand = stored.fenceCommand } = wishes;
    const changed = {
      ...withRouter(stored, wishes),
      ...(wishes.uidRange && { uidRange: wishes.uidRange }),
      profile,
      offline,
      apiPort,
      fenceCommand,
      without: wishes.without ?? stored.without,
    };
    if (wasRunning && !isDeepStrictEqual(changed, stored)) {
      throw new Error('The cluster is running with other options; run "underway down" first to change them.');
    }
    const grown = withNodeCount(withFakeNodes(changed, fakeNodes), wishes.nodes ?? stored.nodes.length);
    try {
      const settings = grown.rootless ? fitted(grown) : grown;
      const launched = await launch({ dir, settings, portIsFixed: wishes.apiPort !== undefined, router: wishes, say });
      const started = readSettings(dir);
      await untilReady(dir, started, launched, { say, signal });
      return started;
    } catch (error) {
      if (!wasRunning) await undo(dir, isNew, made, say);
      throw error;
    }
  });
}

export function isRunning(dir: ClusterDir, settings: ClusterSettings): boolean {
  return componentNames(settings).some((name) => supervisorOf(dir, name));
}

async function undo(dir: ClusterDir, isNew: boolean, made: string | undefined, say: Say): Promise<void> {
  try {
    await stopCluster(dir, isNew ? 0 : CONTAINER_GRACE_MS, say);
    if (isNew) await removeFiles(dir);
    if (isNew && made) removeDirectories(dir.path, made);
  } catch (error) {
    say(`The failed start could not be undone: ${messageOf(error)}`);
  }
}

export async function down(dir: ClusterDir, say: Say): Promise<void> {
  requireRightsOver(dir);
  await exclusively(dir, say, () => stopCluster(dir, CONTAINER_GRACE_MS, say));
}

export async function destroy(dir: ClusterDir, say: Say): Promise<void> {
  requireRightsOver(dir);
  await exclusively(dir, say, async () => {
    const { fabricCidr, machine } = readSettings(dir);
    if (!fabricCidr) throw new Error(`${dir.settings} is not a cluster's, so nothing was deleted.`);
    if (machine) await dismiss(dir, machine.role);
    await stopCluster(dir, 0, say);
    await removeFiles(dir);
    removeDirectories(dir.path, dir.path === defaultDir() ? dirname(dir.path) : dir.path);
  });
}

export function exclusively<T>(dir: ClusterDir, say: Say, work: () => Promise<T>): Promise<T> {
  const unlessReplaced = (fd: number): Promise<T> => {
    if (statSync(dir.path, { throwIfNoEntry: false })?.ino !== fstatSync(fd).ino)
      throw new Error(`${dir.path} was deleted by another command meanwhile; try again.`);
    if (isRootless) requireClustersNamespace(dir);
    return work();
  };
  return whileLocked(dir.path, unlessReplaced, () => say("Waiting for another command on this cluster to finish"));
}
