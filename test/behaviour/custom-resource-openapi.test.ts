import { expect } from "vitest";
import { CustomResourceDefinition as Definition } from "../../src/model/generated/apiextensions-v1.ts";
import { behaviour } from "../support/behaviour.ts";
import { define, groupOf, INTEGER, listOf, OPEN, STRING, struct, version } from "../support/custom-resources.ts";

const sized = (description) => struct({ spec: struct({ size: { ...INTEGER, description } }) });

/** Waits until `/openapi/v2` has just these of the test's kinds, each with the description of its `spec.size`. */
function untilPublished({ client, eventually, namespace }, expected) {
  const prefix = `com.example.${namespace}.`;
  return eventually(async () => {
    const { definitions } = await client.request({ method: "GET", path: "/openapi/v2" });
    const published = Object.entries(definitions)
      .filter(([name]) => name.startsWith(prefix) && !name.endsWith("List"))
      .map(([name, { properties }]) => [name.slice(prefix.length), properties.spec.properties.size.description]);
    expect(Object.fromEntries(published)).toEqual(expected);
  });
}

function manifest({ group, kind }, fields) {
  return { input: JSON.stringify({ apiVersion: `${group}/v1`, kind, metadata: { name: "one" }, ...fields }) };
}

behaviour("kinds are published side by side, whatever group or version they share", [45, 46, 47], async (tools) => {
  const defined = await Promise.all([
    define(tools, { versions: [version("v1", sized("first")), version("v2", sized("second version"))] }),
    define(tools, { kind: "Gadget", versions: [version("v1", sized("second kind"))] }),
    define(tools, { kind: "Gizmo", versions: [version("v3", sized("third version"), { storage: true })] }),
    define(tools, { group: `other.${groupOf(tools)}`, versions: [version("v1", sized("second group"))] }),
  ]);
  await untilPublished(tools, {
    "v1.Widget": "first",
    "v2.Widget": "second version",
    "v1.Gadget": "second kind",
    "v3.Gizmo": "third version",
    "other.v1.Widget": "second group",
  });
  for (const { name } of defined) await tools.remove(Definition, name);
  await untilPublished(tools, {});
});

behaviour("a version that is renamed or no longer served leaves the published schemas", [39, 40], async (tools) => {
  const [first, second] = [version("v1", sized("first")), version("v2", sized("second"))];
  const { name } = await define(tools, { versions: [first, second] });
  await untilPublished(tools, { "v1.Widget": "first", "v2.Widget": "second" });
  await tools.patch(Definition, name, { spec: { versions: [first, { ...second, name: "v3" }] } });
  await untilPublished(tools, { "v1.Widget": "first", "v3.Widget": "second" });
  await tools.patch(Definition, name, {
    spec: {
      versions: [
        { ...first, served: false },
        { ...second, name: "v3" },
      ],
    },
  });
  await untilPublished(tools, { "v3.Widget": "second" });
});

behaviour("kubectl checks and explains a kind by its schema", [43], async (tools) => {
  const { eventually, kubectl } = tools;
  const part = struct(
    { name: { ...STRING, description: "What the part is called." }, mood: { ...STRING, enum: ["calm"] } },
    { required: ["name"] },
  );
  const Widget = await define(tools, {
    versions: [version("v1", struct({ spec: struct({ parts: listOf(part) }) }, { description: "A widget of parts." }))],
  });
  await eventually(async () => expect(await kubectl("explain", Widget.name)).toContain("A widget of parts."));
  const explain = (path, ...flags) =>
    kubectl("explain", `widgets.${path}`, `--api-version=${Widget.group}/v1`, ...flags);
  expect(await explain("spec.parts")).toMatch(/name\s+<string> -required-\s+What the part is called/);
  expect(await explain("metadata")).toMatch(/creationTimestamp\s+<string>/);
  await eventually(async () =>
    expect(await explain("spec.parts", "--output=plaintext-openapiv2")).toContain("What the part is called"),
  );
  await expect(explain("spec.absent")).rejects.toThrow('field "absent" does not exist');

  const send = (verb, only) => kubectl(verb, "-f", "-", manifest(Widget, { spec: { parts: [only] } }));
  await expect(send("create", { name: "a", extra: 1 })).rejects.toThrow('unknown field "spec.parts[0].extra"');
  await expect(send("apply", { mood: "wild" })).rejects.toThrow(
    /Unsupported value: "wild"[^]*spec.parts\[0\].name: Required value/,
  );
  expect(await send("apply", { name: "a" })).toContain("created");
});

behaviour(
  "kubectl sends any field to a kind that keeps unknown ones, at the root or within",
  [41, 42, 44],
  async (tools) => {
    const anything = { spec: { a: null, b: [{ c: "d" }] } };
    const kinds = {
      Bare: OPEN,
      Root: { ...OPEN, description: "Open at the root.", properties: { spec: OPEN } },
      Nested: struct({ spec: { ...OPEN, properties: { known: STRING } } }, { description: "Open within." }),
    };
    for (const [kind, schema] of Object.entries(kinds)) {
      const resource = await define(tools, { kind, versions: [version("v1", schema)] });
      await tools.eventually(async () =>
        expect(await tools.kubectl("explain", resource.name)).toContain(schema.description ?? kind),
      );
      await tools.kubectl("create", "-f", "-", manifest(resource, anything));
      expect((await tools.get(resource, "one")).spec).toEqual(anything.spec);
      await tools.kubectl("apply", "-f", "-", manifest(resource, { spec: { e: "f" } }));
      expect((await tools.get(resource, "one")).spec.e).toBe("f");
    }
  },
);
