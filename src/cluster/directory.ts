import { createHash } from "node:crypto";
import { chmodSync, chownSync, existsSync, lchownSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { hasCode } from "../linux/libc.ts";
import { isRootless } from "../linux/rootless.ts";

/** The same for root and for the user behind sudo, so that both mean one cluster. */
export const DEFAULT_DIR = "/var/lib/underway/default";

/** An ordinary user means a cluster of their own, unless they have only the one that they started with sudo. */
export function defaultDir(): string {
  const uid = process.geteuid?.();
  if (uid === 0 && !isRootless) return DEFAULT_DIR;
  const own = resolve(process.env["XDG_DATA_HOME"] || join(homeOrRoot(), ".local/share"), "underway/default");
  return !existsSync(own) && existsSync(DEFAULT_DIR) && statSync(DEFAULT_DIR).uid === uid ? DEFAULT_DIR : own;
}

/** A user may have neither HOME nor an account, as in a container. */
function homeOrRoot(): string {
  try {
    return homedir();
  } catch {
    return "/";
  }
}

/** A file of this name marks a directory as a cluster's. It is the first to be written and the last to be removed. */
export const SETTINGS_FILE = "underway.json";

/** Where each piece of a cluster's state lives. */
export class ClusterDir {
  readonly path: string;
  readonly settings: string;
  readonly credentials: string;
  readonly kubeconfig: string;
  /** The CA's certificate alone, for clients such as curl and `oc login`. */
  readonly caCert: string;
  readonly store: string;
  readonly images: string;
  readonly registry: string;
  /** What the server's side of the storage drivers keeps. */
  readonly storage: string;
  readonly logs: string;
  /** What is true only while the cluster runs: process ids and the place of its cgroups. */
  readonly run: string;

  constructor(path: string) {
    this.path = resolve(path);
    this.settings = join(this.path, SETTINGS_FILE);
    this.credentials = join(this.path, "credentials.json");
    this.kubeconfig = join(this.path, "kubeconfig");
    this.caCert = join(this.path, "ca.crt");
    this.store = join(this.path, "store", "cluster.db");
    this.images = join(this.path, "images");
    this.registry = join(this.path, "registry");
    this.storage = join(this.path, "storage");
    this.logs = join(this.path, "logs");
    this.run = join(this.path, "run");
  }

  node(name: string): string {
    return join(this.path, "nodes", name);
  }

  log(component: string): string {
    return join(this.logs, `${component}.log`);
  }

  /**
   * Names the cluster's cgroup, link and nftables table. It follows the directory's inode, so it survives a rename, and
   * a copy of a running cluster's directory has no hold on the original.
   */
  id(): string {
    const { dev, ino } = statSync(this.path, { bigint: true });
    return createHash("sha256").update(`${dev}:${ino}`).digest("hex").slice(0, 10);
  }

  cgroupName(): string {
    return `underway-${this.id()}`;
  }

  /** Throws if the caller may not look. */
  holdsCluster(): boolean {
    try {
      return statSync(this.settings).isFile();
    } catch (error) {
      if (hasCode(error, "ENOENT", "ENOTDIR")) return false;
      if (hasCode(error, "EACCES")) throw new Error(`${this.path} belongs to another user; run this with sudo.`);
      throw error;
    }
  }

  requireCluster(): void {
    if (this.holdsCluster()) return;
    throw new Error(`There is no cluster in ${this.path}; start one with "underway up", or name another with --dir.`);
  }

  /** Makes the directory if need be. Returns the topmost directory that this made. */
  make(): string | undefined {
    if (existsSync(this.path) && !statSync(this.path).isDirectory()) {
      throw new Error(`${this.path} is not a directory; name another with --dir.`);
    }
    return mkdirSync(this.path, { recursive: true, mode: 0o755 });
  }

  /** Makes a subdirectory that the cluster's owner can read without sudo. */
  makeOwned(path: string): void {
    const { uid, gid } = statSync(this.path);
    mkdirSync(path, { recursive: true });
    lchownSync(path, uid, gid);
  }

  /** Takes an empty directory for a new cluster. Under sudo it goes to the invoking user, whose clients write there. */
  claim(): void {
    if (readdirSync(this.path).some((name) => name !== `${SETTINGS_FILE}.new`)) {
      throw new Error(`${this.path} holds other files and no cluster; name a new or empty directory with --dir.`);
    }
    chmodSync(this.path, 0o700);
    const { SUDO_UID = "", SUDO_GID = "" } = isRootless ? {} : process.env;
    if (/^\d+$/.test(SUDO_UID) && /^\d+$/.test(SUDO_GID)) chownSync(this.path, Number(SUDO_UID), Number(SUDO_GID));
  }
}
