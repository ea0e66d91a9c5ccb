// The commands of the manual that no test types.

/** For a page, a section or one command (see `namesOf`): why it is not run, and the file that runs its like. */
export const NOT_RUN: Record<string, [reason: string, like: string]> = {
  "README.md: sudo npm test": ["It starts the tests", ".ci/run"],
  "CONTRIBUTING.md": ["It runs the checks, of which these tests are one", ".ci/run"],
  "docs/performance.md": ["The benchmark takes hours", "tools/bench/main.ts"],
};
