// A scenario's text file, and what is compared of an answer. The format is in README.md.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { attempt } from "../support/commands.ts";

const HERE = fileURLToPath(new URL(".", import.meta.url));
export const UNDERWAY = join(HERE, "../../bin/underway");
const SETTINGS = ["cluster", "apart", "ask", "dump"];

/** A text whose sections each begin with a line `-- NAME --`. What comes before the first has the name "". */
export function parseSections(text) {
  const parts = ["", ...text.split(/^-- (.+) --\n/m)];
  return new Map(parts.flatMap((name, index) => (index % 2 ? [] : [[name, parts[index + 1]]])));
}

export function formatSections(sections) {
  return [...sections].map(([name, text]) => (name ? `-- ${name} --\n${text}` : text)).join("");
}

export function writeFiles(sections, dir) {
  for (const [name, text] of sections) {
    if (!name) continue;
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
}

function readScenario(file) {
  const name = basename(file, ".txt");
  const sections = parseSections(readFileSync(file, "utf8"));
  const lines = [...sections.get("").matchAll(/^([a-z]+): *(.*)$/gm)];
  const settings = Object.fromEntries(lines.map(([, key, value]) => [key, value]));
  const unknown = Object.keys(settings).find((key) => !SETTINGS.includes(key));
  if (unknown) throw new Error(`${file} has the unknown setting ${unknown}`);
  if (!settings.cluster || !settings.dump || !sections.has("run"))
    throw new Error(`${file} needs the settings cluster and dump, and the section run`);
  const words = (settings.ask ?? "").split(" ").filter(Boolean);
  const question = words.includes("-A") || words.includes("-n") ? words : [...words, "-n", name];
  return { ...settings, name, file, sections, question, savedDump: join(HERE, "dumps", `${name}.txt`) };
}

/** Those whose names contain one of the filters, or with no filter all. */
export function readScenarios(filters = []) {
  return readdirSync(join(HERE, "scenarios"))
    .filter((file) => file.endsWith(".txt"))
    .filter((file) => filters.length === 0 || filters.some((filter) => file.includes(filter)))
    .map((file) => readScenario(join(HERE, "scenarios", file)));
}

export const expectedOf = ({ sections }, source) =>
  (source === "dump" ? sections.get("expect from the dump") : undefined) ?? sections.get("expect");

export function writeExpected({ file }, live, dump) {
  const sections = parseSections(readFileSync(file, "utf8")).set("expect", live);
  if (dump === live) sections.delete("expect from the dump");
  else sections.set("expect from the dump", dump);
  writeFileSync(file, formatSections(sections));
}

/** The letters of generated names. */
const RANDOM = "[bcdfghjklmnpqrstvwxz2456789]";

const MASKS = [
  [/\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?\+00:?00( UTC)?)?/g, "TIME"],
  [/\b([A-Z][a-z]{2} [ \d]\d|[IWEF]\d{4}) \d\d:\d\d:\d\d(\.\d+)?( +\d+\b)?/g, "TIME"],
  [/[0-9a-f]{8}([-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}/g, "UID"],
  [/node-csr-[\w-]{43}/g, "node-csr-HASH"],
  [/\]\.lastState\.terminated/g, "].state.terminated"],
  [/\b[0-9a-f]{32,}\b/g, "HASH"],
  [new RegExp(`-${RANDOM}{8,10}\\b`, "g"), "-HASH"],
  [new RegExp(`-${RANDOM}{5}\\b`, "g"), "-XXXXX"],
  [/\b(?!127\.0\.0\.1\b)\d+\.\d+\.\d+\.\d+\b/g, "IP"],
  [/(IP|127\.0\.0\.1|localhost):\d{5}\b/g, "$1:PORT"],
  [/\b(for|within|after|back-off) (\d+[ydhms])+\b/g, "$1 AGE"],
  [/\b(\d+[ydhms])+ ago\b/g, "AGE ago"],
  [/\b\d+Ki\b/g, "NKi"],
  [/ m=\+[\d.]+/g, ""],
  [/, \d+ times:/g, ":"],
  [/\b\d+ restarts?\b/g, "N restarts"],
  [/among \d+ objects?/g, "among N objects"],
  [/\/tmp\/underway-[\w-]+/g, "DIR"],
  [/(\.log|_service|journal\w*):\d+/g, "$1:LINE"],
];

export const mask = (text) => MASKS.reduce((masked, [pattern, name]) => masked.replace(pattern, name), text);

/** The masked answer to a scenario's question, with the exit code. */
export async function ask({ question }, { within = [], from = [], ...options }) {
  const sources = from.flatMap((path) => ["--from", path]);
  const command = [...within, process.execPath, UNDERWAY, "why", ...question, ...sources];
  const { code, stdout, stderr } = await attempt(command, options);
  return `${mask(stdout + stderr)}[exit ${code}]\n`;
}

/** Unpacks the saved dump in the scratch directory, and asks there. */
export function replay(scenario, scratch) {
  if (!existsSync(scenario.savedDump)) throw new Error(`Save its dump: npm run scenarios -- --update ${scenario.name}`);
  const cwd = join(scratch, `${scenario.name}.saved`);
  writeFiles(parseSections(readFileSync(scenario.savedDump, "utf8")), join(cwd, "dump"));
  return ask(scenario, { from: ["dump"], cwd });
}
