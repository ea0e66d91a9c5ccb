import { describe, expect, test } from "vitest";
import { parseJson, parseYaml } from "./documents.ts";

describe("JSON", () => {
  test("has its duplicate keys found when that is asked for", () => {
    const text = '{"a":[0,{"b":"\\":,","\\u0062" :2}],"c":{"a":1},"c":3}';
    expect(parseJson(text, true)).toEqual({
      value: { a: [0, { b: 2 }], c: 3 },
      duplicateFields: ["a[1].b", "c"],
      duplicateMessages: ['duplicate field "a[1].b"', 'duplicate field "c"'],
    });
    expect(parseJson(text).duplicateFields).toEqual([]);
  });

  test.each([
    ['{"a":', "not valid JSON"],
    ['{"a":1e999}', "too large"],
    ["[".repeat(100_000) + "]".repeat(100_000), "levels deep"],
  ])("case %# is refused", (text, message) => expect(() => parseJson(text)).toThrow(message));
});

describe("YAML", () => {
  const valueOf = async (text) => (await parseYaml(text)).value;

  test.each([
    ["yes", true],
    ["Off", false],
    ["'yes'", "yes"],
    ["!!str 1", "1"],
    ["~", null],
    ["0644", 420],
    ["0x1F", 31],
    ["-1_000", -1000],
    ["1e3", 1000],
    ["12:30", "12:30"],
    ["1.2.3", "1.2.3"],
    [".", "."],
    ["2026-01-02T03:04:05Z", "2026-01-02T03:04:05Z"],
  ])("reads %s as %j", async (text, value) => expect(await valueOf(`a: ${text}`)).toEqual({ a: value }));

  test("may have a byte order mark, any line ends and empty documents around it", async () => {
    expect(await valueOf("\uFEFF---\r\na: |\r\n  x\r  y\r\n80: b\r\n---\r\n")).toEqual({ a: "x\ny\n", 80: "b" });
  });

  test("has anchors and merge keys, where the first source wins", async () => {
    const { c } = await valueOf("a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {<<: [*a, *b], q: 3}");
    expect(c).toEqual({ p: 1, q: 3, r: 2 });
  });

  test("has its duplicate keys found, with their lines", async () => {
    expect(await parseYaml("spec:\n  foo: 1\n  foo: 2\n")).toEqual({
      value: { spec: { foo: 2 } },
      duplicateFields: ["spec.foo"],
      duplicateMessages: ['line 3: key "foo" already set in map'],
    });
  });

  const bomb = Array.from({ length: 30 }, (_, i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}, *a${i}]`);
  test.each([
    ["a:\n\tb: 1", "line 2"],
    ["a: 1\n---\nb: 2", "2 documents"],
    ["a: &a [*a]", "unknown anchor"],
    ["a: .inf", "no form for .inf"],
    [["a0: &a0 x", ...bomb].join("\n"), "excessive aliasing"],
    ["[".repeat(20_000) + "]".repeat(20_000), "error decoding YAML"],
  ])("case %# is refused", (text, message) => expect(parseYaml(text)).rejects.toThrow(message));
});
