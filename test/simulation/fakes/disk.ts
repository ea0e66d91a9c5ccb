// A machine's files and mounts, in memory, behind as much of `node:fs` as Underway uses. Links are kept, not followed.
import { basename, dirname, resolve } from "node:path";

export interface Entry {
  /** Of a directory, a file and a link. */
  readonly children?: Map<string, Entry>;
  content?: Buffer;
  readonly target?: string;
  /** What hides this directory. */
  mount?: Mount;
}

export interface Mount {
  readonly root: Entry;
  readonly sizeBytes?: number;
  /** Set if a storage driver has made it. */
  readonly session?;
}

export const directory = (): Entry => ({ children: new Map() });

function failure(code: string, path: string): Error {
  return Object.assign(new Error(`${code}: '${path}'`), { code });
}

export class Disk {
  /** By path. */
  readonly mounts = new Map<string, Mount>();
  /** Told of each path that appears or goes. */
  readonly listeners = new Set<(path: string) => void>();
  readonly #root = directory();

  #find(path: string): Entry | undefined {
    let entry: Entry | undefined = this.#root;
    for (const name of resolve("/", path).split("/"))
      if (name) entry = (entry?.mount?.root ?? entry)?.children?.get(name);
    return entry;
  }

  #get(path: string): Entry {
    const entry = this.#find(path);
    if (!entry) throw failure("ENOENT", path);
    return entry.mount?.root ?? entry;
  }

  #childrenOf(path: string): Map<string, Entry> {
    const { children } = this.#get(path);
    if (!children) throw failure("ENOTDIR", path);
    return children;
  }

  #place(path: string, entry: Entry | undefined): void {
    const children = this.#childrenOf(dirname(path));
    if (entry) children.set(basename(path), entry);
    else children.delete(basename(path));
    for (const listener of this.listeners) listener(path);
  }

  mountsUnder(path: string): string[] {
    return [...this.mounts.keys()].filter((target) => `${target}/`.startsWith(`${path}/`));
  }

  /** The mount that a path lies in. */
  mountOf(path: string): Mount | undefined {
    return this.mounts.get(path) ?? (path === "/" ? undefined : this.mountOf(dirname(path)));
  }

  mount(path: string, mount: Mount): void {
    this.#get(path);
    this.#find(path).mount = mount;
    this.mounts.set(path, mount);
  }

  unmount(path: string): void {
    if (this.mounts.delete(path)) this.#find(path).mount = undefined;
  }

  readonly reads = {
    existsSync: (path) => !!this.#find(path),
    realpathSync: (path) => (this.#get(path), path),
    readdirSync: (path) => [...this.#childrenOf(path).keys()].toSorted(),
    readFileSync: (path, encoding) => {
      const { content } = this.#get(path);
      if (!content) throw failure("EISDIR", path);
      return encoding ? content.toString() : content;
    },
    readlinkSync: (path) => {
      const { target } = this.#get(path);
      if (target === undefined) throw failure("EINVAL", path);
      return target;
    },
    statSync: (path, { throwIfNoEntry = true } = {}) => {
      if (!throwIfNoEntry && !this.#find(path)) return undefined;
      const { children, content, target } = this.#get(path);
      const kind = { isDirectory: () => !!children, isFile: () => !!content, isSymbolicLink: () => !!target };
      return { ...kind, dev: this.mountOf(path), size: content?.length ?? 0 };
    },
    lstatSync: (path, options) => this.reads.statSync(path, options),
    statfsSync: (path) => ({ bsize: 1, blocks: this.mountOf(path)?.sizeBytes ?? 2 ** 36 }),
    // Owners and modes are not kept.
    chmodSync: (path) => void this.#get(path),
    chownSync: (path) => void this.#get(path),
  };

  readonly writes = {
    mkdirSync: (path, { recursive = false } = {}) => {
      if (recursive && this.#find(path)?.children) return;
      if (this.#find(path)) throw failure("EEXIST", path);
      if (recursive) this.writes.mkdirSync(dirname(path), { recursive });
      this.#place(path, directory());
    },
    writeFileSync: (path, data, { flag = "w" } = {}) => {
      const old = this.#find(path);
      if (old?.children) throw failure("EISDIR", path);
      const kept = flag === "a" && old ? [old.content] : [];
      this.#place(path, { content: Buffer.concat([...kept, Buffer.from(data)]) });
    },
    symlinkSync: (target, path) => this.#place(path, { target }),
    renameSync: (from, to) => {
      if (this.#find(to)?.children && !this.#get(from).children) throw failure("EISDIR", to);
      this.#place(to, this.#get(from));
      this.#place(from, undefined);
    },
    rmSync: (path, { force = false, recursive = false } = {}) => {
      if (force && !this.#find(path)) return;
      if (this.#get(path).children && !recursive) throw failure("ERR_FS_EISDIR", path);
      if (this.mountsUnder(path).length > 0) throw failure("EBUSY", path);
      this.#place(path, undefined);
    },
  };
}
