// The simulator's program. It runs only as a bundle: see bundle.ts.
import { parseArgs } from "node:util";
import { BUGS } from "./bugs.ts";
import { foundCluster, simulate } from "./simulate.ts";

const USAGE = "Usage: npm run simulate -- [--seeds 1-100,250 | --seed N] [--trace] [--bail] [--bug NAME]";

function seedsOf(text: string): number[] {
  return text.split(",").flatMap((range) => {
    const [, first, last = first] = (/^(\d{1,9})(?:-(\d{1,9}))?$/.exec(range) ?? []).map((digits) => digits && +digits);
    if (!(first <= last)) throw new Error(`"${range}" is neither a seed nor a rising range of seeds.`);
    return Array.from({ length: last - first + 1 }, (_, n) => first + n);
  });
}

function readOptions() {
  const [text, flag] = [{ type: "string" }, { type: "boolean" }];
  try {
    const { values } = parseArgs({ options: { seeds: text, seed: text, bug: text, trace: flag, bail: flag } });
    if (values.bug && !Object.hasOwn(BUGS, values.bug))
      throw new Error(`There is no bug "${values.bug}". There are: ${Object.keys(BUGS).join(", ")}.`);
    return { ...values, seeds: seedsOf(values.seed ?? values.seeds ?? "1-100") };
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(2);
  }
}

const { seeds, bug, trace, bail } = readOptions();
// Most errors here are refusals that nobody reads the stack of.
Error.stackTraceLimit = trace ? 20 : 0;
const founded = await foundCluster();
globalThis.simulatedBug = bug;
const before = process.cpuUsage();
let [runs, failures, steps] = [0, 0, 0];
for (const seed of seeds) {
  const outcome = await simulate(seed, founded);
  if (trace) console.log([`seed ${seed}`, ...outcome.trace].join("\n"));
  for (const violation of outcome.violations) console.log(`seed ${seed}: ${violation}`);
  if (outcome.violations.length > 0) failures++;
  runs++;
  steps += outcome.steps;
  if (bail && failures > 0) break;
}
const { user, system } = process.cpuUsage(before);
const each = `${Math.round(steps / runs)} steps and ${Math.round((user + system) / 1000 / runs)} ms of CPU`;
console.log(`${failures} of ${runs} seeds failed. A seed took ${each}.`);
process.exitCode = failures > 0 ? 1 : 0;
