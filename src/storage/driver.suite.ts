// The cases that every driver passes.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { mountsUnder } from "../linux/mount.ts";
import { run } from "../linux/run.ts";
import type { Attributes, ControllerDriver, Driver, DriverVolume, NodeDriver, Staging } from "./driver.ts";

export interface DriverUnderTest {
  /** A directory for staging paths. */
  readonly dir: string;
  readonly parameters: Attributes;
  /** Each call opens the side afresh on the same state, as a restarted process does. */
  openController(): Promise<ControllerDriver>;
  openNode(nodeName: string): Promise<NodeDriver>;
}

const MIB = 2 ** 20;
const SIZE_BYTES = 32 * MIB;

export function driverSuite({ name, capabilities }: Driver, subject: () => DriverUnderTest): void {
  const { signal } = new AbortController();
  const otherNode = capabilities.boundToNode ? "node-1" : "node-2";

  async function create(volumeName = `pvc-${randomUUID()}`): Promise<DriverVolume> {
    const { parameters } = subject();
    const request = {
      name: volumeName,
      capacityBytes: SIZE_BYTES,
      accessModes: ["ReadWriteOnce" as const],
      parameters,
    };
    const volume = { ...(await (await subject().openController()).create(request, signal)), mountOptions: [] };
    onTestFinished(() => remove(volume));
    return volume;
  }

  async function remove(volume: DriverVolume): Promise<void> {
    if (capabilities.boundToNode) await (await subject().openNode("node-1")).delete?.(volume.handle, signal);
    await (await subject().openController()).delete(volume, signal);
  }

  /** Publishes and stages. */
  async function use(volume: DriverVolume, nodeName: string) {
    const [controller, node] = await Promise.all([subject().openController(), subject().openNode(nodeName)]);
    const path = join(mkdtempSync(join(subject().dir, "staging-")), "mount");
    mkdirSync(path);
    const publishContext = (await controller.publish?.(volume, nodeName, signal)) ?? {};
    const staging: Staging = { volume, path, publishContext };
    let isReleased = false;
    const release = async (): Promise<void> => {
      isReleased = true;
      await (await subject().openNode(nodeName)).unstage(staging, signal);
      await (await subject().openController()).unpublish?.(volume, nodeName, signal);
    };
    onTestFinished(() => (isReleased ? undefined : release()));
    return { controller, node, staging, release, files: await node.stage(staging, signal) };
  }

  const writeSynced = (file: string, text: string): Promise<string> =>
    run("dd", [`of=${file}`, "conv=fsync", "status=none"], { input: text });

  describe(`the driver ${name}`, () => {
    test("has the calls that its capabilities promise", async () => {
      const [controller, node] = await Promise.all([subject().openController(), subject().openNode("node-1")]);
      expect("publish" in controller && "unpublish" in controller).toBe(capabilities.needsAttachment);
      expect("expand" in node).toBe(capabilities.expandsOnNode);
      expect("delete" in node).toBe(capabilities.boundToNode);
    });

    test("refuses a parameter that it does not know, by name", async () => {
      const parameters = { ...subject().parameters, colour: "red" };
      const request = { name: "pvc-refused", capacityBytes: SIZE_BYTES, accessModes: [], parameters };
      await expect((await subject().openController()).create(request, signal)).rejects.toThrow("colour");
    });

    test("keeps data from one use to the next, apart from other volumes, and leaves no mount", async () => {
      const volume = await create();
      expect(volume.capacityBytes).toBeGreaterThanOrEqual(SIZE_BYTES);
      const first = await use(volume, "node-1");
      writeFileSync(join(first.files, "kept"), "data");
      const unrelated = await use(await create(), "node-1");
      expect(existsSync(join(unrelated.files, "kept"))).toBe(false);
      await first.release();
      expect(await mountsUnder(join(first.staging.path, ".."))).toEqual([]);
      expect(readFileSync(join((await use(volume, otherNode)).files, "kept"), "utf8")).toBe("data");
    });

    test("takes every call twice, from a restarted process too", async () => {
      const volumeName = `pvc-${randomUUID()}`;
      const volume = await create(volumeName);
      const { staging, files, release } = await use(volume, "node-1");
      writeFileSync(join(files, "kept"), "data");
      expect(await create(volumeName)).toEqual(volume);
      const controller = await subject().openController();
      expect((await controller.publish?.(volume, "node-1", signal)) ?? {}).toEqual(staging.publishContext);
      expect(await (await subject().openNode("node-1")).stage(staging, signal)).toBe(files);
      expect((await mountsUnder(staging.path)).length).toBeLessThanOrEqual(1);
      expect(readFileSync(join(files, "kept"), "utf8")).toBe("data");
      await writeSynced(join(files, "later"), "data");
      await release();
      await release();
      await remove(volume);
      await remove(volume);
    });

    test("deletes the data with the volume", async () => {
      const volumeName = `pvc-${randomUUID()}`;
      const first = await use(await create(volumeName), "node-1");
      writeFileSync(join(first.files, "old"), "data");
      await first.release();
      await remove(first.staging.volume);
      expect(existsSync(join((await use(await create(volumeName), "node-1")).files, "old"))).toBe(false);
    });

    test("grows a volume that is in use, by its next staging at the latest", async () => {
      const before = await use(await create(), "node-1");
      writeFileSync(join(before.files, "kept"), "data");
      const capacityBytes = await before.controller.expand(before.staging.volume, 4 * SIZE_BYTES, signal);
      expect(capacityBytes).toBeGreaterThanOrEqual(4 * SIZE_BYTES);
      const volume = { ...before.staging.volume, capacityBytes };
      expect(await before.controller.expand(volume, 4 * SIZE_BYTES, signal)).toBe(capacityBytes);
      await before.node.expand?.({ ...before.staging, volume }, signal);
      await before.release();
      const after = await use(volume, "node-1");
      expect((await after.node.expand?.(after.staging, signal)) ?? true).toBe(true);
      const { blocks, bsize } = statfsSync(after.files);
      expect(blocks * bsize).toBeGreaterThan(2 * SIZE_BYTES);
      expect(readFileSync(join(after.files, "kept"), "utf8")).toBe("data");
    });

    test.runIf(capabilities.accessModes.includes("ReadWriteMany") && !capabilities.boundToNode)(
      "shows one node's writes to another",
      async () => {
        const volume = await create();
        const [first, second] = [await use(volume, "node-1"), await use(volume, "node-2")];
        await writeSynced(join(first.files, "shared"), "data");
        await expect.poll(() => run("cat", [join(second.files, "shared")]), { timeout: 20_000 }).toBe("data");
      },
    );

    test.runIf(capabilities.unpublishFences)("fences a node that has not unmounted", async () => {
      const volume = await create();
      const stale = await use(volume, "node-1");
      await writeSynced(join(stale.files, "log"), "before");
      await stale.controller.unpublish?.(volume, "node-1", signal);
      const next = await use(volume, "node-2");
      await expect(writeSynced(join(stale.files, "log"), "after")).rejects.toThrow("dd");
      await stale.release();
      expect(readFileSync(join(next.files, "log"), "utf8")).toBe("before");
      await writeSynced(join(next.files, "log"), "the new owner's");
    });
  });
}
