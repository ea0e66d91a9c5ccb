// What a store holds on disk, and the stores that earlier releases wrote: see stores/keep.ts.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { ConfigMap, Secret } from "../src/model/generated/core-v1.ts";
import { OAuthClient } from "../src/model/generated/openshift-oauth-v1.ts";
import { Route } from "../src/model/generated/openshift-route-v1.ts";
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

test("the store's files show no Secret, no Route's key and no OAuth client's secret", async () => {
  const { client, dir, issue, stop } = await startTestApi();
  onTestFinished(stop);
  const metadata = { namespace: "default", name: "a" };
  const { cert: certificate, key } = issue("a.test");
  const tls = { termination: "edge", certificate, key };
  await client.create(ConfigMap, { metadata, data: { a: "in-a-map" } });
  await client.create(Secret, { metadata, stringData: { a: "in-a-secret" } });
  await client.create(Route, { metadata, spec: { host: "a.test", to: { name: "a" }, tls } });
  await client.create(OAuthClient, { metadata: { name: "a" }, grantMethod: "auto", secret: "of-a-client" });
  const onDisk = ["store.db", "store.db-wal"].map((name) => readFileSync(join(dir, name), "latin1")).join();
  const texts = ["in-a-map", btoa("in-a-secret"), key.split("\n")[1], "of-a-client"];
  expect(texts.filter((text) => onDisk.includes(text))).toEqual(["in-a-map"]);
});
