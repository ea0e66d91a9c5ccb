// Unpacks one layer into an empty directory, in the form that overlayfs reads. Nobody else can reach the directory, so
// what is checked stays true; and each call is too short to be worth a trip to the thread pool.
import * as fs from "node:fs";
import { posix } from "node:path";
import { makeNode, setAttribute } from "../../linux/files.ts";
import { highestId, isRootless, OVERLAY_ATTRIBUTES } from "../../linux/rootless.ts";
import { messageOf } from "../../model/log.ts";
import { atMost, ByteReader, type Bytes } from "../../client/registry/bytes.ts";
import { readTar, type TarEntry } from "./tar.ts";

const WHITEOUT = ".wh.";
const OPAQUE = ".wh..wh..opq";
const MOST_LINKS = 40;
/** Of one layer, as a plain tar archive. One that holds a language model has tens of gigabytes. */
const LIMITS = { bytes: 128 * 2 ** 30, entries: 2_000_000 };
const NODE_TYPES = { char: fs.constants.S_IFCHR, block: fs.constants.S_IFBLK, fifo: fs.constants.S_IFIFO };

/** An image does not get to instruct overlayfs, or to label files for the host. */
const RESERVED_ATTRIBUTE = /^(trusted\.|user\.overlay\.|security\.selinux$)/;

/** Reads the plain tar data to its very end, and resolves to the size of the files in it. */
export async function unpackLayer(tar: Bytes, root: string, limits: typeof LIMITS = LIMITS): Promise<number> {
  const tooLarge = (): Error => new Error(`it unpacks to more than the limit of ${limits.bytes} bytes`);
  const reader = new ByteReader(atMost(tar, limits.bytes, tooLarge));
  const layer = new Layer(root);
  let sizeBytes = 0;
  let entries = 0;
  try {
    for await (const entry of readTar(reader)) {
      if (entry.offset + entry.size > limits.bytes) throw tooLarge();
      // One name can imply a thousand directories.
      if (Math.max(++entries, layer.directoryCount) > limits.entries)
        throw new Error(`it has more than the limit of ${limits.entries} entries`);
      sizeBytes += entry.size;
      await layer.add(entry).catch((cause: unknown) => {
        const name = JSON.stringify(Buffer.from(entry.name, "latin1").toString());
        throw new Error(`cannot unpack ${name}: ${messageOf(cause)}`, { cause });
      });
    }
    await reader.skip();
  } finally {
    await reader.close();
  }
  layer.finish();
  return sizeBytes;
}

/** Its paths are in latin1, like the entries', and start with a slash unless they are the root, which is "". */
class Layer {
  readonly #root: Buffer;
  /** Every directory, none reached through a link, with the time that it gets once nothing more is added to it. */
  readonly #directories = new Map<string, number>([["", 0]]);
  readonly #whiteouts = new Set<string>();

  constructor(root: string) {
    this.#root = Buffer.from(root);
    fs.mkdirSync(root);
    fs.chmodSync(root, 0o755);
  }

  get directoryCount(): number {
    return this.#directories.size;
  }

