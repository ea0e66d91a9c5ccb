// `npm run fuzz`. See test/README.md.
import { randomInt } from "node:crypto";
import { Command, InvalidArgumentError } from "commander";
import { shell } from "../../src/model/shell.ts";
import { PROPERTIES } from "./index.ts";

/** A try that waits this long is stuck. */
const STUCK_AFTER_MS = 60_000;

const numberLike = (pattern, expected) => (text) => {
  if (!pattern.test(text)) throw new InvalidArgumentError(`It must be ${expected}.`);
  return Number(text);
};

const command = new Command("npm run fuzz --")
  .option("--minutes <n>", "how long to go on; 0 is one seed", numberLike(/^\d+(\.\d+)?$/, "a number"), 5)
  .option(
    "--seed <n>",
    "the first seed (default: a random one)",
    numberLike(/^\d{1,9}$/, "a whole number of up to 9 digits"),
  )
  .option("--only <text>", "only the properties with this in their titles", "")
  .parse();
const { minutes, seed: first = randomInt(1e8), only } = command.opts();

const holding = new Set(PROPERTIES.filter(({ title }) => title.includes(only)));
const count = holding.size;
if (count === 0) command.error(`No property has "${only}" in its title.`);
console.log(`Trying ${count} of ${PROPERTIES.length} properties for ${minutes} minutes, from seed ${first}.`);

const endMs = performance.now() + minutes * 60_000;
let seed = first;
do {
  for (const each of holding) {
    await each.assert({ seed, timeout: STUCK_AFTER_MS }).catch((error) => {
      holding.delete(each);
      console.log(`\nFAILED ${each.title}\n${error.message}\n${error.cause?.stack ?? ""}`);
      console.log(`Replay: ${shell`npm run fuzz -- --minutes 0 --seed ${seed} --only ${each.title}`}\n`);
    });
  }
  seed++;
} while (holding.size > 0 && performance.now() < endMs);

console.log(`Seeds ${first} to ${seed - 1}: ${holding.size} held, and ${count - holding.size} failed.`);
process.exitCode = holding.size === count ? 0 : 1;
