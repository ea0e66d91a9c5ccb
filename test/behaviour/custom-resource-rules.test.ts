import { expect } from "vitest";
import { CustomResourceDefinition } from "../../src/model/generated/apiextensions-v1.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import {
  causesOf,
  define,
  definitionOf,
  groupOf,
  INTEGER,
  listOf,
  STRING,
  struct,
  version,
} from "../support/custom-resources.ts";

const DRY = { dryRun: "All" };
const SPEC = "spec.validation.openAPIV3Schema.properties[spec]";

const ruled = (schema, ...rules) => ({
  ...schema,
  "x-kubernetes-validations": rules.map((rule) => (typeof rule === "string" ? { rule } : rule)),
});
const withSpec = (spec) => ({ versions: [version("v1", struct({ spec }))] });
const keyedList = (item) =>
  listOf(
    { ...item, required: ["name"] },
    { maxItems: 10, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] },
  );
const widget = (spec) => ({ metadata: { name: "one" }, spec });
const problemsOf = async (request) =>
  (await refusal(request)).details.causes.map(({ field, message }) => `${field}: ${message}`).toSorted();

behaviour("a rule that fails gives its message, reason and field", [], async (tools) => {
  const properties = {
    min: INTEGER,
    max: ruled(INTEGER, "self < 10"),
    tags: { type: "object", additionalProperties: ruled(STRING, "self != 'x'") },
  };
  const spec = ruled(
    struct(properties),
    { rule: "self.min <= self.max", message: "min is above max" },
    {
      rule: "self.min != 20",
      messageExpression: "'tagged %s'.format([self.tags.a])",
      reason: "FieldValueForbidden",
      fieldPath: ".min",
    },
    {
      rule: "self.min != 20",
      messageExpression: "self.tags.absent",
      message: "plain",
      reason: "FieldValueRequired",
      fieldPath: ".tags['b.c']",
    },
  );
  const Widget = await define(tools, withSpec(spec));
  expect(await problemsOf(tools.create(Widget, widget({ min: 20, max: 11, tags: { a: "x" } })))).toEqual([
    'spec.max: Invalid value: "integer": failed rule: self < 10',
    "spec.min: Forbidden: tagged x",
    "spec.tags[a]: Invalid value: \"string\": failed rule: self != 'x'",
    "spec.tags[b.c]: Required value: plain",
    'spec: Invalid value: "object": min is above max',
  ]);
  expect(await problemsOf(tools.create(Widget, widget({ min: 1 })))).toEqual([
    'spec: Invalid value: "object": no such key: max evaluating rule: min is above max',
  ]);
  expect(await problemsOf(tools.create(Widget, widget({ min: "1", max: 11 })))).toEqual([
    expect.stringContaining("some validation rules were not checked"),
    expect.stringContaining("must be of type integer"),
  ]);
  await tools.create(Widget, widget({ min: 1, max: 2 }));
});

behaviour("rules read values by their schema, with optional syntax and the libraries", [], async (tools) => {
  const short = { ...STRING, maxLength: 40 };
  const spec = ruled(
    struct({
      "cpu-limit": short,
      range: short,
      ratio: { type: "number" },
      port: { "x-kubernetes-int-or-string": true },
      timeout: { ...STRING, format: "duration" },
      zones: listOf(short, { maxItems: 5, "x-kubernetes-list-type": "set" }),
      tls: struct({ mode: short }),
    }),
    "quantity(self.cpu__dash__limit).isLessThan(quantity('2'))",
    "cidr(self.range).containsIP('10.1.2.3')",
    "self.ratio / 2.0 == 0.5",
    "type(self.port) == string ? self.port == 'http' : self.port == 80",
    "self.timeout < duration('1m')",
    "self.zones == ['a', 'b']",
    "self.?tls.mode.orValue('on') == 'on'",
  );
  const root = ruled(struct({ spec }), "self.metadata.name.startsWith('o') && self.kind == 'Widget'");
  const Widget = await define(tools, { versions: [version("v1", root)] });
  const bad = {
    "cpu-limit": "2500m",
    range: "10.2.0.0/16",
    ratio: 3,
    port: 81,
    timeout: "90s",
    zones: ["a"],
    tls: { mode: "off" },
  };
  const problems = await problemsOf(tools.create(Widget, { metadata: { name: "two" }, spec: bad }));
  expect(problems).toEqual(Array(8).fill(expect.stringContaining("failed rule")));
  await tools.create(
    Widget,
    widget({ "cpu-limit": "500m", range: "10.0.0.0/8", ratio: 1, port: "http", timeout: "30s", zones: ["b", "a"] }),
  );
});

