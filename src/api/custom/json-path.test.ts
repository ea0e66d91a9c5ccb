import { expect, test } from "vitest";
import { compileJsonPath } from "./json-path.ts";

const object = {
  labels: { "a.b/c": "dotted" },
  items: [
    { name: "x", size: 1, on: true, inner: { kind: "a]b" } },
    { name: "y", size: 2, on: false },
    { name: "z", size: 3 },
  ],
};

test.each([
  [String.raw`.labels.a\.b/c`, ["dotted"]],
  [String.raw`.labels['a\.b/c']`, ["dotted"]],
  [".labels.*", ["dotted"]],
  [".items[*].name", ["x", "y", "z"]],
  [".items[-1:].name", ["z"]],
  [".items[0,2].name", ["x", "z"]],
  [".items[::2].size", [1, 3]],
  ["..kind", ["a]b"]],
  ['.items[?(@.name == "y")].size', [2]],
  [".items[?(@.inner.kind=='a]b')].name", ["x"]],
  [".items[?(@.size>=2)].name", ["y", "z"]],
  [".items[?(@.on==false)].name", ["y"]],
  [".items[?(@.on)].name", ["x", "y"]],
  [".items[7]", []],
  [".constructor", []],
  [".items[[", []],
])("%s finds %j", (path, found) => {
  expect(compileJsonPath(path)(object)).toEqual(found);
});
