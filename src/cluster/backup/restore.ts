// Makes a stopped cluster of a backup, in a directory that holds nothing.
import {
  lchownSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { syncFileSystem } from "../../linux/files.ts";
import { isRootless } from "../../linux/rootless.ts";
import { syncPath } from "../../storage/block/state.ts";
import { skipRevisions } from "../../store/sqlite/database.ts";
import { ClusterDir, SETTINGS_FILE } from "../directory.ts";
import { exclusively } from "../lifecycle.ts";
import { requireRoot } from "../prerequisites.ts";
import { AGENT, type ClusterSettings, readSettings } from "../settings.ts";
import { removeDirectories } from "../stop.ts";
import { SCRATCH } from "./contents.ts";
import { type BackupFile, readBackupFile } from "./file.ts";
import { requireGnuTar, unpack } from "./tar.ts";

/** More than any server writes, and enough besides for a clock that is wrong. */
const SKIPPED_REVISIONS = { perMs: 100, besides: 1e9 };

export interface RestoreWishes {
  readonly passphrase?: string;
  readonly signal?: AbortSignal;
  say(line: string): void;
}

export interface Restored {
  readonly settings: ClusterSettings;
  readonly takenAtMs: number;
}

/** If it fails, the directory is left as it was. If it is killed, the directory is no cluster's, and it can be repeated. */
export async function restoreBackup(dir: ClusterDir, file: string, wishes: RestoreWishes): Promise<Restored> {
  requireRoot();
  requireNoCluster(dir);
  await requireGnuTar();
  return readBackupFile(file, wishes, async (backup) => {
    const made = dir.make();
    try {
      const settings = await exclusively(dir, wishes.say, () => fill(dir, backup, wishes));
      return { settings, takenAtMs: backup.takenAtMs };
    } catch (error) {
      if (made) removeDirectories(dir.path, made);
      wishes.signal?.throwIfAborted();
      throw error;
    }
  });
}

function requireNoCluster(dir: ClusterDir): void {
  if (!dir.holdsCluster()) return;
  throw new Error(`${dir.path} holds a cluster; name a new directory with --dir, or run "underway delete" first.`);
}

async function fill(dir: ClusterDir, backup: BackupFile, { say }: RestoreWishes): Promise<ClusterSettings> {
  requireNoCluster(dir);
  const draft = new ClusterDir(join(dir.path, SCRATCH));
  const clear = (): void => rmSync(draft.path, { recursive: true, force: true });
  if (readdirSync(dir.path).join() === SCRATCH) clear();
  dir.claim();
  mkdirSync(draft.path, { mode: 0o700 });
  let settings: ClusterSettings;
  try {
    const warnings = await unpack(backup.body, draft.path);
    if (warnings) say(warnings);
    settings = prepare(draft, backup.takenAtMs);
    const { uid, gid } = statSync(dir.path);
    for (const entry of readdirSync(draft.path, { withFileTypes: true }))
      if (entry.isFile()) lchownSync(join(draft.path, entry.name), uid, gid);
    await syncFileSystem(draft.path);
  } catch (error) {
    clear();
    throw error;
  }
  // The file that makes it a cluster comes last.
  for (const name of [...readdirSync(draft.path).filter((each) => each !== SETTINGS_FILE), SETTINGS_FILE])
    renameSync(join(draft.path, name), join(dir.path, name));
  rmdirSync(draft.path);
  await syncPath(dir.path);
  return settings;
}

function prepare(draft: ClusterDir, takenAtMs: number): ClusterSettings {
  // What is opened here must be no link, which could lead outside.
  const found = (path: string): Stats | undefined => lstatSync(path, { throwIfNoEntry: false });
  if (!found(draft.settings)?.isFile()) throw new Error(`The backup has no ${SETTINGS_FILE}.`);
  const settings = readSettings(draft);
  if (!!settings.rootless !== isRootless)
    throw new Error(
      `The backup is of ${isRootless ? "root's cluster; restore it with" : "a rootless cluster; restore it without"} sudo.`,
    );
  if (settings.etcd || settings.machine?.role === AGENT) return settings;
  const folder = dirname(draft.store);
  if (!found(folder)?.isDirectory() || readdirSync(folder).length !== 1 || !found(draft.store)?.isFile())
    throw new Error("The backup has no store.");
  // Clients may remember versions that the cluster gave out after the backup. None may come to mean something else.
  skipRevisions(draft.store, SKIPPED_REVISIONS.besides + SKIPPED_REVISIONS.perMs * Math.max(0, Date.now() - takenAtMs));
  return settings;
}
