import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BUGS } from "./bugs.ts";
import { buildSimulator } from "./bundle.ts";

let program;
beforeAll(async () => void (program = await buildSimulator({ hasBugs: true })));
afterAll(() => program && rmSync(program));

/** Resolves to the exit code, and to the lines that were printed without the last, which sums up. */
const simulate = (...args) =>
  new Promise((resolve) =>
    execFile(process.execPath, [program, ...args], { maxBuffer: 2 ** 26 }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, lines: stdout.split("\n").slice(0, -2), stderr }),
    ),
  );

test("the quick seeds keep every promise, and come to rest", async () => {
  expect(await simulate("--seeds", "1-8,92,911,1549,1579,2007,2079")).toEqual({ code: 0, lines: [], stderr: "" });
});

test("a seed gives the same trace alone as after another, and another seed a different one", async () => {
  const { lines: alone } = await simulate("--seed", "22", "--trace");
  const { lines: both } = await simulate("--seeds", "21-22", "--trace");
  expect(alone.length).toBeGreaterThan(50);
  expect(both.slice(-alone.length)).toEqual(alone);
  expect(both.slice(1, 50)).not.toEqual(alone.slice(1, 50));
});

// A change to Underway can shift a seed's story, so the seeds after it are tried too.
test.for(Object.entries(BUGS))("the checkers catch the bug %s", async ([name, { seed, caught }]) => {
  const { code, lines } = await simulate("--bug", name, "--seeds", `${seed}-${seed + 300}`, "--bail");
  expect(code).toBe(1);
  expect(lines.map((line) => line.replace(/^seed \d+: /, ""))).toContainEqual(expect.stringMatching(caught));
});

test.for(["--seeds=9-1", "--bug=none"])("%s is refused", async (option) => {
  expect(await simulate(option)).toMatchObject({ code: 2, stderr: expect.stringContaining("Usage:") });
});
