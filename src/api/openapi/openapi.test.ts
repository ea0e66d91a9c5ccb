import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { request } from "node:https";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, test } from "vitest";
import { startTestApi } from "../../../test/support/api.ts";
import { kindKey } from "../kind.ts";

const { api, client, dir, http, kubeconfig, stop } = await startTestApi();
afterAll(stop);

const resource = { group: "example.com", version: "v1", kind: "Widget", plural: "widgets", namespaced: true };
const spec = {
  type: "object",
  required: ["size", "optional"],
  properties: {
    size: { type: "integer", description: "How large it is." },
    optional: { type: "object", nullable: true, properties: { a: { type: "string" } } },
    port: { "x-kubernetes-int-or-string": true, anyOf: [{ type: "integer" }, { type: "string" }] },
    free: { type: "object", "x-kubernetes-preserve-unknown-fields": true, properties: { a: { type: "string" } } },
  },
};
const serve = (openApi) => api.context.kinds.set(kindKey(resource), openApi && { resource, schema: {}, openApi });
const read = (path) => client.request({ method: "GET", path });

async function kubectl(...args) {
  const flags = ["--kubeconfig", kubeconfig, "--cache-dir", join(dir, "cache")];
  return (await promisify(execFile)("kubectl", [...flags, ...args])).stdout;
}

test("kubectl explains and checks a custom kind by its published schema", async () => {
  serve({ type: "object", properties: { spec } });
  expect(await kubectl("explain", "widgets.spec")).toMatch(/size\t<integer> -required-\n +How large it is\./);
  expect(await kubectl("explain", "widgets.metadata")).toContain("creationTimestamp");

  const check = (given) => {
    const items = [{ apiVersion: "example.com/v1", kind: "Widget", metadata: { name: "w" }, spec: given }];
    writeFileSync(join(dir, "list.json"), JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    return kubectl("create", "--dry-run=client", "-f", join(dir, "list.json"));
  };
  expect(await check({ size: 1, optional: null, port: "http", free: { b: 1 } })).toContain("created");
  await expect(check({ sise: 1 })).rejects.toThrow(/unknown field "sise".*missing required field "size"/);
});

test("a document changes with its own kinds, and goes with the last of them", async () => {
  const urls = async () => (await read("/openapi/v3")).paths;
  serve({ type: "object", properties: { spec } });
  const before = await urls();
  serve({ type: "object" });
  const after = await urls();
  expect(after["apis/example.com/v1"]).not.toEqual(before["apis/example.com/v1"]);
  expect(after["api/v1"]).toEqual(before["api/v1"]);
  expect((await read("/openapi/v2")).definitions).toHaveProperty(["com.example.v1.WidgetList"]);

  serve(undefined);
  expect(await urls()).not.toHaveProperty(["apis/example.com/v1"]);
  expect((await read("/openapi/v2")).definitions).not.toHaveProperty(["com.example.v1.Widget"]);
  await expect(read("/openapi/v3/apis/example.com/v1")).rejects.toMatchObject({ status: { code: 404 } });
});

test("a client that has a document is not sent it again", async () => {
  const get = async (headers) => {
    const options = { ca: http.caCert, cert: http.cert, key: http.key, headers };
    return (await once(request(`${http.server}/openapi/v3/api/v1`, options).end(), "response"))[0].resume();
  };
  const { etag } = (await get({})).headers;
  expect((await get({ "if-none-match": etag })).statusCode).toBe(304);
  expect((await get({ "if-none-match": '"other"' })).statusCode).toBe(200);
});
