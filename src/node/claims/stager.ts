// The drivers' volumes on this node, each mounted once for all its pods and unmounted after the last.
//
//   ID.json     the volume's record
//   ID/mount    where its driver mounts it
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Informer } from "../../client/informer.ts";
import { hasCode } from "../../linux/libc.ts";
import { mountsUnder } from "../../linux/mount.ts";
import { withDeadline } from "../../model/abort.ts";
import { backOffMs, sleep, unlessAborted } from "../../model/clock.ts";
import { Node, PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import { VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { equal } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { isAttachedTo, isInUseOn } from "../../model/storage.ts";
import { type Index, Table } from "../../model/table.ts";
import type { LoopEnvironment } from "../../reconcile/loop.ts";
import type { Attributes, NodeDriver, Staging } from "../../storage/driver.ts";
import type { Drivers } from "../../storage/drivers.ts";
import { Turns } from "../../storage/turns.ts";
import { readRecord, writeRecord } from "../runtime/records.ts";
import type { Staged, StageRequest, Stager } from "./claims.ts";
import { hangs, probe } from "./touch.ts";

const REPORT_TIMEOUT_MS = 10_000;
const UNMOUNT_TIMEOUT_MS = 60_000;
const LONGEST_RETRY_MS = 5000;

const byUser: Index<Staged> = ({ users }) => users;

export class DriverStager implements Stager {
  readonly staged = new Table<Staged>();
  readonly #dir: string;
  readonly #drivers: Drivers<NodeDriver>;
  readonly #ownNode: Informer<Node>;
  readonly #environment: LoopEnvironment;
  readonly #turns = new Turns();
  readonly #unmounting = new Set<string>();
  /** Pod UIDs. */
  readonly #unkillable = new Set<string>();

  constructor(dir: string, drivers: Drivers<NodeDriver>, ownNode: Informer<Node>, environment: LoopEnvironment) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    this.#dir = realpathSync(dir);
    this.#drivers = drivers;
    this.#ownNode = ownNode;
    this.#environment = environment;
    for (const name of readdirSync(dir).filter((entry) => entry.endsWith(".json"))) {
      const record = readRecord<Staged>(join(dir, name));
      if (record) this.staged.set(record.uniqueName, record);
    }
    for (const uniqueName of this.staged.keys()) void this.#unmountIfUnused(uniqueName);
  }

  async acquire(podUid: string, request: StageRequest, signal: AbortSignal): Promise<string> {
    const { claim, volumeName, uniqueName, driver, volume } = request;
    await this.#untilJoinable(podUid, uniqueName, signal);
    const others = this.staged.get(uniqueName)?.users.filter((uid) => uid !== podUid) ?? [];
    if (request.isSolePod && others.length > 0)
      throw new Error(`another pod uses the ReadWriteOncePod volume ${volumeName}`);
    this.#save({ ...this.staged.get(uniqueName), claim, volumeName, uniqueName, driver, users: [...others, podUid] });
    const publishContext = await unlessAborted(this.#publishContext(request), signal);
    const node = await this.#drivers.open(driver);
    return this.#turns.take(uniqueName, signal, async () => {
      // What was mounted under an earlier attachment has been cut off.
      const earlier = this.staged.get(uniqueName)?.staging;
      if (earlier && !equal(earlier.publishContext, publishContext)) await node.unstage(earlier, signal);
      const staging = { volume, publishContext, path: join(this.#pathOf(uniqueName), "mount") };
      this.#change(uniqueName, { staging, problem: undefined });
      mkdirSync(dirname(staging.path), { recursive: true });
      // Not recursive, which would examine a mount that is there already, and may hang.
      if (!readdirSync(dirname(staging.path)).includes("mount")) mkdirSync(staging.path);
      const files = await node.stage(staging, signal);
      await this.#expand(node, staging, request, signal);
      return files;
    });
  }

  /** A new user of a volume that hangs could do nothing with it, and would keep it from being cut off from the old ones. */
  async #untilJoinable(podUid: string, uniqueName: string, signal: AbortSignal): Promise<void> {
    const { staging, driver, users = [] } = this.staged.get(uniqueName) ?? {};
    if (!staging || users.length === 0 || users.includes(podUid)) return;
    if (this.#drivers.named(driver)?.capabilities.boundToNode) return;
    await probe(staging.path, signal).catch((error: unknown) => {
      // An error is an answer too: staging mends a mount that is broken.
      if (signal.aborted || hasCode(error, "ETIMEDOUT"))
        throw new Error("its mount on this node does not answer", { cause: error });
    });
  }

  /** The API must say that the volume is in use here before it is mounted, or it could be given to another node. */
  async #publishContext({ attachment: name, uniqueName }: StageRequest): Promise<Attributes> {
    if (!name) return {};
    const { client } = this.#environment;
    const grants = (node: Node): boolean => isInUseOn(node, uniqueName) && isAttachedTo(node, uniqueName);
    const isGranted = (): boolean => this.#ownNode.table.all().some(grants);
    await this.#ownNode.until(isGranted, REPORT_TIMEOUT_MS);
    if (!isGranted()) throw new Error("the node could not report the volume as in use");
    const attachment = await client.get(VolumeAttachment, { name });
    // A deleted attachment lasts while a pod here needs it. Only the Node as it is now shows that it has not begun to end.
    const isEnding = isBeingDeleted(attachment) && !grants(await client.get(Node, { name: attachment.spec.nodeName }));
    if (!attachment.status?.attached || isEnding)
      throw new Error(`VolumeAttachment ${name} is being deleted, or is not attached`);
    return attachment.status.attachmentMetadata ?? {};
  }

  /** A file system that cannot grow still serves its pod. The claim goes on saying that it waits. */
  async #expand(
    node: NodeDriver,
    staging: Staging,
    { expansion, volumeName }: StageRequest,
    signal: AbortSignal,
  ): Promise<void> {
    const { client, log } = this.#environment;
    try {
      if (!expansion || !(await node.expand?.(staging, signal))) return;
      const status = { capacity: { storage: expansion.size }, allocatedResourceStatuses: null };
      const change = { metadata: { uid: expansion.uid }, status };
      await client.patch(PersistentVolumeClaim, expansion.claim, change, { subresource: "status", signal });
    } catch (error) {
      log.warn("cannot grow a volume's file system", { volume: volumeName, error: messageOf(error) });
    }
  }

  async cutOff(podUid: string, signal: AbortSignal): Promise<string[]> {
    this.#unkillable.add(podUid);
    const names = this.staged.lookup(byUser, podUid).map(async ({ uniqueName, volumeName, driver, staging }) => {
      const isDoomed = (): boolean => {
        const users = this.staged.get(uniqueName)?.users ?? [];
        return users.includes(podUid) && users.every((uid) => this.#unkillable.has(uid));
      };
      // On a busy machine a container is slow to die with nothing wrong with its volume.
      if (!staging || this.#drivers.named(driver)?.capabilities.boundToNode) return [];
      if (!isDoomed() || !(await hangs(staging.path))) return [];
      const node = await this.#drivers.open(driver);
      return this.#turns.take(uniqueName, signal, async () => {
        if (!isDoomed()) return [];
        await node.unstage(staging, signal);
        return [volumeName];
      });
    });
    return (await Promise.all(names)).flat();
  }

  release(podUid: string): void {
    this.#unkillable.delete(podUid);
    for (const { uniqueName, users } of this.staged.lookup(byUser, podUid)) {
      this.#change(uniqueName, { users: users.filter((uid) => uid !== podUid), lastUser: podUid });
      void this.#unmountIfUnused(uniqueName);
    }
  }

  /** Keeps trying, long after the pod has gone if need be. Until it succeeds the volume is reported as in use. */
  async #unmountIfUnused(uniqueName: string): Promise<void> {
    const { clock, signal } = this.#environment;
    if (this.#unmounting.has(uniqueName)) return;
    this.#unmounting.add(uniqueName);
    for (let failures = 1; this.#isUnused(uniqueName) && !signal.aborted; failures++) {
      try {
        await withDeadline(clock, UNMOUNT_TIMEOUT_MS, signal, (limit) =>
          this.#turns.take(uniqueName, limit, () => this.#unmount(uniqueName, limit)),
        );
      } catch (error) {
        this.#change(uniqueName, { problem: messageOf(error) });
        await sleep(clock, backOffMs(failures, 100, LONGEST_RETRY_MS), signal);
      }
    }
    this.#unmounting.delete(uniqueName);
  }

  async #unmount(uniqueName: string, signal: AbortSignal): Promise<void> {
    const record = this.staged.get(uniqueName);
    if (!record || !this.#isUnused(uniqueName)) return;
    const path = this.#pathOf(uniqueName);
    if (record.staging) await (await this.#drivers.open(record.driver)).unstage(record.staging, signal);
    // Removing files through a mount that is still there would remove the volume's.
    const [left] = await mountsUnder(path);
    if (left) throw new Error(`${left.target} is still mounted`);
    await rm(path, { recursive: true, force: true });
    if (!this.#isUnused(uniqueName)) return this.#change(uniqueName, { staging: undefined });
    rmSync(`${path}.json`, { force: true });
    this.staged.set(uniqueName, undefined);
  }

  #isUnused(uniqueName: string): boolean {
    return this.staged.get(uniqueName)?.users.length === 0;
  }

  #change(uniqueName: string, change: Partial<Staged>): void {
    const record = this.staged.get(uniqueName);
    if (record) this.#save({ ...record, ...change });
  }

  #save(record: Staged): void {
    if (equal(record, this.staged.get(record.uniqueName))) return;
    writeRecord(`${this.#pathOf(record.uniqueName)}.json`, record);
    this.staged.set(record.uniqueName, record);
  }

  /** Short, since a driver may keep a socket there. */
  #pathOf(uniqueName: string): string {
    return join(this.#dir, createHash("sha256").update(uniqueName).digest("hex").slice(0, 16));
  }
}
