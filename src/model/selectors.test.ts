import { expect, test } from "vitest";
import { matchesRequirement, matchesSelector, parseFieldSelector, parseLabelSelector } from "./selectors.ts";

const matches = (text, labels) => parseLabelSelector(text).every((term) => matchesRequirement(term, labels));

test.each([
  ["", true],
  ["app=web, size == 3", true],
  ["app!=web", false],
  ["absent!=x,absent notin (x),!absent", true],
  ["app in (db, web),empty=", true],
  ["app in(db)", false],
  ["size>2,size<4", true],
  ["app>2", false],
  ["constructor", false],
])("the label selector %j gives %s", (text, expected) => {
  expect(matches(text, { app: "web", size: "3", empty: "" })).toBe(expected);
});

test.each(["a,", ",a", "a,,b", "!a=b", "a in b", "a in (b", "a=b c", "a>b", "-a", "a=(b)"])("%j is refused", (text) => {
  expect(() => parseLabelSelector(text)).toThrow("unable to parse requirement");
});

test("an empty selector matches everything, and an absent one nothing", () => {
  expect([matchesSelector({}, undefined), matchesSelector(undefined, {})]).toEqual([true, false]);
});

test("a field selector has three operators and escapes", () => {
  expect(parseFieldSelector(String.raw`a=1,b==,c!=x\,y\=\\`)).toEqual([
    { field: "a", equals: true, value: "1" },
    { field: "b", equals: true, value: "" },
    { field: "c", equals: false, value: "x,y=\\" },
  ]);
  for (const text of ["a", "a=b=c", String.raw`a=\b`])
    expect(() => parseFieldSelector(text)).toThrow("invalid selector");
});
