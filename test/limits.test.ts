// docs/limits.md. The server is a process with little memory and limited CPU time, which a missing guard would use up.
import { spawn } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import { readdirSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import protobuf from "protobufjs/minimal.js";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { openSession } from "./support/sessions.ts";
import { until } from "./support/until.ts";

const CAPPED = ["--cpu=300", "--core=0", process.execPath, "--max-old-space-size=384"];
const [MIB, GIB] = [2 ** 20, 2 ** 30];
const MAPS = "/api/v1/namespaces/default/configmaps";
const PODS = "/api/v1/namespaces/default/pods";
const CONFIGS = "/apis/build.openshift.io/v1/namespaces/default/buildconfigs";
const THINGS = "/apis/example.com/v1/things";
const DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const as = (type) => ({ "content-type": `application/${type}` });
const [YAML, PROTOBUF, JSON_PATCH] = ["yaml", "vnd.kubernetes.protobuf", "json-patch+json"].map(as);

let keeper, exited, cluster, admin, bearer, user;

async function create(path, object) {
  const { code, body } = await admin.send("POST", path, object);
  expect(code, body).toBe(201);
  return JSON.parse(body);
}

function definition(kind, openAPIV3Schema) {
  const plural = `${kind.toLowerCase()}s`;
  const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }];
  const spec = { group: "example.com", scope: "Cluster", names: { kind, plural }, versions };
  return { metadata: { name: `${plural}.example.com` }, spec };
}

/** Each rule is charged 8 a character, and estimated at 32, but takes no time. */
function matched(maxLength, ruleCount) {
  const rule = `self.matches('${"^a|".padEnd(320, "b")}')`;
  return { type: "string", maxLength, "x-kubernetes-validations": Array(ruleCount).fill({ rule }) };
}

beforeAll(async () => {
  const program = ["dist/keeper.js", JSON.stringify({ containers: false })];
  keeper = spawn("prlimit", [...CAPPED, ...program], { stdio: ["ignore", "ignore", "inherit", "ipc"] });
  exited = once(keeper, "exit");
  const [report] = await once(keeper, "message");
  cluster = report.started ?? expect.fail(report.failure);
  admin = openSession(cluster.server, cluster.tls);
  const accounts = "/api/v1/namespaces/default/serviceaccounts";
  await create(accounts, { metadata: { name: "busy" } });
  await create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", {
    metadata: { name: "busy" },
    roleRef: { kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "ServiceAccount", namespace: "default", name: "busy" }],
  });
  bearer = { authorization: `Bearer ${(await create(`${accounts}/busy/token`, { spec: {} })).status.token}` };
  user = openSession(cluster.server, { ca: cluster.tls.ca }, bearer);

  const rule = "!has(self.list) || self.list.all(a, self.list.all(b, a + b >= 0))";
  const openAPIV3Schema = {
    type: "object",
    properties: {
      free: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
      checked: {
        type: "object",
        properties: { list: { type: "array", maxItems: 1000, items: { type: "integer" } } },
        "x-kubernetes-validations": [{ rule }],
      },
      text: matched(100_000, 13),
    },
  };
  await create(DEFINITIONS, definition("Thing", openAPIV3Schema));
  await until(async () => expect((await admin.send("GET", THINGS)).code).toBe(200));
  await create(THINGS, thing("patched", { free: { a: "x".repeat(100) } }));
  await create(CONFIGS, {
    metadata: { name: "app" },
    spec: {
      source: { binary: {} },
      strategy: { dockerStrategy: {} },
      triggers: [{ type: "Generic", generic: { secret: "hook" } }],
    },
  });
});

afterAll(async () => {
  for (const session of [admin, user]) session?.close();
  if (keeper.connected) keeper.disconnect();
  await exited;
});

const thing = (name, rest) => ({ apiVersion: "example.com/v1", kind: "Thing", metadata: { name }, ...rest });
const refusal = (code, message) => ({ code, body: expect.stringContaining(message) });
const nested = (depth, inner = {}) => (depth === 0 ? inner : { a: nested(depth - 1, inner) });
const post = (path, body, headers) => user.send("POST", path, body, headers);
const define = (text) => post(DEFINITIONS, definition("Other", { type: "object", properties: { text } }));
const patch = (operations) => user.send("PATCH", `${THINGS}/patched`, operations, JSON_PATCH);
/** Sends only the head of a request that announces a body. */
function announce(method, path, bytes) {
  const { stream, answer } = user.begin(method, path, { "content-length": bytes });
  return answer().finally(() => stream.close());
}

async function pushWithConfiguration(bytes) {
  const config = { digest: `sha256:${hash("sha256", bytes)}`, size: bytes.length };
  await post(`/v2/default/app/blobs/uploads/?digest=${config.digest}`, bytes);
  return user.send("PUT", "/v2/default/app/manifests/1", { schemaVersion: 2, config, layers: [] });
}

const field = (number, ...parts) =>
  protobuf.Writer.create()
    .uint32((number << 3) | 2)
    .bytes(Buffer.concat(parts.map((part) => Buffer.from(part))))
    .finish();
