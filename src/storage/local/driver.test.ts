import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { driverSuite } from "../driver.suite.ts";
import { localDriver, nodeDrivers } from "../drivers.ts";

const dir = mkdtempSync(join(tmpdir(), "local-driver-"));
afterAll(() => rmSync(dir, { recursive: true }));
const openNode = (nodeName) => nodeDrivers({ dir: join(dir, nodeName) }).open(localDriver.name);

driverSuite(localDriver, () => ({
  dir,
  parameters: {},
  openController: () => localDriver.openController({}),
  openNode,
}));

test.each(["", "..", "../other", "a/b"])("the handle %j names no directory", async (handle) => {
  const node = await openNode("node-1");
  await expect(node.stage({ volume: { handle, mountOptions: [] } })).rejects.toThrow("plain name");
  await expect(node.delete(handle)).rejects.toThrow("plain name");
});
