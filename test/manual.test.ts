// What can be checked of the Markdown pages without a cluster. `npm run manual` runs their commands.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };
import { namesOf, OWN_READINGS } from "./manual/coverage.ts";
import { NOT_RUN } from "./manual/not-run.ts";
import { DEVELOPERS_GUIDES, MANUAL, pageOf, readPage, ROOT } from "./manual/pages.ts";
import { READINGS } from "./manual/readings.ts";
import { run } from "./support/commands.ts";

const pages = [...MANUAL, ...DEVELOPERS_GUIDES].map(readPage);
const manualsCommands = pages.filter(({ path }) => MANUAL.includes(path)).flatMap(({ commands }) => commands);

/** Each match in a block of commands or in a span of code, as its page and its first group. */
const inCode = (pattern) =>
  pages.flatMap(({ path, commands, spans }) =>
    [...commands.map(({ text }) => text.replace(/ # .*/, "")), ...spans].flatMap((code) =>
      [...code.matchAll(pattern)].map(([, found]) => [path, found]),
    ),
  );

const ACCOUNTED_FOR = ["docs/tour.md", ...Object.keys(READINGS), ...OWN_READINGS, ...Object.keys(NOT_RUN)];

test("every command of the manual is run, or is listed with the reason why not", () => {
  const forgotten = manualsCommands.filter((command) => !namesOf(command).some((name) => ACCOUNTED_FOR.includes(name)));
  expect(forgotten, 'See "The manual" in test/README.md').toEqual([]);
});

test("all that has a reading, or is listed as not run, has commands", () => {
  const names = manualsCommands.flatMap(namesOf);
  expect(ACCOUNTED_FOR.filter((name) => !names.includes(name))).toEqual([]);
});

test("for all that is not run, the file that runs its like exists", () => {
  expect(Object.values(NOT_RUN).filter(([, like]) => !existsSync(join(ROOT, like)))).toEqual([]);
});

test("every relative link leads to a file, and to a heading in it", () => {
  const leadsSomewhere = (from, link) => {
    const [file, anchor] = link.split("#");
    const path = file ? join(dirname(from), file) : from;
    return existsSync(join(ROOT, path)) && (!anchor || readPage(path).anchors.includes(anchor));
  };
  const broken = pages.flatMap(({ path, links }) =>
    links.filter((link) => !/^\w+:/.test(link) && !leadsSomewhere(path, link)).map((link) => `${path}: ${link}`),
  );
  expect(broken).toEqual([]);
});

test("the README links to every page of the manual", () => {
  const linked = readPage("README.md").links.map(pageOf);
  expect(MANUAL.filter((path) => path !== "README.md" && !linked.includes(path))).toEqual([]);
});

test("every npm script that a page names exists", () => {
  expect(inCode(/\bnpm run ([\w:-]+)/g).filter(([, script]) => !(script in manifest.scripts))).toEqual([]);
});

test("every path of the checkout that a page names exists", () => {
  const paths = inCode(/(?:^| )((?:src|test|tools)\/[\w./-]*[\w/])(?= |$)/g);
  expect(paths.filter(([, path]) => !existsSync(join(ROOT, path)))).toEqual([]);
});

test("every underway command and flag that a page names exists", async () => {
  const helps = new Map();
  async function helpOf(...command) {
    const key = command.join(" ");
    if (!helps.has(key)) helps.set(key, await run([process.execPath, join(ROOT, "bin/underway"), ...command, "-h"]));
    const [options, commands = ""] = helps.get(key).split("\nCommands:");
    return { flags: options.match(/(?<=^ {2}(-\w, )?)--?[\w-]+/gm), commands: commands.match(/(?<=^ {2})[\w-]+/gm) };
  }

  async function unknownIn(line) {
    const words = line.split(" -- ")[0].trim().split(/\s+/);
    const command = [];
    let help = await helpOf();
    while (help.commands && /^[a-z]/.test(words[0] ?? "")) {
      if (!help.commands.includes(words[0])) return [words[0]];
      command.push(words.shift());
      help = await helpOf(...command);
    }
    return words
      .flatMap((word) => /^\[?(--?\w[\w-]*)/.exec(word)?.[1] ?? [])
      .filter((flag) => !help.flags.includes(flag));
  }

  // Prose often leaves out the program's name, as in `up --nodes 3`.
  const bare = (await helpOf()).commands.join("|");
  const lines = [
    ...inCode(/(?:^|[ (]|bin\/)underway ([^|&;)#>\\]+)/g),
    ...inCode(new RegExp(`^((?:${bare}) [^|]*--[^|]*)`, "g")),
  ];
  const unknown = [];
  for (const [path, line] of lines)
    unknown.push(...(await unknownIn(line)).map((word) => `${path}: ${word} in ${line}`));
  expect(unknown).toEqual([]);
  expect(lines).toContainEqual(["docs/high-availability.md", expect.stringContaining("--etcd-key")]);
});
