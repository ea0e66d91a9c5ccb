// The test of what every stored kind can do.
import { expect } from "vitest";
import { behaviour } from "./behaviour.ts";

function assignDeep(target, source) {
  for (const [key, value] of Object.entries(source)) {
    if (value.constructor === Object) assignDeep((target[key] ??= {}), value);
    else target[key] = value;
  }
}

/** `changes` are a merge patch and then an update. `statuses` are the same for the status. */
export function operationsOf({ resource, rows, draft, changes, statuses = [], exclusive, names }) {
  const title = `${resource.plural} of ${resource.group || "core"} are created, listed, watched, changed and deleted`;
  behaviour(
    title,
    rows,
    async (t) => {
      const body = typeof draft === "function" ? draft(t.namespace) : draft;
      const selection = { labelSelector: `suite=${t.namespace}` };
      const list = () => t.client.list(resource, selection);
      const [first, ...others] = names ?? ["a", "b", "c"].map((suffix) => `${t.namespace}-${suffix}`);
      const { resourceVersion } = (await list()).metadata;
      for (const name of [first, ...others])
        await t.create(resource, { metadata: { name, labels: { suite: t.namespace } }, ...body });
      expect(await t.get(resource, first)).toMatchObject(body);
      expect((await list()).items.map(({ metadata }) => metadata.name)).toEqual([first, ...others]);

      const steps = [[changes], [statuses.map((status) => ({ status })), { subresource: "status" }]];
      for (const [[patch, update], options] of steps.filter(([pair]) => pair.length > 0)) {
        expect(await t.patch(resource, first, patch, options)).toMatchObject(patch);
        expect(await t.edit(resource, first, (object) => assignDeep(object, update), options)).toMatchObject(update);
      }
      expect(await t.get(resource, first)).toMatchObject(changes[1]);

      await t.remove(resource, first);
      const seen = new Set();
      for await (const { type, object } of t.client.watch(resource, {
        ...selection,
        resourceVersion,
        signal: t.signal,
      })) {
        if (object.metadata.name === first && seen.add(type).has("DELETED")) break;
      }
      expect([...seen]).toEqual(["ADDED", "MODIFIED", "DELETED"]);
      await t.client.deleteAll(resource, { ...selection, namespace: t.namespace });
      await t.untilList(resource, selection, (items) => items.length === 0);
    },
    { exclusive },
  );
}
