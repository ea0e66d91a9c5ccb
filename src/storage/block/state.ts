// What the storage host remembers of a volume. It is on disk before anything is done about it.
import { open, readFile, rename } from "node:fs/promises";
import { join } from "node:path";
import { hasCode } from "../../linux/libc.ts";

const FILE = "state.json";
const VERSION = 1;

export interface Grant {
  readonly nodeName: string;
  readonly port: number;
  /** The TLS pre-shared key, in hexadecimal. */
  readonly key: string;
}

export interface VolumeState {
  /** Counts the volume's attachments. It is the name that the node logs in with, and only the latest is accepted. */
  readonly epoch: number;
  /** Absent while no node may use the volume. */
  readonly grant?: Grant;
}

export const userOf = (epoch: number | string): string => `epoch-${epoch}`;

/** Undefined if there is no such volume. */
export async function readState(volumeDir: string): Promise<VolumeState | undefined> {
  const file = join(volumeDir, FILE);
  let stored: VolumeState & { version: number };
  try {
    stored = JSON.parse(await readFile(file, "utf8")) as typeof stored;
  } catch (error) {
    if (hasCode(error, "ENOENT")) return undefined;
    throw error instanceof SyntaxError ? new Error(`${file} is damaged`, { cause: error }) : error;
  }
  if (stored.version > VERSION) throw new Error(`${file} was written by a later release (format ${stored.version})`);
  return { epoch: stored.epoch, grant: stored.grant };
}

export async function writeState(volumeDir: string, state: VolumeState): Promise<void> {
  const file = join(volumeDir, FILE);
  const draft = await open(`${file}.new`, "w", 0o600);
  try {
    await draft.writeFile(JSON.stringify({ version: VERSION, ...state }));
    await draft.sync();
  } finally {
    await draft.close();
  }
  await rename(`${file}.new`, file);
  await syncPath(volumeDir);
}

export async function syncPath(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}
