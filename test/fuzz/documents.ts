// JSON and YAML: request bodies, and the quick reader of dumps.
import assert from "node:assert/strict";
import fc from "fast-check";
import { stringify } from "yaml";
import { parseJson, parseYaml } from "../../src/model/documents.ts";
import { readYaml } from "../../src/model/yaml.ts";
import { readGoYaml } from "../../src/why/read/go-yaml.ts";
import { damaged, edits, jsonOf, key, property, textOf, unlessRefused } from "./property.ts";

const words = textOf([..."a  \n:-#'\"\\\té1.|~\x1b", "word", ": ", "- ", "0x", "{}", "yes"], 14);
const tree = jsonOf(fc.oneof(key, words), fc.oneof(words, words, fc.integer(), fc.constantFrom(true, null))).object;

export const yamlTexts = fc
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

export const DOCUMENTS = [
  property(
    "documents: JSON has no duplicates found, and reads the same as YAML",
    100,
    [fc.jsonValue()],
    async (value) => {
      const text = JSON.stringify({ value }, null, 1);
      assert.deepEqual(parseJson(text, true).duplicateFields, []);
      assert.equal(JSON.stringify((await parseYaml(`# no short cut\n${text}`)).value, null, 1), text);
    },
  ),
  property("documents: damaged YAML is read or refused", 200, [yamlTexts, edits], (text, changes) =>
    unlessRefused([400], () => parseYaml(damaged(text, changes).toString())),
  ),
  property("documents: what the quick reader reads, it reads as the library does", 1000, [yamlTexts], (text) => {
    const value = readGoYaml(text);
    if (value !== undefined) assert.deepEqual(value, readYaml(text, 100).value);
  }),
];
