// A Vitest reporter that notes each failure in a file, so that `npm test` can repeat them after its last run.
import { appendFileSync } from "node:fs";

const describe = (where, errors) =>
  errors.map((error) => `FAILED ${where}\n${(error.stack ?? error.message).split("\n").slice(0, 8).join("\n")}\n`);

export class FailureNotes {
  onTestRunEnd(modules, unhandledErrors): void {
    const notes = modules.flatMap((module) => [
      ...[module, ...module.children.allSuites()].flatMap((suite) => describe(module.relativeModuleId, suite.errors())),
      ...[...module.children.allTests("failed")].flatMap((test) =>
        describe(`${module.relativeModuleId} > ${test.fullName}`, test.result().errors.slice(0, 1)),
      ),
    ]);
    const file = process.env.UNDERWAY_TEST_FAILURES;
    if (file) appendFileSync(file, [...notes, ...describe("outside any test", unhandledErrors)].join(""));
  }
}
