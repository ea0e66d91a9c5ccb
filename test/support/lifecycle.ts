import { expect } from "vitest";
import { refusal } from "./behaviour.ts";

/**
 * Takes three objects of a kind through discovery, create, get, list, watch, patch, update, delete and delete-collection.
 * `draft` is their content without metadata.
 */
export async function expectPlainLifecycle(tools, resource, draft) {
  const { client, create, get, patch, edit, remove, namespace, signal, untilList } = tools;
  const root = resource.group ? `/apis/${resource.group}/${resource.version}` : "/api/v1";
  const served = (await client.request({ method: "GET", path: root })).resources;
  expect(served).toContainEqual(expect.objectContaining({ name: resource.plural, kind: resource.kind }));

  const selection = { labelSelector: `test=${namespace}` };
  const make = (suffix) =>
    create(resource, { ...draft, metadata: { name: `${namespace}-${suffix}`, labels: { test: namespace } } });
  const first = await make("a");
  await Promise.all([make("b"), make("c")]);
  expect((await refusal(make("a"))).reason).toBe("AlreadyExists");
  expect((await get(resource, first)).metadata.uid).toBe(first.metadata.uid);
  const list = await client.list(resource, selection);
  expect(list.items).toHaveLength(3);

  await patch(resource, first, { metadata: { annotations: { patched: "yes" } } }, { type: "strategic" });
  const updated = await edit(resource, first, (object) => (object.metadata.annotations.updated = "yes"));
  expect(updated.metadata.annotations).toEqual({ patched: "yes", updated: "yes" });
  await remove(resource, first);
  expect((await refusal(get(resource, first))).reason).toBe("NotFound");

  const seen = [];
  for await (const { type, object } of client.watch(resource, {
    ...selection,
    resourceVersion: list.metadata.resourceVersion,
    signal,
  })) {
    if (object.metadata.uid === first.metadata.uid) seen.push(type);
    if (type === "DELETED") break;
  }
  expect(seen.slice(-3)).toEqual(["MODIFIED", "MODIFIED", "DELETED"]);

  await client.deleteAll(resource, { namespace, ...selection });
  await untilList(resource, selection, (items) => items.length === 0);
}
