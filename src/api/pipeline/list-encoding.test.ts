import { request } from "node:https";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { ConfigMap } from "../../model/generated/core-v1.ts";
import { parseYaml } from "../../model/documents.ts";

const namespace = "default";
const path = `/api/v1/namespaces/${namespace}/configmaps`;
let server;

beforeAll(async () => {
  server = await startTestApi();
  const data = { value: 'é"😀'.repeat(3000) };
  for (let n = 10; n < 40; n++) await server.client.create(ConfigMap, { metadata: { namespace, name: `c${n}` }, data });
});
afterAll(() => server.stop());

function overHttp1(query = "", options = {}) {
  const { caCert: ca, cert, key } = server.http;
  return new Promise((resolve, reject) => {
    request(`${server.http.server}${path}${query}`, { ca, cert, key, agent: false, ...options }, resolve)
      .on("error", reject)
      .end();
  }).then(async (response) => ({ code: response.statusCode, body: await text(response) }));
}

async function storedItems() {
  const { items } = await server.client.list(ConfigMap, { namespace });
  return items.map((item) => ({ ...item, kind: undefined, apiVersion: undefined }));
}

test("a list of many pieces is whole over both protocols, and shows each change since the last", async () => {
  const client = server.overHttp();
  const changes = [
    () => {},
    () => client.patch(ConfigMap, { namespace, name: "c20" }, { data: { value: "new" } }),
    () => client.delete(ConfigMap, { namespace, name: "c10" }),
    () => client.create(ConfigMap, { metadata: { namespace, name: "a" } }),
  ];
  for (const change of changes) {
    await change();
    const list = { kind: "ConfigMapList", apiVersion: "v1", items: await storedItems(), metadata: expect.anything() };
    expect(JSON.parse((await overHttp1()).body)).toEqual(list);
    expect(await client.request({ method: "GET", path })).toEqual(list);
  }
});

test("a list can be empty, in YAML, or asked for with HEAD", async () => {
  expect(JSON.parse((await overHttp1("?labelSelector=none")).body).items).toEqual([]);
  const { body } = await overHttp1("?limit=2", { headers: { accept: "application/yaml" } });
  expect(body).toMatch(/^kind: ConfigMapList\n/);
  expect((await parseYaml(body)).value.items).toEqual((await storedItems()).slice(0, 2));
  expect(await overHttp1("", { method: "HEAD" })).toEqual({ code: 200, body: "" });
});
