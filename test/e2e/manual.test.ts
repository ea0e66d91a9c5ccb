import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { followTour } from "../manual/tour.ts";
import { testCluster } from "../support/host.ts";

test("docs/tour.md", { timeout: 900_000 }, async () => {
  const cluster = testCluster();
  await followTour(cluster);
  expect(existsSync(cluster.dir)).toBe(false);
});
