// `npx tsx test/stores/keep.ts` adds a store of the present format to this folder. It needs no root.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { ConfigMap } from "../../src/model/generated/core-v1.ts";
import { FORMAT_VERSION } from "../../src/store/sqlite/database.ts";
import { openSqliteStore } from "../../src/store/sqlite/store.ts";
import { startTestApi } from "../support/api.ts";
import { digestOf, KEY, SAMPLES } from "./samples.ts";

const target = join(import.meta.dirname, `format-${FORMAT_VERSION}`);
if (existsSync(`${target}.db.gz`)) throw new Error(`${target}.db.gz exists, and stays as its release wrote it`);

const scratch = mkdtempSync(join(tmpdir(), "underway-keep-"));
const path = join(scratch, "store.db");
const { client, store, stop } = await startTestApi({
  openStore: (_path, environment) => openSqliteStore(path, { ...environment, keys: [KEY] }),
});
for (const [resource, object] of SAMPLES) await client.create(resource, object);
const doomed = await client.create(ConfigMap, { metadata: { namespace: "default", name: "deleted" } });
await client.delete(ConfigMap, doomed.metadata);
const digest = digestOf(store);
await stop();
writeFileSync(`${target}.db.gz`, gzipSync(readFileSync(path), { level: 9 }));
writeFileSync(`${target}.sha256`, `${await digest}\n`);
rmSync(scratch, { recursive: true });
