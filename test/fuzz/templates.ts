import assert from "node:assert/strict";
import fc from "fast-check";
import { freeze } from "../../src/model/json.ts";
import { generateValue } from "../../src/model/templates/expression.ts";
import { processTemplate } from "../../src/model/templates/process.ts";
import { jsonOf, key, mapOf, property, textOf, unlessRefused } from "./property.ts";

const awkward = textOf(["${a}", "${{b}}", "$&", "$1", '"', "\\", "\n", "}", "x"], 4);
const pieces = fc.array(fc.oneof(fc.record({ name: key }), fc.record({ text: fc.constantFrom("x", '"', "$", "}") })));
const templateOf = (objects, parameters) => freeze({ metadata: { name: "t" }, objects, parameters });

const CLASSES = { "a-f": "a-f", "0-3": "0-3", Z: "Z", "\\d": "0-9", "\\w": "\\w", "\\a": "a-zA-Z0-9" };
const run = fc.tuple(fc.subarray(Object.keys(CLASSES), { minLength: 1 }), fc.integer({ min: 1, max: 255 }));

const odd = jsonOf(
  fc.oneof(key, fc.constantFrom("labels", "namespace")),
  fc.constantFrom(null, "${a}", "${{a}}", "Pod"),
).value;
const objects = fc.record({ apiVersion: fc.constant("v1"), kind: fc.oneof(fc.constant("${{a}}"), odd), metadata: odd });
const parameters = fc.record({
  name: key,
  value: fc.oneof(fc.constant(""), odd.map(JSON.stringify)),
  generate: fc.constantFrom("", "expression"),
  from: textOf([..."[]{}\\-az09", "[a-", "]{3}", "]{0}"], 6),
});

export const TEMPLATES = [
  property("templates: a value goes in whole, once, as text", 200, [mapOf(key, awkward), pieces], (given, parts) => {
    const values = new Map(Object.entries(given));
    const textWith = (known) => parts.map(({ name, text }) => text ?? known.get(name) ?? `\${${name}}`).join("");
    const objectOf = (text) => ({ kind: "ConfigMap", data: Object.fromEntries([[text, text]]) });
    const template = templateOf(
      [objectOf(textWith(new Map()))],
      [...values].map(([name, value]) => ({ name, value })),
    );
    assert.deepEqual(processTemplate(template).objects, [objectOf(textWith(values))]);
  }),
  property("templates: a generated value fits its expression", 50, [fc.array(run, { maxLength: 3 })], (runs) => {
    const expressionOf = (spell) => runs.map(([sets, count]) => `x[${sets.map(spell).join("")}]{${count}}`).join("");
    assert.match(generateValue(expressionOf((set) => set)), new RegExp(`^${expressionOf((set) => CLASSES[set])}$`));
  }),
  property(
    "templates: any is processed or refused",
    300,
    [objects, fc.array(parameters, { maxLength: 2 })],
    (object, given) =>
      unlessRefused([422], () => processTemplate({ ...templateOf([object], given), labels: { a: "${a}" } })),
  ),
];
