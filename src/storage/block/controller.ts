// The storage host's side of block volumes. Each is a directory, named by its handle, with a sparse ext4 image.
import { randomBytes } from "node:crypto";
import { chmod, mkdir, rename, rm, stat, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { run } from "../../linux/run.ts";
import type { Attributes, ControllerDriver, ControllerEnvironment, DriverVolume } from "../driver.ts";
import { requireProgram } from "../programs.ts";
import { Exports, IMAGE } from "./exports.ts";
import { FILES } from "./file-system.ts";
import { readState, syncPath, type VolumeState, writeState } from "./state.ts";

const HANDLE = /^[a-z0-9][a-z0-9.-]*$/;
const MIB = 2 ** 20;
/** A smaller file system would have no journal. */
const SMALLEST_BYTES = 16 * MIB;

const imageBytesFor = (capacityBytes: number): number => Math.max(SMALLEST_BYTES, Math.ceil(capacityBytes / MIB) * MIB);

export async function openBlockController(environment: ControllerEnvironment): Promise<ControllerDriver> {
  const exports = new Exports(environment);
  await exports.resume();
  return new BlockController(environment, exports);
}

class BlockController implements ControllerDriver {
  readonly #dir: string;
  readonly #host: string;
  readonly #exports: Exports;

  constructor({ dir, address }: ControllerEnvironment, exports: Exports) {
    this.#dir = dir;
    this.#host = address;
    this.#exports = exports;
  }

  create: ControllerDriver["create"] = async ({ name, capacityBytes, parameters }, signal) => {
    const [unknown] = Object.keys(parameters);
    if (unknown !== undefined) throw new Error(`the block driver has no parameter "${unknown}"`);
    const dir = this.#dirOf(name);
    if (!(await readState(dir))) await this.#format(name, imageBytesFor(capacityBytes), signal);
    return { handle: name, attributes: { host: this.#host }, capacityBytes: (await stat(join(dir, IMAGE))).size };
  };

  /** The directory gets its name when it is whole, so nothing that has been used is ever formatted. */
  async #format(handle: string, sizeBytes: number, signal: AbortSignal): Promise<void> {
    for (const program of ["nbdkit", "mkfs.ext4"] as const) requireProgram(program);
    const draft = join(this.#dir, `.${handle}`);
    const [image, content] = [join(draft, IMAGE), join(draft, "content")];
    await rm(draft, { recursive: true, force: true });
    await mkdir(join(content, FILES), { recursive: true });
    await chmod(join(content, FILES), 0o777);
    await writeFile(image, "", { mode: 0o600 });
    await truncate(image, sizeBytes);
    const options = ["-q", "-b", "4096", "-m", "0", "-E", "lazy_journal_init=1", "-d", content];
    await run("mkfs.ext4", [...options, image], { signal, timeoutMs: 120_000 });
    await rm(content, { recursive: true });
    await writeState(draft, { epoch: 0 });
    await rename(draft, this.#dirOf(handle));
    await syncPath(this.#dir);
  }

  delete(volume: DriverVolume, signal: AbortSignal): Promise<void> {
    return this.#withState(volume, signal, async (state, dir) => {
      if (state?.grant) throw new Error(`it is still attached to node ${state.grant.nodeName}`);
      await this.#exports.apply(volume.handle, signal);
      await rm(dir, { recursive: true, force: true });
    });
  }

  /** An open connection keeps the size that it began with. */
  expand(volume: DriverVolume, capacityBytes: number, signal: AbortSignal): Promise<number> {
    return this.#withState(volume, signal, async (state, dir) => {
      if (!state) throw this.#missing(volume);
      const image = join(dir, IMAGE);
      const sizeBytes = Math.max((await stat(image)).size, imageBytesFor(capacityBytes));
      await truncate(image, sizeBytes);
      await syncPath(image);
      return sizeBytes;
    });
  }

  publish(volume: DriverVolume, nodeName: string, signal: AbortSignal): Promise<Attributes> {
    const { handle } = volume;
    return this.#withState(volume, signal, async (state, dir) => {
      if (!state) throw this.#missing(volume);
      let { epoch, grant } = state;
      if (grant && grant.nodeName !== nodeName) throw new Error(`it is still attached to node ${grant.nodeName}`);
      if (!grant) {
        // The last fence may have been stored and not carried out.
        await this.#exports.apply(handle, signal);
        epoch++;
        grant = { nodeName, port: this.#exports.reservePort(handle), key: randomBytes(32).toString("hex") };
        await writeState(dir, { epoch, grant });
      }
      await this.#exports.apply(handle, signal);
      return { host: this.#host, port: `${grant.port}`, epoch: `${epoch}`, key: grant.key };
    });
  }

  /** The fence. The grant is withdrawn on disk first, so that no restart brings the export back. */
  unpublish(volume: DriverVolume, nodeName: string, signal: AbortSignal): Promise<void> {
    return this.#withState(volume, signal, async (state, dir) => {
      if (state?.grant && state.grant.nodeName !== nodeName) return;
      if (state?.grant) await writeState(dir, { epoch: state.epoch });
      await this.#exports.apply(volume.handle, signal);
    });
  }

  /** Another host's volume is an error, even to fence or delete: its absence here proves nothing. */
  async #withState<T>(
    { handle, attributes: { host = this.#host } }: DriverVolume,
    signal: AbortSignal,
    work: (state: VolumeState | undefined, dir: string) => Promise<T>,
  ): Promise<T> {
    const dir = this.#dirOf(handle);
    return this.#exports.turns.take(handle, signal, async () => {
      const state = await readState(dir);
      if (state || host === this.#host) return work(state, dir);
      throw new Error(`it is on storage host ${host}, whose server must lead for this; ${this.#host} leads now`);
    });
  }

  #missing({ handle }: DriverVolume): Error {
    return new Error(`storage host ${this.#host} has no volume at ${this.#dirOf(handle)}`);
  }

  #dirOf(handle: string): string {
    if (!HANDLE.test(handle)) throw new Error(`"${handle}" is no handle of a block volume: it must be a plain name`);
    return join(this.#dir, handle);
  }
}
