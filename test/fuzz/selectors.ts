import assert from "node:assert/strict";
import fc from "fast-check";
import {
  formatSelector,
  matchesRequirement,
  matchesSelector,
  parseFieldSelector,
  parseLabelSelector,
} from "../../src/model/selectors.ts";
import { mapOf, property, textOf, unlessRefused } from "./property.ts";

const [key, value] = [fc.constantFrom("a", "in", "x.io/b", "constructor"), fc.constantFrom("", "1", "notin")];
const labels = mapOf(key, value);
const MEANINGS = {
  In: (found, values) => values.includes(found),
  NotIn: (found, values) => !values.includes(found),
  Exists: (found) => found !== undefined,
  DoesNotExist: (found) => found === undefined,
};
const term = fc.record({
  key,
  operator: fc.constantFrom(...Object.keys(MEANINGS)),
  values: fc.array(value, { minLength: 1, maxLength: 3 }),
});
const selectors = fc.record({ matchLabels: mapOf(key, value, 1), matchExpressions: fc.array(term, { maxLength: 2 }) });
const noise = textOf([..."a1 ,()=!<>/\\\n-", " in ", "notin", "__proto__", "constructor"]);
const fieldTerm = fc.record({
  field: fc.constantFrom("a", "spec.b", "__proto__"),
  equals: fc.boolean(),
  value: textOf([..."a,=!\\ \n"], 5),
});

export const SELECTORS = [
  property("selectors: one and its text match what a model does", 300, [selectors, labels], (selector, given) => {
    const found = new Map(Object.entries(given));
    const expected =
      Object.entries(selector.matchLabels).every(([name, wanted]) => found.get(name) === wanted) &&
      selector.matchExpressions.every((each) => MEANINGS[each.operator](found.get(each.key), each.values));
    const byText = parseLabelSelector(formatSelector(selector)).every((each) => matchesRequirement(each, given));
    assert.deepEqual([matchesSelector(selector, given), byText], [expected, expected]);
  }),
  property("selectors: a field's escaped value comes back", 300, [fc.array(fieldTerm, { maxLength: 3 })], (terms) => {
    const texts = terms.map((each) => each.field + (each.equals ? "=" : "!=") + each.value.replace(/[\\,=]/g, "\\$&"));
    assert.equal(JSON.stringify(parseFieldSelector(texts.join())), JSON.stringify(terms));
  }),
  property("selectors: any text is read or refused", 500, [noise], async (text) => {
    await unlessRefused([400], () => parseLabelSelector(text));
    await unlessRefused([400], () => parseFieldSelector(text));
  }),
];