const envelope = (apiVersion, kind, raw) =>
  Buffer.concat([Buffer.from("k8s\0"), field(1, field(1, apiVersion), field(2, kind)), field(2, raw)]);
const repeated = (part, count) => Buffer.alloc(part.length * count, part);
/** A schema's field 28 is `not`. */
const negated = (depth) => (depth === 0 ? "" : field(28, negated(depth - 1)));
const deepDefinition = () =>
  envelope("apiextensions.k8s.io/v1", "CustomResourceDefinition", field(2, field(7, field(4, field(1, negated(300))))));
const podOf = (spec) => envelope("v1", "Pod", field(2, spec));

const lines = (count, line) => Array.from({ length: count }, (_, n) => line(n)).join("\n");
const laughs = `a0: &a0 x\n${lines(30, (n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]`)}`;
const deepAliases = `a0: &a0 x\n${lines(40, (n) => `a${n + 1}: &a${n + 1} ${"[".repeat(400)}*a${n}${"]".repeat(400)}`)}`;
const tooLong = "x".repeat(3 * MIB + 1);
const copies = (count, from, path) => Array.from({ length: count }, (_, n) => ({ op: "copy", from, path: path(n) }));

// prettier-ignore
test.for([
  ["a body in chunks", () => post(MAPS, tooLong), 413, "limit is 3145728"],
  ["a body that is only announced", () => announce("POST", MAPS, GIB), 413, "limit is 3145728"],
  ["a compressed body", () => post(MAPS, gzipSync(tooLong), { "content-encoding": "gzip" }), 415, "may not be compressed"],
  ["a login form", () => post("/oauth/token", "a&".repeat(40_000)), 413, "limit is 65536"],
  ["a build's webhook", () => post(`${CONFIGS}/app/webhooks/hook/generic`, tooLong), 413, "limit is 3145728"],
  ["a binary build", () => announce("POST", `${CONFIGS}/app/instantiatebinary`, 17 * GIB), 413, `may have ${16 * GIB} bytes`],
  ["deep JSON", () => post(MAPS, "[".repeat(100_000) + "]".repeat(100_000)), 400, "more than 500 levels"],
  ["deep YAML", () => post(MAPS, "[".repeat(3 * MIB), YAML), 400, "more than 500 levels"],
  ["YAML that aliases make deep", () => post(MAPS, deepAliases, YAML), 400, "more than 500 levels"],
  ["deep protobuf", () => post(MAPS, deepDefinition(), PROTOBUF), 400, "the limit is 200 levels"],
  ["JSON of many values", () => post(PODS, `{"spec":{"containers":[${"{},".repeat(1e6)}{}]}}`), 400, "more than 250000 values"],
  ["YAML of many tokens", () => post(MAPS, `[${"a,".repeat(1.5e6)}]`, YAML), 400, "more than 400000 tokens"],
  ["YAML of many faults", () => post(MAPS, "]".repeat(399_000), YAML), 400, "line 1"],
  ["YAML of many aliases", () => post(MAPS, laughs, YAML), 400, "aliases may add 3145728 bytes"],
  ["a long list in protobuf", () => post(PODS, podOf(repeated(field(2), 1.5e6)), PROTOBUF), 400, "more than 250000 values"],
  ["many messages in protobuf", () => post(PODS, podOf(repeated(field(2, repeated(field(6), 1000)), 1500)), PROTOBUF), 400, "more than 250000 values"],
  ["an object of many faults", () => post(PODS, { spec: { containers: Array(10_000).fill({}) } }), 422, "more than 10000 faults"],
  ["a patch of many operations", () => patch(Array(10_001).fill({ op: "test", path: "/b" })), 413, "JSON patch is 10000"],
  ["a patch that doubles the size", () => patch(copies(40, "/free", (n) => `/free/${n}`)), 422, "copies exceed 3145728 bytes"],
  ["a patch that doubles the depth", () => patch([{ op: "add", path: "/free", value: nested(400) }, ...copies(6, "/free", (n) => `/free${"/a".repeat(400 * 2 ** n)}`)]), 422, "more than 500 levels"],
  ["a patch that adds to the depth", () => patch(["", "/a".repeat(400)].map((at) => ({ op: "add", path: `/free${at}`, value: nested(400) }))), 400, "more than 500 levels"],
  ["a label selector", () => user.send("GET", `${MAPS}?labelSelector=${"a,".repeat(9000)}a`), 400, "may have 16384 characters"],
  ["a field selector", () => user.send("GET", `${MAPS}?fieldSelector=metadata.name=${"a".repeat(17_000)}`), 400, "may have 16384 characters"],
  ["a costly rule", () => post(THINGS, thing("costly", { checked: { list: Array(1000).fill(1) } })), 422, "cost"],
  ["a rule that could cost too much", () => define(matched(400_000, 1)), 422, "estimated rule cost exceeds budget"],
  ["a schema that could cost too much", () => define(matched(100_000, 40)), 422, "entire OpenAPIv3 schema exceeds budget"],
  ["an object whose rules cost too much together", () => post(THINGS, thing("long", { text: "a".repeat(100_000) })), 422, "running out of cost budget"],
  ["an image's configuration", () => pushWithConfiguration(Buffer.alloc(8 * MIB + 1)), 400, "limit of 8388608 bytes"],
  ["a manifest", () => user.send("PUT", "/v2/default/app/manifests/1", Buffer.alloc(8 * MIB + 1)), 400, "limit of 8388608 bytes"],
])("%s is refused", async ([, request, code, message]) => {
  expect(await request()).toMatchObject(refusal(code, message));
});

test("patches cannot grow an object without end", async () => {
  await create(THINGS, thing("growing", { free: {} }));
  const grow = (name) =>
    user.send(
      "PATCH",
      `${THINGS}/growing`,
      [{ op: "add", path: `/free/${name}`, value: "x".repeat(2.5 * MIB) }],
      JSON_PATCH,
    );
  expect([(await grow("a")).code, (await grow("b")).code]).toEqual([200, 200]);
  expect(await grow("c")).toMatchObject(refusal(413, "the limit is 6291456"));
  expect((await user.send("DELETE", `${THINGS}/growing`)).code).toBe(200);
});

test("a blob is refused by its announced size or as it arrives, and then takes no room", async () => {
  const begun = user.begin("POST", "/v2/default/app/blobs/uploads/");
  begun.stream.end().resume();
  const { location } = await begun.head;
  const tooLarge = refusal(413, `limit of ${64 * GIB} bytes`);
  expect(await announce("PATCH", location, 64 * GIB + 1)).toMatchObject(tooLarge);

  // A hole stands for what has arrived.
  const uploads = join(cluster.dir, "registry/uploads");
  truncateSync(join(uploads, readdirSync(uploads)[0]), 64 * GIB - 1);
  expect(await user.send("PATCH", location, "ab")).toMatchObject(tooLarge);
  expect(readdirSync(uploads)).toEqual([]);
});

const watchOf = (name) => `${MAPS}?watch=1&fieldSelector=metadata.name=${name}`;
const large = (name, n) => ({ metadata: { name }, data: { a: String(n).padEnd(1e6) } });

test("a watcher that does not read is cut off, and told why", async () => {
  await create(MAPS, large("changing", 0));
  const reader = openSession(cluster.server, { ca: cluster.tls.ca }, bearer);
  onTestFinished(reader.close);
  const stalled = reader.begin("GET", watchOf("changing"));
  await once(stalled.stream, "readable");
  for (let n = 1; n <= 36; n++) {
    const { code } = await admin.send("PUT", `${MAPS}/changing`, large("changing", n));
    expect(code).toBe(200);
  }
  const events = (await stalled.answer()).body.trim().split("\n").map(JSON.parse);
  expect(events.map(({ type }) => type)).toEqual(["ADDED", "ERROR"]);
  expect(events[1].object).toMatchObject({ code: 410, message: expect.stringContaining(`${32 * MIB} bytes`) });
});

test("little is encoded ahead for watchers that do not read", async () => {
  const labels = { size: "large" };
  for (let n = 0; n < 12; n++) await create(MAPS, { ...large("", n), metadata: { name: `large-${n}`, labels } });
  const reader = openSession(cluster.server, { ca: cluster.tls.ca }, bearer);
  onTestFinished(reader.close);
  // All their events would be 480 MB, and a connection that holds 256 MB takes no more requests.
  for (let n = 0; n < 40; n++) {
    const { head } = reader.begin("GET", `${MAPS}?watch=1&labelSelector=size=large`);
    expect((await head)[":status"]).toBe(200);
  }
});

test("a user has at most 5,000 streams, which hold up neither their requests nor another user's watch", async () => {
  const sessions = Array.from({ length: 5 }, () => openSession(cluster.server, { ca: cluster.tls.ca }, bearer));
  onTestFinished(() => sessions.forEach(({ close }) => close()));
  const watch = async (session) => (await session.begin("GET", watchOf("none")).head)[":status"];
  const longRunning = /^apiserver_longrunning_requests\{.*resource="configmaps",scope="namespace".*\} [1-9]/m;
  await until(async () => expect((await admin.send("GET", "/metrics")).body).not.toMatch(longRunning));
  for (let round = 0; round < 20; round++) {
    const codes = await Promise.all(sessions.flatMap((session) => Array.from({ length: 50 }, () => watch(session))));
    expect(new Set(codes)).toEqual(new Set([200]));
  }
  const tooMany = { ...refusal(429, "busy has 5000 watches and other streams open"), retryAfter: "1" };
  for (const path of [watchOf("none"), "/v2/"]) expect(await user.send("GET", path)).toMatchObject(tooMany);
  expect([(await user.send("GET", "/version")).code, await watch(admin)]).toEqual([200, 200]);
  sessions[0].close();
  await until(async () => expect(await watch(user)).toBe(200));
});
