import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Leases } from "./leases.ts";

test("a later release's lease is refused by name, and kept", async () => {
  const dir = mkdtempSync(join(tmpdir(), "leases-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  writeFileSync(join(dir, "10.128.0.2"), '{"version": 2}');
  await expect(Leases.open(dir, "10.128.0.0/24")).rejects.toThrow("10.128.0.2 is in format 2");
  expect(readdirSync(dir)).toEqual(["10.128.0.2"]);
});
