// `sudo npm run checklist`: runs the behaviour tests on upstream and on Underway, and counts the rows of Kubernetes 1.34's
// list of conformance tests whose behaviour they exercise. It is a checklist, and no claim of conformance.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { attempt, fail } from "../setup/steps.mjs";

const ROWS = Array.from({ length: 424 }, (_, index) => index + 1);

const SIDES = {
  peer: { title: "Upstream Kubernetes", flags: ["--peer", "--timeout", "400"] },
  upstream: { title: "Underway, --profile upstream", flags: ["--profile", "upstream"] },
  default: { title: "Underway", flags: [] },
};

const { values, positionals } = parseArgs({ allowPositionals: true, options: { results: { type: "string" } } });
const chosen = positionals.length > 0 ? positionals : Object.keys(SIDES);
for (const name of chosen)
  if (!Object.hasOwn(SIDES, name)) fail(`"${name}" is none of ${Object.keys(SIDES).join(", ")}.`);

/** The outcome of each test by title. The two passes each skip the other's tests. */
function outcomesIn(dir) {
  const outcomes = new Map();
  for (const file of readdirSync(dir)) {
    for (const { assertionResults } of JSON.parse(readFileSync(join(dir, file), "utf8")).testResults) {
      for (const { title, status } of assertionResults)
        if (status !== "skipped" || !outcomes.has(title)) outcomes.set(title, status);
    }
  }
  return outcomes;
}

/** A row passes if a test of it ran, and none failed. */
function rowsBy(outcomes) {
  const statuses = new Map(ROWS.map((row) => [row, []]));
  for (const [title, status] of outcomes) {
    for (const row of /\[([\d, ]+)\](?: \(exclusive\))?$/.exec(title)?.[1].split(",") ?? [])
      statuses.get(Number(row)).push(status);
  }
  const verdict = (seen) =>
    seen.length === 0
      ? "untested"
      : seen.includes("failed")
        ? "failed"
        : seen.includes("passed")
          ? "passed"
          : "skipped";
  return (wanted) => ROWS.filter((row) => verdict(statuses.get(row)) === wanted);
}

const results = values.results ?? mkdtempSync(join(tmpdir(), "underway-checklist-"));
const lines = [
  "| Cluster | Rows with a test | Rows passing | Tests passing | Rows failing | Rows that cannot run there |",
  "| --- | --- | --- | --- | --- | --- |",
];
let untested = [];
for (const name of chosen) {
  const dir = join(results, name);
  // With --results, a side that has been run is only counted again.
  if (!existsSync(dir)) {
    mkdirSync(dir, { recursive: true });
    if (!attempt("npm", ["run", "behaviour", "--", "--results", dir, ...SIDES[name].flags])) process.exitCode = 1;
  }
  const outcomes = outcomesIn(dir);
  const rows = rowsBy(outcomes);
  const ran = [...outcomes.values()].filter((status) => status !== "skipped");
  const tests = `${ran.filter((status) => status === "passed").length} of ${ran.length}`;
  untested = rows("untested");
  const cells = [
    SIDES[name].title,
    ROWS.length - untested.length,
    rows("passed").length,
    tests,
    rows("failed").join(", "),
    rows("skipped").join(", "),
  ];
  lines.push(`| ${cells.join(" | ")} |`);
}
if (!values.results) rmSync(results, { recursive: true });
console.log(`\n${lines.join("\n")}\n\nOf ${ROWS.length} rows, these have no test: ${untested.join(", ") || "none"}`);
