// The dumps that the scenarios saved of real faults, through the command.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { expectedOf, mask, readScenarios, replay } from "./why/scenario.ts";

const scratch = mkdtempSync(join(tmpdir(), "underway-replay-"));
afterAll(() => rmSync(scratch, { recursive: true }));

for (const scenario of readScenarios()) {
  test(`why names the cause in the dump of ${scenario.name}`, async () => {
    expect(await replay(scenario, scratch)).toBe(expectedOf(scenario, "dump"));
  });
}

test("masking hides what differs between runs, and keeps what a person chose", () => {
  expect(mask("Pod shop/web-7d4b9c6f58-x2x9z on node-1 wants 100m of cpu since 2026-01-02T03:04:05Z (for 3m12s)")).toBe(
    "Pod shop/web-HASH-XXXXX on node-1 wants 100m of cpu since TIME (for AGE)",
  );
});
