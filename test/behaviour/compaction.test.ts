import { expect } from "vitest";
import { ConfigMap } from "../../src/model/generated/core-v1.ts";
import { HISTORY_BOUNDS } from "../../src/store/cache.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import { names } from "../support/workloads.ts";

const BALLAST_BYTES = 1_000_000;

behaviour(
  "a paged list whose snapshot is gone gets a 410, with a token that goes on from the same key in the latest state",
  [84],
  async (t) => {
    const add = (name) => t.create(ConfigMap, { metadata: { name, labels: { listed: "yes" } } });
    const page = (token) =>
      t.client.list(ConfigMap, { namespace: t.namespace, labelSelector: "listed", limit: 2, continue: token });
    for (const name of ["b", "c", "e", "f", "g"]) await add(name);
    const first = await page();
    expect(names(first.items)).toEqual(["b", "c"]);
    for (const name of ["a", "d"]) await add(name);

    await t.create(ConfigMap, { metadata: { name: "ballast" } });
    for (let written = 0; written <= HISTORY_BOUNDS.bytes; written += BALLAST_BYTES) {
      await t.patch(ConfigMap, "ballast", { data: { text: String(written).padEnd(BALLAST_BYTES, "x") } });
    }

    const status = await refusal(page(first.metadata.continue));
    expect(status).toMatchObject({ code: 410, reason: "Expired" });
    const second = await page(status.metadata.continue);
    const third = await page(second.metadata.continue);
    expect([names(second.items), names(third.items)]).toEqual([
      ["d", "e"],
      ["f", "g"],
    ]);
    expect(second.metadata.resourceVersion).not.toBe(first.metadata.resourceVersion);
    expect(third.metadata.resourceVersion).toBe(second.metadata.resourceVersion);
  },
  // Filling the history ends it for every other test too.
  { exclusive: true, underwayOnly: "upstream compacts by age alone, after five to ten minutes" },
);
