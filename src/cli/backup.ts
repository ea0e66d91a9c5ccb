import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { readBackupFile } from "../cluster/backup/file.ts";
import { restoreBackup } from "../cluster/backup/restore.ts";
import { takeBackup } from "../cluster/backup/take.ts";
import type { ClusterDir } from "../cluster/directory.ts";
import { timestamp } from "../model/clock.ts";
import { messageOf } from "../model/log.ts";
import { shellQuote } from "../model/shell.ts";
import { interruption } from "./interruption.ts";
import { print, say } from "./output.ts";

interface Options {
  readonly passphraseFile?: string;
  readonly pause?: number | false;
  readonly withoutStore?: boolean;
  readonly check?: boolean;
}

export async function backup(dir: ClusterDir, options: Options, file: string): Promise<void> {
  if (file === "-") throw new Error("A backup cannot go to standard output; name a file.");
  const { pause, withoutStore } = options;
  const passphrase = passphraseOf(options);
  const wishes = { passphrase, pauseMs: pause === false ? 0 : pause, withoutStore, say, signal: interruption() };
  const { objects, volumes } = await takeBackup(dir, resolve(file), wishes);
  const what = `${objects === undefined ? "" : `${objects} objects, `}${volumes} volume(s) and the images`;
  print(`Saved ${what} to ${file} (${(statSync(file).size / 1e6).toFixed(1)} MB).`);
  if (!passphrase) say("It holds the cluster's keys unencrypted: keep it safe, or give --passphrase-file.");
}

export async function restore(dir: ClusterDir, options: Options, file: string): Promise<void> {
  const passphrase = passphraseOf(options);
  if (options.check) {
    const takenAtMs = await readBackupFile(file, { passphrase }, async (whole) => whole.takenAtMs);
    return print(`${file} is a whole backup, of ${timestamp(takenAtMs)}.`);
  }
  const { settings, takenAtMs } = await restoreBackup(dir, file, { passphrase, say, signal: interruption() });
  print(
    `Restored the backup of ${timestamp(takenAtMs)}. ${settings.etcd ? "Restore etcd's snapshot too, and then" : "To"} start it:`,
    `  underway ${settings.machine?.role ?? "up"} --dir ${shellQuote(dir.path)}`,
  );
}

function passphraseOf({ passphraseFile }: Options): string | undefined {
  if (passphraseFile === undefined) return undefined;
  try {
    const [line] = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(passphraseFile)).split(/\r?\n/);
    if (line) return line;
    throw new Error("its first line is empty");
  } catch (error) {
    throw new Error(`${passphraseFile} holds no passphrase: ${messageOf(error)}.`, { cause: error });
  }
}
