import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { FAILING, REFUSED, TRUE, TRUE_OF_LISTS } from "./expressions.suite.ts";
import { CelError, compile, CostError, fromJson, typeOfSchema } from "./index.ts";

function run(source, schema = { type: "object" }, self = {}, budget = { remaining: 10_000_000 }) {
  const type = typeOfSchema(schema, "self");
  return compile(source, { variables: { self: type } }).evaluate(new Map([["self", fromJson(self, type)]]), budget);
}

test.each([...TRUE, ...TRUE_OF_LISTS])("%s", (source) => expect(run(source)).toBe(true));

test.each(FAILING)("failing expression %# says why", (source, message) => {
  const program = compile(source, { variables: {} });
  expect(() => program.evaluate(new Map(), { remaining: 10_000_000 })).toThrow(message);
});

test.each(REFUSED)("mistaken expression %# does not compile", (source, message) =>
  expect(() => compile(source, { variables: {} })).toThrow(message),
);

test("any run of tokens gives a value or a CelError", () => {
  const tokens = TRUE.join(" ").match(/'[^' ]*'|\w+\(?|[^\s\w]/g);
  const mutate = fc.tuple(fc.constantFrom(...TRUE), fc.nat(), fc.nat(6), fc.constantFrom(...tokens));
  fc.assert(
    fc.property(mutate, ([source, place, length, token]) => {
      const at = place % source.length;
      try {
        return run(source.slice(0, at) + token + source.slice(at + length)) !== undefined;
      } catch (error) {
        return error instanceof CelError;
      }
    }),
    { seed: 1, numRuns: 2000 },
  );
});

describe("with a schema", () => {
  const text = { type: "string" };
  const object = (properties) => ({ type: "object", properties });
  const list = (items, more) => ({ type: "array", items, ...more });

  test("values have the schema's types", () => {
    const schema = object({
      ratio: { type: "number" },
      port: { "x-kubernetes-int-or-string": true },
      key: { ...text, format: "byte" },
      day: { ...text, format: "date" },
      ttl: { ...text, format: "duration" },
      gone: { ...text, nullable: true },
    });
    const self = { ratio: 1, port: 80, key: "YQ==", day: "2024-01-02", ttl: "1d", gone: null };
    const rule = `type(self.ratio) == double && type(self.port) == int && self.key == b'a' && !has(self.gone)
      && self.day - self.ttl == timestamp('2024-01-01T00:00:00Z')`;
    expect(run(rule, schema, self)).toBe(true);
  });

  test("fields are reached by their escaped names, and a map's keys as they are", () => {
    const names = ["a-b", "a.b/c", "namespace", "__proto__"];
    const schema = object(Object.fromEntries(names.map((name) => [name, { type: "integer" }])));
    const self = Object.fromEntries(names.map((name) => [name, 1]));
    const rule =
      "self.a__dash__b + self.a__dot__b__slash__c + self.__namespace__ + self.__underscores__proto__underscores__";
    expect(run(rule, schema, self)).toBe(4n);
    expect(run("self.a__dash__b", { type: "object", additionalProperties: text }, { a__dash__b: "x" })).toBe("x");
    expect(() => run("self.constructor", schema, self)).toThrow("undefined field 'constructor'");
  });

  test("sets and keyed lists are equal in any order, and merge when added", () => {
    const set = list(text, { "x-kubernetes-list-type": "set" });
    expect(run("self == ['b', 'a'] && size(self + ['a', 'c']) == 3", set, ["a", "b"])).toBe(true);
    expect(run("self == ['b', 'a']", list(text), ["a", "b"])).toBe(false);
    const keyed = list(object({ k: text, v: text }), {
      "x-kubernetes-list-type": "map",
      "x-kubernetes-list-map-keys": ["k"],
    });
    const [a, b, newA] = [
      { k: "a", v: "1" },
      { k: "b", v: "2" },
      { k: "a", v: "3" },
    ];
    const rule = "self[0] == self[1] && self[0] != self[2] && (self[0] + self[2]).map(x, x.v) == ['3', '2']";
    expect(
      run(rule, list(keyed), [
        [a, b],
        [b, a],
        [b, newA],
      ]),
    ).toBe(true);
  });

  test("the estimate follows the bounds, and is no less than the cost of the largest value", () => {
    const rule = "self.all(x, x.contains('needle'))";
    const schemaOf = (maxItems) => list({ ...text, maxLength: 100 }, { maxItems });
    const estimate = (schema) => compile(rule, { variables: { self: typeOfSchema(schema, "self") } }).maxCost;
    expect([10, 20].map((maxItems) => estimate(schemaOf(maxItems)))).toEqual([442, 882]);
    expect(estimate(list(text))).toBeGreaterThan(1e9);
    const budget = { remaining: 442 };
    expect(run(rule, schemaOf(10), Array(10).fill("needle".padEnd(100)), budget)).toBe(true);
    expect(budget.remaining).toBeLessThan(442);
  });

  test("comparing deep values is charged by their content", () => {
    const items = Array.from({ length: 200 }, () => ({ numbers: Array(1000).fill(1) }));
    const schema = list(object({ numbers: list({ type: "integer" }) }));
    expect(() => run("self.all(a, self.all(b, a == b))", schema, items)).toThrow(CostError);
  });

  test("running out of budget is not absorbed as other errors are", () => {
    const spend = () => run("self.all(x, x == 'a') || true", list(text), Array(100).fill("a"), { remaining: 50 });
    expect(spend).toThrow(CostError);
  });
});
