import fc from "fast-check";
import { expect, test } from "vitest";
import { fieldsIn, fromYaml, patchBetween, toYaml } from "./yaml.ts";

const holding = (data) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }, data });

test("a text that looks like something else comes back from the editor as it was", () => {
  const lookalikes = [
    "yes",
    "n",
    "off",
    "0644",
    "0o17",
    "1_000",
    "12:30",
    "1e3",
    "2024-01-01",
    "~",
    "",
    "<<",
    "=",
    ".",
  ];
  const text = fc.oneof(fc.constantFrom(...lookalikes), fc.string({ unit: fc.constantFrom(..."01ex_.:-+ #\n'") }));
  fc.assert(
    fc.property(text, (value) => {
      const object = holding({ value });
      expect(fromYaml(toYaml(object))).toEqual([object]);
    }),
    { seed: 1, numRuns: 150, examples: lookalikes.map((each) => [each]) },
  );
});

test("what is typed means what it would in a file for oc", () => {
  const typed = "apiVersion: v1\nkind: A\nmetadata: {}\nspec: [0644, yes, 12:30, 2024-01-01, 1e3, e5]";
  const spec = [420, true, "12:30", "2024-01-01", 1000, "e5"];
  expect(fromYaml(`---\n${typed}\n---\n${typed}\n---\n`)).toMatchObject([{ spec }, { spec }]);
  expect(() => fromYaml(`${typed}\n---\nkind: B\nkind: C`)).toThrow('line 7: key "kind" already set');
  expect(() => fromYaml(`${typed}\n---\nkind: B`)).toThrow("Object 2 needs an apiVersion");
});

test("the difference of two versions names each field that was changed, added or removed", () => {
  const patch = patchBetween(
    holding({ same: "1", changed: "1", gone: "1" }),
    holding({ same: "1", changed: "2", more: "" }),
  );
  expect(patch).toEqual({ data: { changed: "2", gone: null, more: "" } });
  expect(fieldsIn(patch)).toEqual(["data.changed", "data.gone", "data.more"]);
});
