// The registry's files, under DIR/registry:
//
//     format                    the version of this layout
//     blobs/DIGEST              layers and configurations, once for all projects
//     manifests/DIGEST          apart from blobs, since only a manifest that was checked may grant access to layers
//     uploads/REPOSITORY.ID     what has arrived of a blob
//     links/REPOSITORY.AREA.DIGEST   empty: this was pushed to the repository, where no tag may hold it yet
import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, open, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { atMost } from "../../client/registry/bytes.ts";
import { hasCode } from "../../linux/libc.ts";
import type { Clock } from "../../model/clock.ts";
import { RegistryError, type Repository } from "./exchange.ts";

const FORMAT = "1";
const AREAS = ["blobs", "manifests", "uploads", "links"] as const;

export const LARGEST_BLOB_BYTES = 64 * 2 ** 30;

export function blobTooLarge(): RegistryError {
  return new RegistryError("SIZE_INVALID", `the blob is larger than the limit of ${LARGEST_BLOB_BYTES} bytes`);
}

/** Where content is kept under its digest. */
export type Area = "blobs" | "manifests";

function absent(error: unknown): undefined {
  if (!hasCode(error, "ENOENT")) throw error;
}

/** A file is named by its path under the directory, such as `blobs/sha256:...`. Every write is on disk when it resolves. */
export class Disk {
  /** When each file was last used, or first found to be held by nothing. Collection goes by it. */
  readonly idleSinceMs = new Map<string, number>();
  readonly #busy = new Set<string>();
  readonly #dir: string;
  readonly #clock: Clock;

  private constructor(dir: string, clock: Clock) {
    this.#dir = dir;
    this.#clock = clock;
  }

  static async open(dir: string, clock: Clock): Promise<Disk> {
    const format = (await readFile(join(dir, "format"), "utf8").catch(absent))?.trim();
    if (format && format !== FORMAT)
      throw new Error(`${dir} is at format ${format}, and this version of Underway reads only ${FORMAT}`);
    for (const area of AREAS) await mkdir(join(dir, area), { recursive: true, mode: 0o700 });
    if (!format) {
      await writeFile(join(dir, "format"), `${FORMAT}\n`);
      await Promise.all([join(dir, "format"), dir, dirname(dir)].map(sync));
    }
    return new Disk(dir, clock);
  }

  /** Undefined if there is no such file. Asking counts as a use, so that a push can rely on the answer. */
  async sizeOf(file: string): Promise<number | undefined> {
    const size = (await stat(join(this.#dir, file)).catch(absent))?.size;
    if (size !== undefined) this.#use(file);
    return size;
  }

  read(area: Area, digest: string): Promise<Buffer | undefined> {
    return readFile(join(this.#dir, area, digest)).catch(absent);
  }

  stream(file: string, range?: { start: number; end: number }): AsyncIterable<Buffer> {
    return createReadStream(join(this.#dir, file), { ...range, highWaterMark: 256 * 1024 });
  }

  async link(repository: Repository, area: Area, digest: string): Promise<void> {
    await this.#create(`links/${repository.id}.${area}.${digest}`);
  }

  async isLinked(repository: Repository, area: Area, digest: string): Promise<boolean> {
    return (await this.sizeOf(`links/${repository.id}.${area}.${digest}`)) !== undefined;
  }

  /** Resolves to the upload's id. */
  async beginUpload(repository: Repository): Promise<string> {
    const id = randomUUID();
    await this.#create(`uploads/${repository.id}.${id}`);
    return id;
  }

  /** One request at a time has an upload, so nothing is added between the check of its digest and its move. */
  async withUpload<T>(repository: Repository, id: string, work: (upload: Upload) => Promise<T>): Promise<T> {
    const file = `uploads/${repository.id}.${id}`;
    if (this.#busy.has(file)) throw new RegistryError("BLOB_UPLOAD_INVALID", "another request is using this upload");
    this.#busy.add(file);
    try {
      const size = /^[\da-f-]{36}$/.test(id) ? await this.sizeOf(file) : undefined;
      if (size === undefined) throw new RegistryError("BLOB_UPLOAD_UNKNOWN", "the upload has ended or never began");
      return await work({
        size,
        append: (bytes) => this.#append(file, bytes, size),
        commit: (area, digest) => this.#commit(file, area, digest).then(() => this.link(repository, area, digest)),
        cancel: () => this.remove(file),
      });
    } finally {
      this.#busy.delete(file);
    }
  }

  /** A whole upload in one step. */
  async store(repository: Repository, area: Area, digest: string, bytes: Source): Promise<void> {
    await this.withUpload(repository, await this.beginUpload(repository), async (upload) => {
      await upload.append(bytes);
      await upload.commit(area, digest);
    });
  }

  /** All but the uploads that a request is writing. */
  async files(): Promise<string[]> {
    const lists = AREAS.map(async (area) => (await readdir(join(this.#dir, area))).map((name) => `${area}/${name}`));
    return (await Promise.all(lists)).flat().filter((file) => !this.#busy.has(file));
  }

  async remove(file: string): Promise<void> {
    this.idleSinceMs.delete(file);
    await rm(join(this.#dir, file), { force: true });
  }

  #use(file: string): void {
    this.idleSinceMs.set(file, this.#clock.nowMs());
  }

  async #create(file: string): Promise<void> {
    this.#use(file);
    await writeFile(join(this.#dir, file), "");
    await sync(dirname(join(this.#dir, file)));
  }

  async #append(file: string, bytes: Source, size: number): Promise<number> {
    const handle = await open(join(this.#dir, file), "a");
    try {
      await writeFile(handle, Buffer.isBuffer(bytes) ? bytes : atMost(bytes, LARGEST_BLOB_BYTES - size, blobTooLarge));
      await handle.datasync();
      return (await handle.stat()).size;
    } catch (error) {
      // It can never be finished, and takes much room.
      if (error instanceof RegistryError && error.code === "SIZE_INVALID") await rm(join(this.#dir, file));
      throw error;
    } finally {
      this.#use(file);
      await handle.close();
    }
  }

  async #commit(file: string, area: Area, digest: string): Promise<void> {
    const [algorithm = ""] = digest.split(":");
    const hash = createHash(algorithm);
    for await (const piece of this.stream(file)) hash.update(piece);
    const actual = `${algorithm}:${hash.digest("hex")}`;
    if (actual !== digest) {
      await this.remove(file);
      throw new RegistryError("DIGEST_INVALID", `the content was announced as ${digest}, but its digest is ${actual}`);
    }
    this.#use(`${area}/${digest}`);
    await rename(join(this.#dir, file), join(this.#dir, area, digest));
    this.idleSinceMs.delete(file);
    await sync(join(this.#dir, area));
  }
}

type Source = AsyncIterable<Buffer> | Buffer;

export interface Upload {
  readonly size: number;
  /** Resolves to the new size. */
  append(bytes: Source): Promise<number>;
  /** Verifies the content, and makes it readable through the repository. */
  commit(area: Area, digest: string): Promise<void>;
  cancel(): Promise<void>;
}

async function sync(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}
