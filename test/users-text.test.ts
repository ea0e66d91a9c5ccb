// What users write stays data: no key is special, and no text becomes a header or steers a terminal.
import { once } from "node:events";
import { connect } from "node:http2";
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { printTable, say } from "../src/cli/output.ts";
import { pathOf } from "../src/client/client.ts";
import { responseHead } from "../src/client/sockets.ts";
import { CustomResourceDefinition } from "../src/model/generated/apiextensions-v1.ts";
import { ConfigMap, Pod, ServiceAccount } from "../src/model/generated/core-v1.ts";
import { body as protobufBody } from "./fuzz/protobuf.ts";
import { startTestApi } from "./support/api.ts";
import { definitionOf, OPEN, STRING, struct, version } from "./support/custom-resources.ts";

const server = await startTestApi();
const client = server.overHttp();
const session = connect(server.http.server, { ca: server.http.caCert, cert: server.http.cert, key: server.http.key });
afterAll(() => {
  session.destroy();
  return server.stop();
});

async function send(method, path, headers = {}, body = "") {
  const stream = session.request({ ":method": method, ":path": path, ...headers });
  if (!stream.writableEnded) stream.end(body);
  const [answered] = await once(stream, "response");
  return { headers: answered, text: Buffer.concat(await stream.toArray()).toString() };
}

const namespace = "default";
const CONFIG_MAPS = pathOf(ConfigMap, { namespace });

