// Unpacks what `oc start-build` uploads: a tar archive, plain or with gzip, or a zip archive.
import {
  closeSync,
  createReadStream,
  createWriteStream,
  linkSync,
  mkdirSync,
  openSync,
  readSync,
  rmSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { basename, dirname, join, normalize } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { createGunzip } from "node:zlib";
import tar from "tar-stream";
import yauzl from "yauzl";
import { inside } from "./files.ts";

type Entry = { readonly name: string } & (
  | { readonly type: "directory" }
  | { readonly type: "symlink" | "link"; readonly target: string }
  | { readonly type: "file"; readonly mode: number; readonly mtime?: Date; readonly content: AsyncIterable<unknown> }
);

const FILE_TYPE_BITS = 0o17_0000;
const SYMBOLIC_LINK = 0o12_0000;

/** Nothing is written outside `root`. Owners, set-id bits, devices and pipes are left out. */
export async function unpack(file: string, root: string): Promise<void> {
  const start = Buffer.alloc(4);
  const fd = openSync(file, "r");
  const length = readSync(fd, start);
  closeSync(fd);
  if (length === 0) throw new Error("it is empty");
  const magic = start.toString("hex");
  const entries = /^504b(0304|0506)/.test(magic) ? zipEntries(file) : tarEntries(file, magic.startsWith("1f8b"));
  for await (const entry of entries) await place(entry, root);
}

async function place(entry: Entry, root: string): Promise<void> {
  const name = normalize(entry.name.replace(/^\/+/, ""));
  if (name.split("/").includes("..")) throw new Error(`${entry.name} lies outside the archive's folder`);
  if (entry.type === "directory") return void mkdirSync(inside(root, name), { recursive: true });
  if (name === ".") throw new Error("one of its files has no name");
  const path = join(inside(root, dirname(name)), basename(name));
  mkdirSync(dirname(path), { recursive: true });
  rmSync(path, { force: true });
  if (entry.type !== "file") {
    return entry.type === "link" ? linkSync(inside(root, entry.target), path) : symlinkSync(entry.target, path);
  }
  await pipeline(entry.content, createWriteStream(path, { mode: entry.mode & 0o777 }));
  if (entry.mtime) utimesSync(path, entry.mtime, entry.mtime);
}

async function* tarEntries(file: string, isCompressed: boolean): AsyncGenerator<Entry> {
  const archive = tar.extract();
  // A failure of the pipeline ends the archive with it, and so comes out of the loop.
  pipeline([createReadStream(file), ...(isCompressed ? [createGunzip()] : []), archive]).catch(() => {});
  for await (const content of archive) {
    const { name, type, linkname, mode = 0o644, mtime } = content.header;
    if (type === "directory") yield { name, type };
    else if (type === "link" || type === "symlink") yield { name, type, target: linkname ?? "" };
    else if (type === "file" || type === "contiguous-file") yield { name, type: "file", mode, mtime, content };
    content.resume();
  }
}

async function* zipEntries(file: string): AsyncGenerator<Entry> {
  const zip = await promisify<string, yauzl.Options, yauzl.ZipFile>(yauzl.open)(file, { autoClose: false });
  try {
    const entries: yauzl.Entry[] = [];
    await new Promise((resolve, reject) => {
      zip.on("entry", (entry: yauzl.Entry) => entries.push(entry));
      zip.on("end", resolve).on("error", reject);
    });
    const open = promisify<yauzl.Entry, Readable>(zip.openReadStream.bind(zip));
    for (const entry of entries) {
      // An archive from Windows has no modes.
      const [name, mode] = [entry.fileName, entry.externalFileAttributes >>> 16 || 0o644];
      if (name.endsWith("/")) yield { name, type: "directory" };
      else if ((mode & FILE_TYPE_BITS) === SYMBOLIC_LINK)
        yield { name, type: "symlink", target: await text(await open(entry)) };
      else yield { name, type: "file", mode, mtime: entry.getLastModDate(), content: await open(entry) };
    }
  } finally {
    zip.close();
  }
}
