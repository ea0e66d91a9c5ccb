// Saves a cluster, running or not, as a power cut at one moment would have left it.
import { constants, copyFileSync, existsSync, mkdirSync, readFileSync, realpathSync, rmSync, statSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Bytes } from "../../client/registry/bytes.ts";
import { findCgroup } from "../../linux/cgroups.ts";
import { run } from "../../linux/run.ts";
import { systemClock } from "../../model/clock.ts";
import { silentLog } from "../../model/log.ts";
import { openSqliteStore } from "../../store/sqlite/store.ts";
import { readCredentials } from "../credentials.ts";
import { ClusterDir } from "../directory.ts";
import { soundNodes } from "../faults.ts";
import { exclusively } from "../lifecycle.ts";
import { endPause, whilePaused } from "../pause.ts";
import { requireRightsOver } from "../prerequisites.ts";
import { requireRoom } from "../room.ts";
import { AGENT, type ClusterSettings, readSettings, SERVER } from "../settings.ts";
import { supervisorOf } from "../supervisor.ts";
import { imagesOf, recordsOf, SCRATCH, volumesOf } from "./contents.ts";
import { writeBackupFile } from "./file.ts";
import { pack, requireGnuTar } from "./tar.ts";

const LONGEST_PAUSE_MS = 10 * 60_000;
/** Its server does not pause with it, and takes a node for lost after 20 s. */
const LONGEST_AGENT_PAUSE_MS = 15_000;

export interface BackupWishes {
  readonly passphrase?: string;
  /** How long the cluster may stand still while its volumes are copied. With 0, they are copied as they change. */
  readonly pauseMs?: number;
  readonly withoutStore?: boolean;
  readonly signal: AbortSignal;
  say(line: string): void;
}

export interface Taken {
  /** Absent if the backup has no store. */
  readonly objects?: number;
  readonly volumes: number;
}

export async function takeBackup(dir: ClusterDir, file: string, wishes: BackupWishes): Promise<Taken> {
  requireRightsOver(dir);
  if (!existsSync(dirname(file))) throw new Error(`There is no directory ${dirname(file)}; make it first.`);
  if (!/^\.\.(\/|$)/.test(relative(realpathSync(dir.path), realpathSync(dirname(file)))))
    throw new Error(`${file} would be deleted with the cluster; name a file outside ${dir.path}.`);
  await requireGnuTar();
  return exclusively(dir, wishes.say, async () => {
    const settings = readSettings(dir);
    requireStoreChoice(settings, wishes);
    const scratch = new ClusterDir(join(dir.path, SCRATCH));
    const clear = (): void => rmSync(scratch.path, { recursive: true, force: true });
    const writing = { passphrase: wishes.passphrase, takenAtMs: Date.now(), owner: statSync(dir.path) };
    clear();
    requireRoom(dir);
    return writeBackupFile(file, writing, (append) => copy({ dir, settings, scratch, append }, wishes)).finally(clear);
  });
}

function requireStoreChoice({ etcd }: ClusterSettings, { withoutStore }: BackupWishes): void {
  if (withoutStore && !etcd) throw new Error("--without-store is for a server on etcd; leave it out.");
  if (!etcd || withoutStore) return;
  throw new Error(
    `The cluster's objects are in etcd, at ${etcd.urls.join(",")}. Save them with "etcdctl snapshot save", and then ` +
      `this server's keys, registry and block volumes with "underway backup --without-store".`,
  );
}

interface Copying {
  readonly dir: ClusterDir;
  readonly settings: ClusterSettings;
  readonly scratch: ClusterDir;
  append(archive: Bytes): Promise<void>;
}