describe("a key that every object inherits", () => {
  const inherited = () =>
    [Object, Array, Function].map((type) => Object.entries(Object.getOwnPropertyDescriptors(type.prototype)));
  const before = inherited();
  afterEach(() => expect(inherited()).toEqual(before));

  const KEYS = ["__proto__", "constructor", "toString"];
  const all = (value) => Object.fromEntries(KEYS.map((key) => [key, value]));
  /** Matchers look at an object's `constructor`, so they get its entries. */
  const expectAll = (map, value) => expect(Object.entries(map).toSorted()).toEqual(KEYS.map((key) => [key, value]));
  const configMap = (name, data) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { namespace, name }, data });

  test("is stored from JSON, YAML and protobuf, and comes back", async () => {
    const bodies = {
      json: ["application/json", JSON.stringify(configMap("json", all("1")))],
      yaml: ["application/yaml", `metadata: {name: yaml}\ndata: {${KEYS.map((key) => `${key}: "1"`).join()}}`],
      protobuf: [
        "application/vnd.kubernetes.protobuf",
        protobufBody("v1", "ConfigMap", { 1: { 1: "protobuf" }, 2: KEYS.map((key) => ({ 1: key, 2: "1" })) }),
      ],
    };
    for (const [name, [type, body]] of Object.entries(bodies)) {
      expectAll(JSON.parse((await send("POST", CONFIG_MAPS, { "content-type": type }, body)).text).data, "1");
      expectAll(parse((await send("GET", `${CONFIG_MAPS}/${name}`, { accept: "application/yaml" })).text).data, "1");
    }
  });

  test.for([
    ["merge", { data: all("1") }, { data: all(null) }],
    ["strategic", { data: all("1") }, { data: all(null) }],
    [
      "json",
      [{ op: "add", path: "/data", value: all("1") }],
      KEYS.map((key) => ({ op: "remove", path: `/data/${key}` })),
    ],
    ["apply", configMap("by-apply", all("1")), configMap("by-apply")],
  ])("is added, owned and removed by %s", async ([type, adding, removing]) => {
    const name = `by-${type}`;
    const { metadata } = await client.create(ConfigMap, { metadata: { namespace, name, labels: { a: "1" } } });
    const patch = (body) => client.patch(ConfigMap, metadata, body, { type, fieldManager: "one" });
    const added = await patch(adding);
    expectAll(added.data, "1");
    const owned = added.metadata.managedFields.find(({ manager }) => manager === "one");
    expect(owned.fieldsV1["f:data"]).toHaveProperty(["f:__proto__"]);
    const rival = client.patch(ConfigMap, metadata, configMap(name, all("2")), { type: "apply", fieldManager: "two" });
    await expect(rival).rejects.toThrow(".data.__proto__");
    expect(Object.keys((await patch(removing)).data ?? {})).toEqual([]);
  });

  test("is a label or an annotation only where it was set, and only if it is a valid name", async () => {
    const labels = { constructor: "1", toString: "1" };
    const { metadata } = await client.create(ServiceAccount, {
      metadata: { namespace, name: "with", labels, annotations: labels },
    });
    await client.create(ServiceAccount, { metadata: { namespace, name: "without", labels: { a: "1" } } });
    expect(JSON.stringify(metadata.annotations)).toBe(JSON.stringify(labels));
    const selected = async (labelSelector) =>
      (await client.list(ServiceAccount, { namespace, labelSelector })).items.map((item) => item.metadata.name);
    expect([await selected("constructor"), await selected("a,!toString")]).toEqual([["with"], ["without"]]);
    await expect(client.list(ServiceAccount, { fieldSelector: "constructor=1" })).rejects.toThrow("not supported");
    for (const map of ["labels", "annotations"])
      await expect(client.patch(ServiceAccount, metadata, { metadata: { [map]: all("1") } })).rejects.toThrow(
        '"__proto__"',
      );
  });

  test("is data in a custom resource, and to its CEL rules", async () => {
    const rule = "self['__proto__'] == '1' && !('valueOf' in self) && !has(self.valueOf) && size(self) == 3";
    const map = { type: "object", additionalProperties: STRING, "x-kubernetes-validations": [{ rule }] };
    const Widget = { group: "example.com", version: "v1", kind: "Widget", plural: "widgets", namespaced: true };
    const versions = [version("v1", struct({ map, open: OPEN }))];
    await client.create(CustomResourceDefinition, definitionOf(Widget.group, { versions }));
    const { metadata } = await client.create(Widget, { metadata: { namespace, name: "one" }, map: all("1"), open: {} });
    const patched = await client.patch(Widget, metadata, { open: all({ added: 1 }) });
    expectAll(patched.map, "1");
    expectAll(patched.open, { added: 1 });
    await expect(client.patch(Widget, metadata, { map: all("2") })).rejects.toThrow("failed rule");
  });

  test("is refused as a resource's name or a method, like any other unknown one", async () => {
    const resources = { requests: all("1"), limits: all("1") };
    const spec = { resources: { limits: { cpu: "1" } }, containers: [{ name: "main", image: "web", resources }] };
    await client.create(ServiceAccount, { metadata: { namespace, name: "default" } });
    await expect(client.create(Pod, { metadata: { namespace, name: "odd" }, spec })).rejects.toMatchObject({
      status: { code: 422 },
    });
    for (const method of KEYS) expect((await send(method, CONFIG_MAPS)).headers[":status"]).toBe(405);
  });
});

describe("text with line breaks and control codes", () => {
  const TEXT = 'a"\r\nx-added: 1\u010a\x1b[2J\x9b\u202e';

  test("stays inside its Warning", async () => {
    const body = JSON.stringify({ metadata: { name: "warned" }, [TEXT]: 1 });
    const { headers } = await send("POST", CONFIG_MAPS, { "content-type": "application/json" }, body);
    expect(headers.warning).toMatch(/^299 - "([ !#-[\]-~]|\\["\\])*x-added([ !#-[\]-~]|\\["\\])*"$/);
  });

  test("stays inside its header on a connection that asked to upgrade", () => {
    expect(responseHead(302, { location: TEXT }).toString("latin1")).toBe(
      'HTTP/1.1 302 Found\r\nlocation: a"??x-added: 1??[2J\x9b?\r\n\r\n',
    );
  });

  test("steers no terminal from a table or an error", () => {
    const written = [];
    for (const stream of [process.stdout, process.stderr])
      vi.spyOn(stream, "write").mockImplementation((text) => written.push(text));
    onTestFinished(() => vi.restoreAllMocks());
    printTable([[TEXT]]);
    say(TEXT);
    const end = "x-added: 1\u010a\\u001b[2J\\u009b\\u202e\n";
    expect(written).toEqual([`a" ${end}`, `a"\\u000d\n${end}`]);
  });
});
