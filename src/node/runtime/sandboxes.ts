// A pod's sandbox. Its namespaces are pinned by mounts, so no process has to stay alive to keep them.
import { randomUUID } from "node:crypto";
import { chmodSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Cgroup, Limits } from "../../linux/cgroups.ts";
import { MountFlag, mountTmpfs, unmount } from "../../linux/mount.ts";
import { createNamespace, isPinned } from "../../linux/namespaces.ts";
import { isRootless } from "../../linux/rootless.ts";
import { createUserNamespace, type IdRange } from "../../linux/user-namespaces.ts";
import { Table } from "../../model/table.ts";
import { freeRange } from "./idmap.ts";
import type { Setting } from "./oci.ts";
import { readRecord, writeRecord } from "./records.ts";
import { SAME_IDS } from "./rootless.ts";
import type { Connection, Sandbox, SandboxSpec } from "./runtime.ts";

const SHARED_MEMORY_BYTES = 64 << 20;
const RECORD = "sandbox.json";

/** Within the node's directory. */
export const SANDBOXES_DIR = "sandboxes";

export function networkNamespaceOf(nodeDir: string, podUid: string): string {
  return join(nodeDir, SANDBOXES_DIR, podUid, "net");
}

export class Sandboxes {
  readonly table = new Table<Sandbox>();
  readonly #dir: string;
  readonly #cgroup: Cgroup;
  /** By pod UID, from before its sandbox is whole. */
  readonly #ranges = new Map<string, IdRange>();

  /** `cgroup` is the parent of the pods' own. */
  constructor(dir: string, cgroup: Cgroup) {
    this.#dir = dir;
    this.#cgroup = cgroup;
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    for (const podUid of this.podUids()) {
      const sandbox = readRecord<Sandbox>(this.path(podUid, RECORD));
      // Every sandbox pins this one, even if it is not used, so that it shows whether the mounts are still there.
      if (sandbox && isPinned(this.path(podUid, "uts"))) this.table.set(podUid, sandbox);
      if (sandbox?.ids) this.#ranges.set(podUid, sandbox.ids);
    }
  }

  /** Of broken sandboxes too. */
  podUids(): string[] {
    return readdirSync(this.#dir);
  }

  path(podUid: string, name = ""): string {
    return join(this.#dir, podUid, name);
  }

  async create(spec: SandboxSpec, connect: (namespacePath?: string) => Promise<Connection>): Promise<void> {
    const path = (name: string): string => this.path(spec.podUid, name);
    if (this.podUids().includes(spec.podUid)) await this.remove(spec.podUid);
    mkdirSync(path("shm"), { recursive: true });
    this.#cgroup.child(spec.podUid).create().setLimits(spec.limits);
    const ids = spec.ownUsers && !isRootless ? freeRange(spec.podUid, [...this.#ranges.values()]) : undefined;
    if (ids) this.#ranges.set(spec.podUid, ids);
    if (spec.ownUsers) await createUserNamespace(ids ?? SAME_IDS, path);
    createNamespace("uts", path("uts"));
    if (!spec.hostNetwork) createNamespace("net", path("net"));
    if (!spec.hostIpc) {
      createNamespace("ipc", path("ipc"));
      const flags = MountFlag.noSuid | MountFlag.noDev | MountFlag.noExec;
      await mountTmpfs(path("shm"), { sizeBytes: SHARED_MEMORY_BYTES, mode: 0o1777, flags });
    }
    const { address, hosts, resolvConf } = await connect(spec.hostNetwork ? undefined : path("net"));
    for (const [name, text] of Object.entries({ hosts, "resolv.conf": resolvConf, hostname: `${spec.hostname}\n` })) {
      writeFileSync(path(name), text);
      chmodSync(path(name), 0o644);
    }
    const sandbox = { ...spec, id: randomUUID(), address, ids };
    // Last, because a sandbox with a record is taken to be whole.
    writeRecord(path(RECORD), sandbox);
    this.table.set(spec.podUid, sandbox);
  }

  setLimits(podUid: string, limits: Limits): void {
    const sandbox = this.table.get(podUid);
    if (!sandbox) return;
    this.#cgroup.child(podUid).setLimits(limits);
    writeRecord(this.path(podUid, RECORD), { ...sandbox, limits });
    this.table.set(podUid, { ...sandbox, limits });
  }

  async remove(podUid: string): Promise<void> {
    await this.#cgroup.child(podUid).remove();
    rmSync(this.path(podUid, RECORD), { force: true });
    this.table.set(podUid, undefined);
    await Promise.all(
      ["user", "net", "ipc", "uts", "shm"].map((name) => unmount(this.path(podUid, name), { lazy: true })),
    );
    await rm(this.path(podUid), { recursive: true, force: true });
    this.#ranges.delete(podUid);
  }

  /** What every container of the sandbox joins and mounts. Its process namespace is not among them. */
  shared(
    { podUid, hostNetwork, hostIpc, ownUsers }: Sandbox,
    readOnly: boolean,
  ): Pick<Setting, "namespaces" | "files"> {
    const path = (name: string): string => this.path(podUid, name);
    return {
      namespaces: {
        ...(ownUsers ? { user: path("user") } : {}),
        ...(hostNetwork ? {} : { network: path("net"), uts: path("uts") }),
        ...(hostIpc ? {} : { ipc: path("ipc") }),
      },
      files: [
        { source: hostIpc ? "/dev/shm" : path("shm"), destination: "/dev/shm" },
        { source: path("hosts"), destination: "/etc/hosts" },
        { source: path("hostname"), destination: "/etc/hostname", readOnly },
        { source: path("resolv.conf"), destination: "/etc/resolv.conf", readOnly },
      ],
    };
  }
}
