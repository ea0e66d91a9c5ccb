// `sudo npm run acceptance`: the package as its users install it, through docs/tour.md.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { followTour } from "../manual/tour.ts";
import { CHECKOUT } from "../support/cluster.ts";
import { testCluster } from "../support/host.ts";
import { ordinaryUser } from "../support/ordinary-user.ts";

/** The package has no example, so the tour takes it from the checkout. */
const EXAMPLE = ["example", "src", "tools", "tsconfig.json"].map((name) => join(CHECKOUT, name));

describe.each(["pack", "git"])("installed from %s", { timeout: 900_000 }, (source) => {
  const project = join(process.env.UNDERWAY_TEST_INSTALLS ?? "", source);
  const program = join(project, "node_modules/.bin/underway");

  test("the package goes through the tour as root", async () => {
    const cluster = testCluster({ program });
    await followTour(cluster);
    expect(existsSync(cluster.dir)).toBe(false);
  });

  test("the package goes through the tour as an ordinary user", async () => {
    const user = ordinaryUser({ reads: [project, ...EXAMPLE] });
    onTestFinished(user.dispose);
    const cluster = user.own(testCluster({ program, within: user.within, under: user.home }));
    await followTour(cluster);
    expect(existsSync(cluster.dir)).toBe(false);
  });
});
