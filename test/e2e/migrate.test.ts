// A cluster moves from SQLite to etcd.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createAuthority, generateKey } from "../../src/model/x509.ts";
import { RECORDS } from "../../src/store/etcd/layout.ts";
import { under } from "../../src/store/etcd/messages.ts";
import { newCluster } from "../support/cluster.ts";
import { startEtcd } from "../support/etcd.ts";

test("a stopped cluster moves to etcd with its objects and deletion records, and its key is rotated in both stores", async () => {
  const etcd = await startEtcd();
  const cluster = newCluster();
  onTestFinished(() => cluster.dispose().finally(() => etcd.stop()));
  const migrate = (...flags) => cluster.tryUnderway("migrate", "--etcd", etcd.settings.urls[0], ...flags);
  await cluster.underway("up");
  await cluster.apply(
    ...["kept", "gone"].map((name) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data: { a: "ü" } })),
  );
  await cluster.kubectl("delete", "configmap", "gone");
  await cluster.kubectl("create", "secret", "generic", "kept", "--from-literal=a=confidential");
  const before = await cluster.get("configmap", "kept");

  expect((await migrate()).stderr).toContain("The server is running");
  expect((await cluster.tryUnderway("rotate-key")).stderr).toContain("The server is running");
  await cluster.underway("down");
  const storeKeys = () => JSON.parse(readFileSync(join(cluster.dir, "credentials.json"), "utf8")).storeKeys;
  const [oldKey] = storeKeys();
  await cluster.underway("rotate-key");
  expect(storeKeys()).toEqual([expect.not.stringContaining(oldKey)]);
  expect(readFileSync(join(cluster.dir, "store", "cluster.db"), "latin1")).not.toContain(btoa("confidential"));
  expect((await migrate("--etcd", "nowhere")).stderr).toContain("It must be URLs");
  expect((await migrate("--etcd-cert", cluster.kubeconfig)).stderr).toContain("go together");
  const [cert, key] = ["cert", "key"].map((name) => join(cluster.scratch, name));
  writeFileSync(cert, createAuthority("any", { notBeforeMs: 0, notAfterMs: 1000 }).cert);
  writeFileSync(key, generateKey());
  const mismatched = await migrate(`--etcd=https://127.0.0.1:${etcd.port}`, "--etcd-cert", cert, "--etcd-key", key);
  expect(mismatched.stderr).toContain("are not a certificate and its key");
  expect((await migrate()).stdout).toMatch(/Moved and verified \d+ objects and \d+ deletion records/);
  expect((await migrate()).stderr).toContain("already on etcd");
  const records = (await etcd.client.range(under(RECORDS))).entries.map(({ value }) => JSON.parse(value).record);
  expect(records.map(({ object }) => object.name)).toContain("gone");

  await cluster.underway("up");
  await cluster.underway("rotate-key");
  expect((await cluster.get("secret", "kept")).data).toEqual({ a: btoa("confidential") });
  const after = await cluster.get("configmap", "kept");
  const { resourceVersion } = before.metadata;
  expect({ ...after, metadata: { ...after.metadata, resourceVersion } }).toEqual(before);
  expect(Number(after.metadata.resourceVersion)).toBeGreaterThan(Number(resourceVersion));
  const watch = `/api/v1/configmaps?watch=true&resourceVersion=${resourceVersion}`;
  expect(JSON.parse(await cluster.kubectl("get", "--raw", watch)).object.code).toBe(410);
  expect(existsSync(join(cluster.dir, "store", "cluster.db"))).toBe(false);

  await cluster.underway("down");
  await etcd.empty();
  expect((await cluster.tryUnderway("up")).stderr).toContain("holds no cluster");
});
