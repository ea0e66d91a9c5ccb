// What the kernel and the disk say of a local cluster, whatever its API does. It looks only at that cluster's own cgroup.
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { readSettings } from "../../src/cluster/settings.ts";
import { stateOf } from "../../src/cluster/supervisor.ts";
import { findCgroup } from "../../src/linux/cgroups.ts";

const BLOCK = "block.underway.dev";
/** What the workloads run. A container that its runtime is still making is none yet. */
const PROGRAMS = /^(sh|dd|sleep|httpd|wget)$/;
const ESTABLISHED = "01";

/** A process or a folder may go at any moment. */
function unlessGone(read, otherwise) {
  try {
    return read();
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return otherwise;
    throw error;
  }
}

export const textOf = (path) => unlessGone(() => readFileSync(path, "utf8"), "");
export const namesIn = (path) => unlessGone(() => readdirSync(path), []);

/** A scan takes time, so two things in it need not have existed together. Those that are in two scans have. */
function twice(scan) {
  const [first, second] = [scan(), scan()].map((items) => new Map(items.map((item) => [JSON.stringify(item), item])));
  return [...second].filter(([key]) => first.has(key)).map(([, item]) => item);
}

export class Machine {
  readonly nodes: { name: string; address: string }[];
  readonly #dir: ClusterDir;
  readonly #ownEtc: Set<string>;

  constructor(path: string) {
    this.#dir = new ClusterDir(path);
    this.nodes = readSettings(this.#dir).nodes;
    this.#ownEtc = new Set(this.#etc().map(({ path: file }) => file));
  }

  /** Of the server or of a node's agent, once that has started. */
  pidOf(component: string): number | undefined {
    const { state, process } = stateOf(this.#dir, component);
    return state === "running" ? process.pid : undefined;
  }

  containers(): { node: string; podUid: string; run: string }[] {
    return twice(() =>
      this.#processes(PROGRAMS).flatMap((pid) => {
        const [, node, podUid, run] =
          /\/(node-\d+)\/pods\/([^/\n]+)\/([^/\n]+)/.exec(textOf(`/proc/${pid}/cgroup`)) ?? [];
        return run ? { node, podUid, run } : [];
      }),
    );
  }

  /** The processes that serve block volumes. */
  exports(): { pid: number; handle: string }[] {
    return this.#processes(/^nbdkit$/).flatMap((pid) => {
      const handle = /\0file=.*\/([^/]+)\/disk\.img\0/.exec(textOf(`/proc/${pid}/cmdline`))?.[1];
      return handle ? { pid, handle } : [];
    });
  }

  /** A node can write to a block volume while an export of it has a connection from there. */
  writers(): { node: string; handle: string }[] {
    return twice(() =>
      this.exports().flatMap(({ pid, handle }) => {
        const peers = peersOf(pid);
        return this.nodes.filter(({ address }) => peers.includes(address)).map(({ name }) => ({ node: name, handle }));
      }),
    );
  }

  strayHostPaths(): { node: string; path: string }[] {
    return this.#etc().filter(({ path }) => !this.#ownEtc.has(path));
  }

  hasHostPath(node: string, path: string): boolean {
    return existsSync(path) || this.#etc().some((entry) => entry.node === node && entry.path === path);
  }

  holdings() {
    const onNodes = this.nodes.flatMap(({ name }) =>
      ["sandboxes", "volumes"].flatMap((folder) =>
        namesIn(join(this.#dir.node(name), folder)).map((podUid) => ({ what: `on ${name}, the ${folder}`, podUid })),
      ),
    );
    const handles = namesIn(join(this.#dir.storage, BLOCK)).filter((name) => !name.startsWith("."));
    return [
      ...onNodes,
      ...this.containers().map(({ node, podUid }) => ({ what: `on ${node}, a container`, podUid })),
      ...handles.map((handle) => ({ what: "the data", handle })),
    ];
  }

  /** What has been written to each node's overlay of /etc. */
  #etc() {
    return this.nodes.flatMap(({ name: node }) =>
      readdirSync(join(this.#dir.node(node), "etc/upper")).map((name) => ({ node, path: `/etc/${name}` })),
    );
  }

  #processes(names: RegExp): number[] {
    const pids = findCgroup(this.#dir.cgroupName(), this.#dir.run).processes();
    return pids.filter((pid) => names.test(textOf(`/proc/${pid}/comm`).trim()));
  }
}

/** The IPv4 addresses that a process has TCP connections with. */
function peersOf(pid: number): string[] {
  const open = namesIn(`/proc/${pid}/fd`).map((fd) => unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`), ""));
  return textOf(`/proc/${pid}/net/tcp`)
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .filter((fields) => fields[3] === ESTABLISHED && open.includes(`socket:[${fields[9]}]`))
    .map((fields) => Buffer.from(fields[2].slice(0, 8), "hex").reverse().join("."));
}