  async add(entry: TarEntry): Promise<void> {
    const { parent, base } = this.#locate(entry.name);
    if (base === OPAQUE) return this.#makeOpaque(parent);
    if (base.startsWith(WHITEOUT + WHITEOUT)) return;
    if (base.startsWith(WHITEOUT)) return this.#whiteOut(parent, base.slice(WHITEOUT.length));
    if (!base && entry.type !== "directory") throw new Error("the root must be a directory");

    const path = base ? `${parent}/${base}` : parent;
    const real = this.#real(path);
    if (entry.type === "directory") {
      if (!this.#directories.has(path)) this.#makeDirectory(path);
      this.#directories.set(path, entry.mtimeSeconds);
    } else {
      this.#remove(path);
      if (entry.type === "link") return this.#link(entry.linkName, real);
      if (entry.type === "file") await writeFile(real, entry.content);
      else if (entry.type === "symlink") fs.symlinkSync(Buffer.from(entry.linkName, "latin1"), real);
      // Only the machine's root makes devices. A container has its own /dev in any case.
      else if (isRootless && entry.type !== "fifo") return;
      else makeNode(real, NODE_TYPES[entry.type], entry.device);
    }
    describe(real, entry);
  }

  finish(): void {
    for (const [path, seconds] of this.#directories) fs.lutimesSync(this.#real(path), seconds, seconds);
  }

  #real(path: string): Buffer {
    return Buffer.concat([this.#root, Buffer.from(path, "latin1")]);
  }

  #locate(name: string): { parent: string; base: string } {
    const parts = posix.normalize(name.replace(/^\/+/, "")).split("/");
    if (parts[0] === ".." || name.includes("\0")) throw new Error(`${name} lies outside the layer`);
    const kept = parts.filter((part) => part && part !== ".");
    return { base: kept.pop() ?? "", parent: this.#enter(kept) };
  }

  /** Finds or makes a directory. Links are followed as the container would follow them, with the layer as the root. */
  #enter(parts: string[]): string {
    let path = "";
    let links = 0;
    for (let part = parts.shift(); part !== undefined; part = parts.shift()) {
      if (part === "..") path = path.slice(0, Math.max(0, path.lastIndexOf("/")));
      if (part === ".." || part === "." || part === "") continue;
      const next = `${path}/${part}`;
      if (!this.#directories.has(next)) {
        const found = fs.lstatSync(this.#real(next), { throwIfNoEntry: false });
        if (found?.isSymbolicLink()) {
          if (++links > MOST_LINKS) throw new Error("too many levels of symbolic links");
          const target = fs.readlinkSync(this.#real(next), "latin1");
          parts.unshift(...target.split("/"));
          if (target.startsWith("/")) path = "";
          continue;
        }
        if (found && !this.#whiteouts.has(next)) throw new Error(`${next} is not a directory`);
        this.#makeDirectory(next);
      }
      path = next;
    }
    return path;
  }

  #makeDirectory(path: string): void {
    const hidesLower = this.#whiteouts.has(path);
    this.#remove(path);
    fs.mkdirSync(this.#real(path));
    fs.chmodSync(this.#real(path), 0o755);
    this.#directories.set(path, 0);
    if (hidesLower) this.#makeOpaque(path);
  }

  #remove(path: string): void {
    this.#whiteouts.delete(path);
    if (!this.#directories.has(path)) {
      if (fs.lstatSync(this.#real(path), { throwIfNoEntry: false })) fs.unlinkSync(this.#real(path));
      return;
    }
    for (const name of fs.readdirSync(this.#real(path), "latin1")) this.#remove(`${path}/${name}`);
    fs.rmdirSync(this.#real(path));
    this.#directories.delete(path);
  }

  #makeOpaque(path: string): void {
    setAttribute(this.#real(path), `${OVERLAY_ATTRIBUTES}.opaque`, Buffer.from("y"));
  }

  /** A whiteout hides what lower layers have, and never what its own layer has. */
  #whiteOut(parent: string, name: string): void {
    if (["", ".", ".."].includes(name)) throw new Error("the whiteout names no file");
    const path = `${parent}/${name}`;
    if (this.#directories.has(path)) return this.#makeOpaque(path);
    if (fs.lstatSync(this.#real(path), { throwIfNoEntry: false })) return;
    makeNode(this.#real(path), NODE_TYPES.char, { major: 0, minor: 0 });
    this.#whiteouts.add(path);
  }

  #link(targetName: string, real: Buffer): void {
    const { parent, base } = this.#locate(targetName);
    const target = this.#real(`${parent}/${base}`);
    if (!fs.lstatSync(target, { throwIfNoEntry: false }))
      throw new Error(`it links to ${targetName}, which is not in its layer`);
    fs.linkSync(target, real);
  }
}

async function writeFile(real: Buffer, content: Bytes): Promise<void> {
  const fd = fs.openSync(real, "wx", 0o600);
  try {
    for await (const piece of content) fs.writeFileSync(fd, piece);
  } finally {
    fs.closeSync(fd);
  }
}

/** The owner comes first, because changing it clears set-id bits and capabilities. */
function describe(real: Buffer, { type, uid, gid, mode, attributes, mtimeSeconds }: TarEntry): void {
  if (isRootless && Math.max(uid, gid) > highestId)
    throw new Error(`its owner ${uid}:${gid} does not exist in a rootless cluster, whose ids end at ${highestId}`);
  fs.lchownSync(real, uid, gid);
  if (type !== "symlink") fs.chmodSync(real, mode);
  for (const [name, value] of attributes) {
    if (RESERVED_ATTRIBUTE.test(name)) continue;
    try {
      setAttribute(real, name, value);
    } catch (error) {
      // Archives made on other systems carry attributes that Linux has no place for.
      if (name === "security.capability") throw error;
    }
  }
  fs.lutimesSync(real, mtimeSeconds, mtimeSeconds);
}
