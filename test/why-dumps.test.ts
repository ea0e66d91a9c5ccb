// Dumps as the real kubectl and oc write them.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, test } from "vitest";
import { ConfigMap, Namespace, Node, Pod, Secret, ServiceAccount } from "../src/model/generated/core-v1.ts";
import { readDump } from "../src/why/read/dump.ts";
import { Snapshot } from "../src/why/snapshot.ts";
import { startTestApi } from "./support/api.ts";

const { client, dir, kubeconfig, stop } = await startTestApi();
afterAll(stop);

const namespace = "shop";
const AWKWARD = [
  "two\nlines\n",
  " lead\ntrail \n\n",
  "tab\tand \x1b",
  `it's: ${"very long ".repeat(30)}`,
  "yes",
  "0755",
  "é😀",
  "",
];
const annotations = Object.fromEntries(AWKWARD.map((text, i) => [`note-${i}`, text]));
await client.create(Node, { metadata: { name: "n1" } });
await client.create(Namespace, { metadata: { name: namespace } });
await client.create(ServiceAccount, { metadata: { namespace, name: "default" } });
await client.create(Secret, { metadata: { namespace, name: "db" }, stringData: { "tls.crt": "hunter2" } });
await client.create(Pod, {
  metadata: { namespace, name: "web", annotations },
  spec: { containers: [{ name: "main", image: "web" }] },
});

async function run(line) {
  const [program, ...args] = line.split(" ");
  const env = { ...process.env, KUBECONFIG: kubeconfig, HOME: dir };
  return (await promisify(execFile)(program, args, { env, cwd: dir })).stdout;
}

test.each(
  [
    ["kubectl cluster-info dump --namespaces shop", "absent"],
    ["kubectl cluster-info dump --namespaces shop -o yaml", "absent"],
    ["kubectl cluster-info dump --namespaces shop --output-directory info", "absent", "info"],
    ["kubectl get pods,secrets -n shop -o yaml", "unknown"],
    ["oc adm inspect ns/shop --dest-dir inspected", "absent", "inspected"],
  ].map(([line, other, folder]) => ({ line, other, folder })),
)("$line gives the pod, and another is $other", { timeout: 60_000 }, async ({ line, other, folder }) => {
  writeFileSync(join(dir, "output"), await run(line));
  const capture = await readDump([join(dir, folder ?? "output")]);
  const snapshot = new Snapshot(capture);
  expect(snapshot.get(Pod, { namespace, name: "web" }).metadata.annotations).toMatchObject(annotations);
  expect(snapshot.presenceOf(Pod, { namespace, name: "other" })).toBe(other);
  expect(snapshot.presenceOf(ConfigMap, { namespace: "elsewhere", name: "other" })).toBe("unknown");
  expect(capture.skipped).toEqual([]);
  expect(JSON.stringify(capture)).not.toContain(btoa("hunter2"));
});
