import { existsSync, readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { readYaml } from "../../model/yaml.ts";
import { readGoYaml } from "./go-yaml.ts";

vi.setConfig({ testTimeout: 60_000 });

const byLibrary = (text) => readYaml(text, 100).value;

const pieces = [
  "a",
  "word",
  " ",
  " ",
  "\n",
  ": ",
  ":",
  "-",
  "- ",
  "#",
  "'",
  '"',
  "\\",
  "\t",
  "é",
  "1",
  "0x",
  ".",
  "|",
  "{}",
  "yes",
  "~",
  "\x1b",
];
const words = fc.array(fc.constantFrom(...pieces), { maxLength: 14 }).map((parts) => parts.join(""));
const { tree } = fc.letrec((again) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    words,
    fc.integer(),
    fc.boolean(),
    fc.constant(null),
    again("tree"),
    fc.array(again("value"), { maxLength: 3 }),
  ),
  tree: fc.dictionary(fc.oneof(fc.constantFrom("a", "b.io/c", "d"), words), again("value"), {
    maxKeys: 3,
    noNullPrototype: true,
  }),
}));
const written = fc
  .tuple(tree, fc.boolean(), fc.constantFrom("PLAIN", "QUOTE_SINGLE", "QUOTE_DOUBLE"))
  .map(([value, indentSeq, defaultStringType]) =>
    stringify(value, {
      indentSeq,
      defaultStringType,
      defaultKeyType: "PLAIN",
      blockQuote: "literal",
      lineWidth: 20,
      minContentWidth: 0,
      doubleQuotedMinMultiLineLength: 10,
    }),
  );

test("whatever it reads, it reads as the library does", () => {
  let read = 0;
  fc.assert(
    fc.property(written, (text) => {
      const value = readGoYaml(text);
      if (value === undefined) return;
      read++;
      expect(value).toEqual(byLibrary(text));
    }),
    { numRuns: 1000, seed: 1 },
  );
  expect(read).toBeGreaterThan(500);
});

test.each([
  "a: &x 1\nb: *x\n",
  "a: [1]\n",
  "a: 1 # note\n",
  "a: >\n  b\n",
  "a: b: c\n",
  "a: 'open\nb: 'c'\n",
  "a:\n    b: 1\n  c: 2\n",
])("it leaves %j to the library", (text) => expect(readGoYaml(text)).toBeUndefined());

test("it passes over managed fields", () => {
  expect(readGoYaml("managedFields:\n- fieldsV1:\n    ? long\n    : {}\nname: a\n")).toEqual({ name: "a" });
});

const GATHERED = "../shared/corpus/dumps/must-gather-4.8-aws";

test.skipIf(!existsSync(GATHERED))("it reads all of a real must-gather, and a sample as the library does", () => {
  const names = readdirSync(GATHERED, { recursive: true }).filter((name) => name.endsWith(".yaml"));
  const texts = names.map((name) => readFileSync(`${GATHERED}/${name}`, "utf8").replace(/^---\n/, ""));
  expect(names.filter((_, i) => readGoYaml(texts[i]) === undefined)).toEqual([]);
  for (const text of texts.filter(({ length }) => length < 15_000)) {
    const expected = JSON.stringify(byLibrary(text), (key, value) => (key === "managedFields" ? undefined : value));
    expect(JSON.stringify(readGoYaml(text))).toBe(expected);
  }
});
