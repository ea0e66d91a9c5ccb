import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { FailureNotes } from "./test/support/failures.ts";
import { isolatedPool } from "./test/support/pool.ts";

/** CronJobs' tests wait for real minutes, so they start first and the rest run meanwhile. */
class Sequencer extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (moduleId.endsWith("/cron-jobs.test.ts") ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    // Every wait in a test is for a condition. These limits only end a test that would never finish.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 120_000 } },
    pool: process.env.UNDERWAY_TEST_ISOLATE ? isolatedPool : "forks",
    // Most tests spend most of their time waiting for a cluster, so there are more workers than a small machine has cores.
    maxWorkers: 4,
    sequence: { sequencer: Sequencer },
    reporters: ["default", new FailureNotes()],
    projects: [
      {
        extends: true,
        test: {
          name: "parts",
          include: ["src/**/*.test.ts", "test/*.test.ts", "test/{chaos,promises,simulation}/**/*.test.ts"],
        },
      },
      { extends: true, test: { name: "e2e", include: ["test/e2e/**/*.test.ts"] } },
      { extends: true, test: { name: "incidents", include: ["test/incidents/*.test.ts"] } },
      { extends: true, test: { name: "differential", include: ["test/differential/*.test.ts"] } },
      // Only their own commands run these.
      ...["manual", "acceptance"]
        .filter((name) => name === process.env.UNDERWAY_TEST_ONLY)
        .map((name) => ({ extends: true as const, test: { name, include: [`test/${name}/*.test.ts`] } })),
      // These run against whichever cluster KUBECONFIG names.
      {
        extends: true,
        test: { name: "behaviour", include: ["test/behaviour/**/*.test.ts"], maxConcurrency: 8, isolate: false },
      },
    ],
  },
});
