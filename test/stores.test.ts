// Stores that earlier releases wrote: see stores/keep.ts.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { FORMAT_VERSION } from "../src/store/sqlite/database.ts";
import { openSqliteStore } from "../src/store/sqlite/store.ts";
import { digestOf, KEY, SAMPLES } from "./stores/samples.ts";
import { startTestApi } from "./support/api.ts";

const folder = join(import.meta.dirname, "stores");
const kept = readdirSync(folder).flatMap((name) => /^(.*)\.db\.gz$/.exec(name)?.[1] ?? []);

test("a store of the present format is kept", () => {
  expect(kept, "npx tsx test/stores/keep.ts adds one").toContain(`format-${FORMAT_VERSION}`);
});

test.for(kept)("the store of %s opens whole, and its objects can be read and changed", async (name) => {
  let digest;
  const { client, stop } = await startTestApi({
    async openStore(path, environment) {
      writeFileSync(path, gunzipSync(readFileSync(join(folder, `${name}.db.gz`))));
      const store = openSqliteStore(path, { ...environment, keys: [KEY] });
      digest = await digestOf(store);
      return store;
    },
  });
  onTestFinished(stop);
  expect(digest).toBe(readFileSync(join(folder, `${name}.sha256`), "utf8").trim());
  for (const [resource, sample] of SAMPLES) {
    const changed = await client.patch(resource, sample.metadata, { metadata: { labels: { opened: "yes" } } });
    expect(changed).toMatchObject(sample);
  }
});