behaviour("transition rules compare a value with its past, through keyed lists", [], async (tools) => {
  const spec = struct({
    id: ruled(INTEGER, { rule: "self == oldSelf", message: "is immutable" }),
    step: ruled(INTEGER, {
      rule: "self == oldSelf.orValue(0) || self == oldSelf.orValue(-1) + 1",
      optionalOldSelf: true,
    }),
    disks: keyedList(struct({ name: STRING, size: ruled(INTEGER, "self >= oldSelf") })),
  });
  const Widget = await define(tools, withSpec(spec));
  expect(causesOf(await refusal(tools.create(Widget, widget({ step: 5 }))))).toEqual(["spec.step Invalid"]);
  const disks = (sizes) => Object.entries(sizes).map(([name, size]) => ({ name, size }));
  await tools.create(Widget, widget({ step: 0, disks: disks({ a: 5, b: 1 }) }));
  await tools.patch(Widget, "one", { spec: { id: 1, step: 1, disks: disks({ b: 2, c: 0, a: 5 }) } });
  const change = { spec: { id: 2, step: 3, disks: disks({ b: 2, a: 4 }) } };
  expect(causesOf(await refusal(tools.patch(Widget, "one", change)))).toEqual([
    "spec.disks[1].size Invalid",
    "spec.id Invalid",
    "spec.step Invalid",
  ]);
});

behaviour("a value that breaks a newer rule may stay, with a warning, but not change", [], async (tools) => {
  const { create, patch, eventually, namespace, clientWith } = tools;
  const Widget = await define(tools, withSpec(struct({ size: INTEGER, other: INTEGER })));
  await create(Widget, widget({ size: 20 }));
  await patch(CustomResourceDefinition, Widget.name, {
    spec: withSpec(struct({ size: ruled(INTEGER, "self < 10"), other: INTEGER })),
  });
  await eventually(() => refusal(patch(Widget, "one", { spec: { size: 21 } }, DRY)));
  const warnings = [];
  await clientWith({ onWarning: (text) => warnings.push(text) }).patch(
    Widget,
    { namespace, name: "one" },
    { spec: { other: 1 } },
  );
  expect(warnings).toEqual(['spec.size: Invalid value: "integer": failed rule: self < 10']);
});

behaviour("a definition's rules must compile against its schema", [], async (tools) => {
  const refused = (spec) =>
    problemsOf(tools.create(CustomResourceDefinition, definitionOf(groupOf(tools), withSpec(spec)), DRY));
  const fields = struct({ size: INTEGER });
  for (const [rule, field, text] of [
    ["self.sise > 1", "rule", "undefined field 'sise'"],
    ["self.size == 'a'", "rule", "found no matching overload for '_==_' applied to '(int, string)'"],
    ["self.size", "rule", "cel expression must evaluate to a bool"],
    [" ", "rule", "rule is not specified"],
    [{ rule: "true", message: "a\nb" }, "message", "must not contain line breaks"],
    [{ rule: "true", messageExpression: "self.size" }, "messageExpression", "must evaluate to a string"],
    [{ rule: "true", fieldPath: ".other" }, "fieldPath", "must be a valid path"],
    [{ rule: "true", reason: "Because" }, "reason", "Unsupported value"],
    [{ rule: "true", optionalOldSelf: true }, "optionalOldSelf", "may not be set if oldSelf is not used"],
  ]) {
    const [problem, ...others] = await refused(ruled(fields, rule));
    expect(problem).toContain(`${SPEC}.x-kubernetes-validations[0].${field}: `);
    expect(problem).toContain(text);
    expect(others).toEqual([]);
  }
  expect(await refused(listOf(ruled(INTEGER, "self == oldSelf")))).toEqual([
    expect.stringContaining(`oldSelf cannot be used on the uncorrelatable portion of the schema within ${SPEC}`),
  ]);
  expect(await refused(ruled({ ...INTEGER, default: 0 }, "self > 0"))).toEqual([
    `${SPEC}.default: Invalid value: "integer": failed rule: self > 0`,
  ]);
});

behaviour("a rule that could cost too much is refused, and one that does is cut short", [], async (tools) => {
  const pairs = "self.all(a, self.all(b, a + b >= 0))";
  const numbers = (maxItems) => withSpec(ruled(listOf(INTEGER, { maxItems }), pairs));
  const refused = (spec) => refusal(tools.create(CustomResourceDefinition, definitionOf(groupOf(tools), spec), DRY));
  const rule = `${SPEC}.x-kubernetes-validations[0].rule Forbidden`;
  expect(causesOf(await refused(numbers()))).toEqual(["spec.validation.openAPIV3Schema Forbidden", rule, rule]);
  expect((await refused(numbers(2000))).message).toContain("estimated rule cost exceeds budget by factor of 2.8x");

  const Widget = await define(tools, numbers(1000));
  const { message } = await refusal(tools.create(Widget, widget(Array(1000).fill(1))));
  expect(message).toContain("call cost exceeds limit for rule");
  await tools.create(Widget, widget(Array(300).fill(1)));
});
