// What each kept store holds, besides the objects that a server makes for itself.
import { createHash } from "node:crypto";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { ConfigMap, Secret, Service } from "../../src/model/generated/core-v1.ts";

/** It guards nothing. */
export const KEY = Buffer.alloc(32, "sample").toString("base64");

const metadata = { namespace: "default", name: "sample" };
const labels = { app: "sample" };
const template = { metadata: { labels }, spec: { containers: [{ name: "main", image: "localhost/sample:1" }] } };

export const SAMPLES = [
  [ConfigMap, { metadata, data: { greeting: "grüß dich ⛵" } }],
  [Secret, { metadata, data: { password: btoa("sample") } }],
  // Large enough to be stored deflated.
  [Secret, { metadata: { ...metadata, name: "large" }, data: { filler: btoa("x".repeat(300_000)) } }],
  [Service, { metadata, spec: { selector: labels, ports: [{ port: 80 }] } }],
  [Deployment, { metadata, spec: { replicas: 2, selector: { matchLabels: labels }, template } }],
];

/** Of every object and deletion record, whatever their order and that of their fields. */
export async function digestOf(store) {
  const sorted = (_name, value) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const records = store.allRecords();
  const { objects } = await store.follow(() => {});
  const entries = [...[...objects].map(({ collection, key, object }) => [collection, key, object]), ...records];
  const lines = entries.map((entry) => JSON.stringify(entry, sorted)).toSorted();
  return createHash("sha256").update(lines.join("\n")).digest("hex");
}
