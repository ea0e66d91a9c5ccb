// A backup file is one line of header, a body of tar archives, and a 32-byte seal over both. With a passphrase the body
// is in AES-256-CTR and the seal is an HMAC-SHA-256; without, the seal is a SHA-256.
import { createCipheriv, createHash, createHmac, type Hash, type Hmac, randomBytes, scryptSync } from "node:crypto";
import { closeSync, fstatSync, lstatSync, openSync, readSync } from "node:fs";
import { open, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { Bytes } from "../../client/registry/bytes.ts";
import { hasCode } from "../../linux/libc.ts";
import { messageOf } from "../../model/log.ts";
import { syncPath } from "../../storage/block/state.ts";

const MAGIC = "underway-backup ";
const FORMAT_VERSION = 1;
const LONGEST_HEADER_BYTES = 4096;
const SEAL_BYTES = 32;
const PIECE_BYTES = 2 ** 20;
/** Part of the format. */
const SCRYPT = { N: 2 ** 16, r: 8, p: 1, maxmem: 2 ** 27 };

interface Header {
  readonly version: number;
  readonly takenAt: string;
  /** `check` comes from the passphrase as the keys do, and tells a wrong passphrase from a damaged body. */
  readonly encryption?: { readonly salt: string; readonly check: string };
}

interface Keys {
  readonly cipher: Buffer;
  readonly seal: Buffer;
  readonly check: string;
}

function keysOf(passphrase: string, salt: string): Keys {
  const bytes = scryptSync(passphrase.normalize(), salt, 80, SCRYPT);
  return { cipher: bytes.subarray(0, 32), seal: bytes.subarray(32, 64), check: bytes.toString("hex", 64) };
}

const sealerOf = (keys?: Keys): Hash | Hmac => (keys ? createHmac("sha256", keys.seal) : createHash("sha256"));

/** Encrypts and decrypts alike. The counter can start at zero, since each file has a salt, and so a key, of its own. */
function cipherOf(keys?: Keys): (piece: Buffer) => Buffer {
  const cipher = keys && createCipheriv("aes-256-ctr", keys.cipher, Buffer.alloc(16));
  return (piece) => cipher?.update(piece) ?? piece;
}

function readAt(fd: number, position: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  return bytes.subarray(0, readSync(fd, bytes, 0, length, position));
}

/** Only nothing, an empty file or an earlier backup gives way to a new one. */
function requireReplaceable(path: string): void {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return;
  if (stats.isFile()) {
    const fd = openSync(path, "r");
    const start = readAt(fd, 0, MAGIC.length).toString();
    closeSync(fd);
    if (start === "" || start === MAGIC) return;
  }
  throw new Error(`${path} exists and is not a backup; name another file.`);
}

export interface Writing {
  readonly passphrase?: string;
  readonly takenAtMs: number;
  readonly owner: { readonly uid: number; readonly gid: number };
}

/** The file gets its name only once it is whole and on disk, so a failure leaves an earlier backup as it was. */
export async function writeBackupFile<T>(
  path: string,
  { passphrase, takenAtMs, owner }: Writing,
  fill: (append: (bytes: Bytes) => Promise<void>) => Promise<T>,
): Promise<T> {
  requireReplaceable(path);
  const salt = randomBytes(16).toString("hex");
  const keys = passphrase === undefined ? undefined : keysOf(passphrase, salt);
  const header: Header = {
    version: FORMAT_VERSION,
    takenAt: new Date(takenAtMs).toISOString(),
    encryption: keys && { salt, check: keys.check },
  };
  const [sealer, encrypt, draft] = [sealerOf(keys), cipherOf(keys), `${path}.partial`];
  await rm(draft, { force: true });
  const file = await open(draft, "wx", 0o600);
  const failed = (error: unknown): never => {
    const cause = hasCode(error, "ENOSPC", "EDQUOT") ? "its disk is full" : messageOf(error);
    throw new Error(`${path} cannot be written: ${cause}.`, { cause: error });
  };
  const put = (bytes: Buffer): Promise<void> => {
    sealer.update(bytes);
    return file.writeFile(bytes).catch(failed);
  };
  try {
    await put(Buffer.from(`${MAGIC}${JSON.stringify(header)}\n`));
    const result = await fill(async (bytes) => {
      for await (const piece of bytes) await put(encrypt(piece));
    });
    await file.writeFile(sealer.digest()).catch(failed);
    // Some file systems that hold backups have no owners.
    await file.chown(owner.uid, owner.gid).catch(() => {});
    await file.sync().catch(failed);
    await rename(draft, path);
    await syncPath(dirname(path));
    return result;
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
}

export interface BackupFile {
  readonly takenAtMs: number;
  readonly body: Bytes;
}

/** Reads the whole file and checks its seal before `use` sees a byte of it. */
export async function readBackupFile<T>(
  path: string,
  { passphrase, signal }: { readonly passphrase?: string; readonly signal?: AbortSignal },
  use: (backup: BackupFile) => Promise<T>,
): Promise<T> {
  const fd = openToRead(path);
  try {
    const { header, bodyAt } = headerOf(path, readAt(fd, 0, LONGEST_HEADER_BYTES));
    const keys = unlock(path, header, passphrase);
    const sealAt = fstatSync(fd).size - SEAL_BYTES;
    if (sealAt <= bodyAt) throw damaged(path);
    const from = async function* (start: number): Bytes {
      for (let at = start; at < sealAt; at += PIECE_BYTES) {
        // Signals are heard between pieces.
        await setImmediate(undefined, { signal });
        yield readAt(fd, at, Math.min(PIECE_BYTES, sealAt - at));
      }
    };
    const sealer = sealerOf(keys);
    for await (const piece of from(0)) sealer.update(piece);
    if (!sealer.digest().equals(readAt(fd, sealAt, SEAL_BYTES))) throw damaged(path);
    const decrypt = cipherOf(keys);
    const body = async function* (): Bytes {
      for await (const piece of from(bodyAt)) yield decrypt(piece);
    };
    return await use({ takenAtMs: Date.parse(header.takenAt), body: body() });
  } finally {
    closeSync(fd);
  }
}

function openToRead(path: string): number {
  try {
    const fd = openSync(path, "r");
    if (fstatSync(fd).isFile()) return fd;
    closeSync(fd);
    throw new Error("it is not a regular file");
  } catch (error) {
    const cause = hasCode(error, "ENOENT") ? "there is no such file" : messageOf(error);
    throw new Error(`${path} cannot be read: ${cause}.`, { cause: error });
  }
}

const damaged = (path: string): Error => new Error(`${path} is damaged or cut short; use another backup.`);

function headerOf(path: string, start: Buffer): { header: Header; bodyAt: number } {
  if (start.toString("latin1", 0, MAGIC.length) !== MAGIC) throw new Error(`${path} is not a backup of Underway.`);
  const bodyAt = start.indexOf("\n") + 1;
  let header: Header | null;
  try {
    header = JSON.parse(start.toString("utf8", MAGIC.length, bodyAt)) as Header | null;
  } catch {
    throw damaged(path);
  }
  if (typeof header?.version !== "number") throw damaged(path);
  if (header.version > FORMAT_VERSION)
    throw new Error(
      `${path} was written by a later release of Underway (format ${header.version}); upgrade to use it.`,
    );
  if (Number.isNaN(Date.parse(header.takenAt))) throw damaged(path);
  return { header, bodyAt };
}

function unlock(path: string, { encryption }: Header, passphrase: string | undefined): Keys | undefined {
  if (!encryption) {
    // Whoever gives a passphrase counts on it to prove where the file came from.
    if (passphrase !== undefined) throw new Error(`${path} is not encrypted; leave out --passphrase-file.`);
    return undefined;
  }
  if (passphrase === undefined) throw new Error(`${path} is encrypted; give its passphrase with --passphrase-file.`);
  const keys = keysOf(passphrase, String(encryption.salt));
  if (keys.check !== encryption.check) throw new Error(`The passphrase is not that of ${path}.`);
  return keys;
}