async function copy({ dir, settings, scratch, append }: Copying, wishes: BackupWishes): Promise<Taken> {
  const { say, signal } = wishes;
  const isAgent = settings.machine?.role === AGENT;
  const hasStore = !isAgent && !settings.etcd;
  const { pauseMs = isAgent ? LONGEST_AGENT_PAUSE_MS : LONGEST_PAUSE_MS } = wishes;
  const cluster = findCgroup(dir.cgroupName(), dir.run);
  if (cluster) endPause(cluster);
  const pausesAll = pauseMs > 0 && volumesOf(dir).length > 0;

  const copyVolumes = async (volumes: readonly string[], until: AbortSignal): Promise<void> => {
    const changes = await pack(dir.path, volumes, append, until);
    if (changes) say(`Warning: volumes changed while they were copied, so their data may be torn:\n${changes}`);
  };
  const copyMoment = async (over: AbortSignal = signal): Promise<string[]> => {
    const [volumes, until] = [volumesOf(dir), AbortSignal.any([signal, over])];
    if (hasStore) copyStore(dir, scratch);
    await pack(dir.path, recordsOf(dir), append, until);
    if (pausesAll) await copyVolumes(volumes, until);
    return volumes;
  };

  await flushBlockVolumes(dir, settings, say);
  const paused = pausesAll ? cluster : cluster?.child(SERVER);
  const limitMs = pausesAll ? pauseMs : LONGEST_PAUSE_MS;
  const tooLong = new Error(
    `The copy took more than ${limitMs / 1000} s, so the cluster goes on and no backup was made; ` +
      "allow a longer --pause, or stop the cluster first.",
  );
  const isRunning = paused && paused.processes().length > 0;
  if (isRunning && pausesAll) say("Pausing the cluster while its volumes are copied");
  const volumes = await (isRunning ? whilePaused(paused, { limitMs, tooLong }, copyMoment) : copyMoment());
  if (!pausesAll) await copyVolumes(volumes, signal);

  const objects = hasStore ? await countObjects(dir, scratch) : undefined;
  if (hasStore) await pack(scratch.path, [relative(scratch.path, scratch.store)], append, signal);
  // These come after the store, so all that it refers to is there.
  await pack(dir.path, imagesOf(dir), append, signal);
  return { objects, volumes: volumes.length };
}

/** The server has the store to itself, but the files of one that stands still open as they do after a crash. */
function copyStore(dir: ClusterDir, scratch: ClusterDir): void {
  if (!statSync(dir.store, { throwIfNoEntry: false })?.size)
    throw new Error(`${dir.store} is missing or empty, so no backup was made.`);
  mkdirSync(dirname(scratch.store), { recursive: true, mode: 0o700 });
  for (const ending of ["", "-wal", "-journal"].filter((each) => existsSync(dir.store + each)))
    copyFileSync(dir.store + ending, scratch.store + ending, constants.COPYFILE_FICLONE);
}

/** Reads every object of the copy, so that no damaged store replaces a good backup, and folds its log into the file. */
async function countObjects(dir: ClusterDir, scratch: ClusterDir): Promise<number> {
  const keys = readCredentials(dir).storeKeys;
  try {
    const store = openSqliteStore(scratch.store, { clock: systemClock, log: silentLog, keys });
    const { objects } = await store.follow(() => {}).finally(() => store.close());
    return [...objects].length;
  } catch (error) {
    throw new Error(`No backup was made. ${(error as Error).message.replace(scratch.store, dir.store)}`, {
      cause: error,
    });
  }
}

/** What a pod wrote and did not sync is in its node's memory, and not yet in the image. */
async function flushBlockVolumes(dir: ClusterDir, settings: ClusterSettings, say: BackupWishes["say"]): Promise<void> {
  const flushes = soundNodes(dir, settings).flatMap(({ name }) => {
    const pid = supervisorOf(dir, name)?.pid;
    const table = pid ? readFileSync(`/proc/${pid}/mountinfo`, "utf8") : "";
    const mounts = table.matchAll(new RegExp(`/nodes/${name}/(staged/\\w+/mount) .* - ext4 `, "g"));
    return [...mounts].map(([, mount = ""]) =>
      run("sync", ["--file-system", join(`/proc/${pid}/root`, realpathSync(dir.node(name)), mount)]).catch(() =>
        say(`Warning: a block volume on ${name} cannot be flushed, so the backup has only what was synced to it`),
      ),
    );
  });
  await Promise.all(flushes);
}
