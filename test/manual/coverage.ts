// Which test types which of the manual's commands.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { NOT_RUN } from "./not-run.ts";
import { type Command, pageOf, readPage, ROOT } from "./pages.ts";

const FOLDER = join(ROOT, "test/manual");

/** The pages and sections for which a file here calls `reading`. They are found in its text, since importing it adds its tests. */
export const OWN_READINGS: string[] = readdirSync(FOLDER)
  .filter((name) => name.endsWith(".test.ts"))
  .flatMap((name) => [...readFileSync(join(FOLDER, name), "utf8").matchAll(/^reading\(\s*"([^"]+)"/gm)])
  .map(([, where]) => where);

/** From the narrowest: `README.md: npm start`, `README.md#underway` and `README.md`. */
export function namesOf({ section, text }: Command): string[] {
  return [`${pageOf(section)}: ${text.replace(/ +# .*/, "")}`, section, pageOf(section)];
}

/** The commands of a page or a section, less those that a narrower name gives to another reading or lists as not run. */
export function commandsOf(where: string): Command[] {
  const isTaken = (name: string) => name === where || name in NOT_RUN || OWN_READINGS.includes(name);
  return readPage(pageOf(where)).commands.filter((command) => namesOf(command).find(isTaken) === where);
}
