import { existsSync, readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { yamlTexts } from "../../../test/fuzz/documents.ts";
import { readYaml } from "../../model/yaml.ts";
import { readGoYaml } from "./go-yaml.ts";

vi.setConfig({ testTimeout: 60_000 });

const byLibrary = (text) => readYaml(text, 100).value;

test("it reads most of the texts on which its property compares it with the library", () => {
  const texts = fc.sample(yamlTexts, { numRuns: 200, seed: 1 });
  expect(texts.filter((text) => readGoYaml(text) !== undefined).length).toBeGreaterThan(100);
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
