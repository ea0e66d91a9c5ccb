// What a pod with `hostUsers: false` needs: a range of ids, and mounts that give its files to that range.
import { createHash } from "node:crypto";
import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { rm, rmdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { bindMount, mountCall, MountFlag, unmount } from "../../linux/mount.ts";
import { type IdRange, mountIdmapped } from "../../linux/user-namespaces.ts";

export const IDS_PER_POD = 65_536;
/** The ranges lie above those of OpenShift's projects, and below 2^31, where programs begin to take an id for negative. */
const FIRST_RANGE = Math.ceil(2_000_000_000 / IDS_PER_POD);
const RANGES = 2 ** 31 / IDS_PER_POD - FIRST_RANGE;

/** The search starts at a hash, so that the nodes of one machine seldom choose the same range. */
export function freeRange(podUid: string, taken: readonly IdRange[]): IdRange {
  const start = createHash("sha256").update(podUid).digest().readUInt32BE();
  for (let tried = 0; tried < RANGES; tried++) {
    const first = (FIRST_RANGE + ((start + tried) % RANGES)) * IDS_PER_POD;
    if (!taken.some((range) => range.first === first)) return { first, count: IDS_PER_POD };
  }
  throw new Error(`all ${RANGES} ranges of user ids are in use`);
}

/** runc sets a container up as the pod's root, who is nobody on the machine and cannot enter the node's directory. */
const STAGES = "/run/underway/userns";

/** Where the mounts of one container lie while runc creates it. */
export class Stage {
  readonly #dir: string;
  #count = 0;

  constructor(containerDir: string) {
    this.#dir = join(STAGES, basename(containerDir));
  }

  open({ first }: IdRange): void {
    mkdirSync(STAGES, { recursive: true });
    if (statSync(STAGES).dev === statSync(dirname(STAGES)).dev) {
      chmodSync(dirname(STAGES), 0o755);
      mountCall.call(STAGES, "tmpfs", STAGES, "tmpfs", 0, "mode=711");
      mountCall.call(STAGES, "none", STAGES, null, MountFlag.private, null);
    }
    mkdirSync(this.#dir);
    chownSync(this.#dir, 0, first);
    chmodSync(this.#dir, 0o710);
  }

  /** Resolves to where the pod's root finds the source, with its owners mapped into the user namespace. */
  async map(source: string, namespace: string, readOnly = false): Promise<string> {
    const target = join(this.#dir, String(this.#count++));
    if (statSync(source).isDirectory()) mkdirSync(target);
    else writeFileSync(target, "");
    await mountIdmapped(source, target, namespace, readOnly);
    return target;
  }

  async showRoot(rootfs: string): Promise<string> {
    const target = join(this.#dir, "rootfs");
    mkdirSync(target);
    await bindMount(rootfs, target);
    return target;
  }

  /** A container that has been created has its own mounts. The empty root stays, because `runc exec` starts there. */
  async release(): Promise<void> {
    await Promise.all(this.#entries().map((path) => unmount(path, { lazy: true })));
  }

  /** Never recursively: what failed to unmount is somebody's volume. */
  async remove(): Promise<void> {
    if (!existsSync(this.#dir)) return;
    await this.release();
    for (const path of this.#entries()) await (statSync(path).isDirectory() ? rmdir(path) : rm(path));
    await rmdir(this.#dir);
  }

  #entries(): string[] {
    return existsSync(this.#dir) ? readdirSync(this.#dir).map((name) => join(this.#dir, name)) : [];
  }
}
