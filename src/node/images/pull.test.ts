// Against a real registry. The dial takes every name to loopback, and small servers stand in front where one is needed.
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { busyboxImage } from "../../../test/support/images.ts";
import { COMPRESSORS, startRegistry } from "../../../test/support/registry.ts";
import { until } from "../../../test/support/until.ts";
import { ManualClock } from "../../model/clock.ts";
import { silentLog } from "../../model/log.ts";
import { packTar } from "./archive.ts";
import { STALL_MS } from "../../client/registry/http.ts";
import { ARCHITECTURE, digestOf } from "../../client/registry/manifest.ts";
import { imagesSuite } from "./images.suite.ts";
import { openImages } from "./store.ts";

const imageOf = (name, ...texts) => ({ name, layers: texts.map((content) => [{ name: "file", content }]) });
const contentsOf = ({ layerDirs }) => layerDirs.map((dir) => readFileSync(join(dir, "file"), "utf8"));

let guarded, open, secure;
beforeAll(async () => {
  [guarded, open, secure] = await Promise.all([
    startRegistry(),
    startRegistry({ anonymous: true }),
    startRegistry({ tls: true }),
  ]);
  for (const registry of [guarded, open, secure]) await registry.push(imageOf("team/app:1", "lower", "upper"));
});
afterAll(() => Promise.all([guarded, open, secure].map((registry) => registry?.stop())));

function node({ settings, environment = {} } = {}) {
  const root = mkdtempSync(join(tmpdir(), "pull-"));
  const stop = new AbortController();
  onTestFinished(() => (stop.abort(), rmSync(root, { recursive: true })));
  if (settings) writeFileSync(join(root, "registries.yaml"), settings);
  const dialled = [];
  const dial = async (host, port) => {
    dialled.push(host);
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    return socket;
  };
  const [dir, clock] = [join(root, "images"), new ManualClock(Date.now())];
  const openAs = (nodeName) =>
    openImages({ dir, nodeName, dial, clock, log: silentLog, signal: stop.signal, environment });
  const images = openAs("one");
  const pull = (name, ...pullSecrets) => images.pull(name, { pullSecrets, signal: stop.signal });
  return { dir, clock, images, pull, dialled, openAs };
}

async function serve(handle, { isRegistry = true } = {}) {
  const server = createServer((incoming, response) => {
    if (isRegistry) response.setHeader("docker-distribution-api-version", "registry/2.0");
    handle(incoming, response);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { server, port: server.address().port, host: `127.0.0.1:${server.address().port}` };
}

function forward({ url, headers: { accept } }, response) {
  request(`http://${open.host}${url}`, { headers: { accept } }, (answer) =>
    answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
  ).end();
}

imagesSuite("the image store", () => ({ images: node().images, host: open.host }));

test("a password lets a node pull, by tag and by digest", async () => {
  const { name, digest } = await guarded.push(busyboxImage("busybox:1"));
  const { pull, images } = node();
  await expect(pull(name)).rejects.toThrow(/pull access denied and no pull secret applies: .* answered 401/);
  const wrong = guarded.pullSecret("old", guarded.host, "wrong");
  await expect(pull(name, wrong)).rejects.toThrow('pull access denied to the user "puller"');
  const image = await pull(name, wrong, guarded.pullSecret());
  expect(image).toMatchObject({ repoDigest: `${guarded.host}/busybox@${digest}`, config: { Cmd: ["sh"] } });
  expect(readFileSync(join(image.layerDirs[0], "bin/sh")).equals(readFileSync("/usr/bin/busybox"))).toBe(true);
  expect(images.find(image.repoDigest).id).toBe(image.id);
  expect((await node().pull(image.repoDigest, guarded.pullSecret())).id).toBe(image.id);
  await expect(pull(`${guarded.host}/busybox:2`, guarded.pullSecret())).rejects.toThrow("not found");
});

test("an index gives this machine's image, and zstd layers unpack", async () => {
  const big = "0123456789".repeat(100_000);
  const options = { compression: "zstd", architectures: ["mips", ARCHITECTURE] };
  const { name, digest } = await open.push(imageOf("multi:1", big), options);
  const image = await node().pull(name);
  expect(contentsOf(image)).toEqual([big]);
  expect(image.repoDigest).toContain(digest);
  const foreign = await open.push(imageOf("foreign:1", "x"), { architectures: ["mips"] });
  await expect(node().pull(foreign.name)).rejects.toThrow(/no match for platform .* it has linux\/mips/);
});

test("a damaged layer is refused, and leaves nothing", async () => {
  const source = imageOf("damaged:1", "genuine");
  const { name } = await open.push(source);
  const blob = COMPRESSORS.gzip(await packTar(source.layers[0]));
  // The byte names the system that compressed it, so only the digest can tell.
  writeFileSync(open.blobFile(digestOf(blob)), Buffer.from(blob).fill(11, 9, 10));
  const { pull, images, dir } = node();
  await expect(pull(name)).rejects.toThrow(`the download should have digest ${digestOf(blob)}`);
  expect([images.list(), readdirSync(join(dir, "layers")), readdirSync(join(dir, "staging"))]).toEqual([[], [], []]);
});

test("a private CA must be listed, and so must plain HTTP beyond loopback", async () => {
  const [tls, plain] = [`registry.test:${secure.port}`, `plain.test:${open.port}`];
  const secret = secure.pullSecret("pull", tls);
  await expect(node().pull(`${tls}/team/app:1`, secret)).rejects.toThrow("certificate signed by unknown authority");
  await expect(node().pull(`${plain}/team/app:1`)).rejects.toThrow("speaks plain HTTP");
  const other = `other.test:${secure.port}`;
  const trust = `{caFile: ${secure.caFile}}`;
  const { pull } = node({
    settings: `registries:\n  ${tls}: ${trust}\n  ${other}: ${trust}\n  ${plain}: {plainHttp: true}`,
  });
  expect(contentsOf(await pull(`${tls}/team/app:1`, secret))).toEqual(["lower", "upper"]);
  expect(contentsOf(await pull(`${plain}/team/app:1`))).toEqual(["lower", "upper"]);
  await expect(pull(`${other}/team/app:1`)).rejects.toThrow("does not match certificate");
  await expect(node({ settings: "registries: {a.test: {mirror: []}}" }).pull(`${plain}/a`)).rejects.toThrow(
    'unknown key "mirror"',
  );
});

test.each(["\r\n", "\r"])("the settings may end their lines with %j", async (end) => {
  const host = `plain.test:${open.port}`;
  const { pull } = node({ settings: ["registries:", `  ${host}:`, "    plainHttp: true", ""].join(end) });
  expect(contentsOf(await pull(`${host}/team/app:1`))).toEqual(["lower", "upper"]);
});

test("mirrors are tried in order, and never get the registry's password", async () => {
  const seen = [];
  const empty = await serve(({ headers }, response) => {
    seen.push(headers.authorization);
    response.writeHead(401, { "www-authenticate": "Basic" }).end();
  });
  const mirrors = `{mirrors: ["http://${empty.host}", "http://${open.host}/team"]}`;
  const { pull } = node({ settings: `registries:\n  ${guarded.host}: ${mirrors}` });
  expect((await pull(`${guarded.host}/app:1`, guarded.pullSecret())).names).toContain(`${guarded.host}/app:1`);
  expect(contentsOf(await pull(`${guarded.host}/team/app:1`, guarded.pullSecret()))).toEqual(["lower", "upper"]);
  expect(seen).toEqual([undefined, undefined]);
});

test("a token is fetched with the password, and does not follow a redirect to another host", async () => {
  const leaked = [];
  const storage = await serve(
    (incoming, response) => (leaked.push(incoming.headers.authorization), forward(incoming, response)),
  );
  const front = await serve((incoming, response) => {
    const { url, headers } = incoming;
    if (url === "/token?service=front&scope=repository%3Ateam%2Fapp%3Apull") {
      if (headers.authorization !== `Basic ${btoa("puller:open:sesame")}`) return response.writeHead(401).end();
      return response.end('{"access_token": "granted"}');
    }
    const challenge = `Bearer realm="http://${front.host}/token",service="front"`;
    if (headers.authorization !== "Bearer granted")
      return response.writeHead(401, { "www-authenticate": challenge }).end();
    if (url.includes("/blobs/")) return response.writeHead(307, { location: `http://${storage.host}${url}` }).end();
    forward(incoming, response);
  });
  const name = `${front.host}/team/app:1`;
  await expect(node().pull(name)).rejects.toThrow("for a token for team/app");
  expect(contentsOf(await node().pull(name, guarded.pullSecret("pull", front.host)))).toEqual(["lower", "upper"]);
  expect(leaked).toEqual([undefined, undefined, undefined]);
});

test.for([
  ["an error", 500, {}, { errors: [{ message: "private" }] }],
  ["a refusal", 403, {}, { errors: [{ message: "private" }] }],
  ["a redirect", 302, { location: "http://private.test/" }, {}],
  ["a challenge", 401, { "www-authenticate": 'Bearer realm="http://private.test/"' }, {}],
  ["a document", 200, {}, { manifests: [{ digest: digestOf(Buffer.of()), platform: { os: "private" } }] }],
])("%s from another service on loopback is quoted only once its port is listed", async ([, code, headers, body]) => {
  const answer = (_incoming, response) => response.writeHead(code, headers).end(JSON.stringify(body));
  const { host } = await serve(answer, { isRegistry: false });
  await expect(node().pull(`${host}/a`)).rejects.toMatchObject({
    message: `the service at ${host} did not answer as a registry does: an administrator can list it in registries.yaml to have its answer shown`,
  });
  await expect(node({ settings: `registries: {"${host}": {}}` }).pull(`${host}/a`)).rejects.toThrow("private");
});

test("a port on loopback where nothing listens is named as such", async () => {
  await expect(node().pull("localhost:1/a")).rejects.toThrow("cannot read from localhost:1: connection refused");
});

test("the proxy variables are obeyed", async () => {
  const proxy = await serve((incoming, response) =>
    forward({ ...incoming, headers: incoming.headers, url: new URL(incoming.url).pathname }, response),
  );
  proxy.server.on("connect", ({ url, headers }, client) => {
    client.on("error", () => {});
    if (headers["proxy-authorization"] !== `Basic ${btoa("me:p@ss")}`) return client.end("HTTP/1.1 407 Who\r\n\r\n");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(connect(Number(url.split(":")[1]), "127.0.0.1").on("error", () => {})).pipe(client);
  });
  const [host, plain] = [`registry.test:${secure.port}`, `plain.test:${open.port}`];
  const settings = `registries:\n  ${host}: {caFile: ${secure.caFile}}\n  ${plain}: {plainHttp: true}`;
  const hostsDialled = async (environment, from = host) => {
    const { pull, dialled } = node({ settings, environment });
    await pull(`${from}/team/app:1`, secure.pullSecret("pull", host));
    return [...new Set(dialled)];
  };
  const url = `http://me:p%40ss@proxy.test:${proxy.port}`;
  expect(await hostsDialled({ HTTPS_PROXY: url })).toEqual(["proxy.test"]);
  expect(await hostsDialled({ https_proxy: url, http_proxy: url }, plain)).toEqual(["proxy.test"]);
  expect(await hostsDialled({ HTTPS_PROXY: url, NO_PROXY: "10.0.0.0/8, .test" })).toEqual(["registry.test"]);
  await expect(hostsDialled({ HTTPS_PROXY: `proxy.test:${proxy.port}` })).rejects.toThrow("the proxy answered 407");
});

test("pulls share their layers' downloads", async () => {
  await open.push(imageOf("team/app:2", "lower", "other"));
  const blobs = [];
  const front = await serve((incoming, response) => {
    if (incoming.url.includes("/blobs/")) blobs.push(incoming.url);
    forward(incoming, response);
  });
  const { pull } = node();
  const both = await Promise.all([1, 2].map((tag) => pull(`${front.host}/team/app:${tag}`)));
  expect(both.map(contentsOf)).toEqual([
    ["lower", "upper"],
    ["lower", "other"],
  ]);
  expect(blobs, "two configurations and three layers").toHaveLength(5);
});

test("a stalled pull holds up no other, can be cancelled, and ends by itself", async () => {
  const source = imageOf("slow:1", "never");
  await open.push(source);
  const layer = COMPRESSORS.gzip(await packTar(source.layers[0]));
  const front = await serve((incoming, response) => {
    if (!incoming.url.endsWith(digestOf(layer))) return forward(incoming, response);
    response.write(layer.subarray(0, 20), () => front.server.emit("stalled"));
  });
  const { pull, images, clock } = node();
  const cancel = new AbortController();
  const first = images.pull(`${front.host}/slow:1`, { pullSecrets: [], signal: cancel.signal }).catch(String);
  await once(front.server, "stalled");
  const second = pull(`${front.host}/slow:1`).catch(String);
  await pull(`${front.host}/team/app:1`);
  cancel.abort(new Error("the pod has gone"));
  await once(front.server, "stalled");
  expect(await first).toContain("the pod has gone");
  await pull(`${front.host}/team/app:1`);
  clock.advance(STALL_MS);
  expect(await second).toContain("nothing arrived for 60 s");
});

test("a pull that is cut off half way leaves no image, and the next one gets all of it", async () => {
  const source = imageOf("halved:1", "whole");
  await open.push(source);
  const layer = COMPRESSORS.gzip(await packTar(source.layers[0]));
  let isBroken = true;
  const front = await serve((incoming, response) => {
    if (!isBroken || !incoming.url.endsWith(digestOf(layer))) return forward(incoming, response);
    response.writeHead(200, { "content-length": layer.length }).write(layer.subarray(0, 40), () => response.destroy());
  });
  const { dir, pull, images, openAs } = node();
  await expect(pull(`${front.host}/halved:1`)).rejects.toThrow(`layer ${digestOf(layer)}: `);
  expect([images.list(), readdirSync(join(dir, "layers")), readdirSync(join(dir, "staging"))]).toEqual([[], [], []]);

  // What an agent that was killed in mid-pull leaves. No process can have this id.
  writeFileSync(join(dir, "staging", "99999999-layer"), "half");
  openAs("again");
  await until(() => expect(readdirSync(join(dir, "staging"))).toEqual([]));
  isBroken = false;
  expect(contentsOf(await pull(`${front.host}/halved:1`))).toEqual(["whole"]);
});

test("collection spares what is in use, young, or held by another node", async () => {
  await open.push(imageOf("team/app:3", "lower", "third"));
  const { pull, images, clock, openAs } = node();
  const [one, three] = [await pull(`${open.host}/team/app:1`), await pull(`${open.host}/team/app:3`)];
  expect(await images.collect(new Set(), Infinity)).toBe(0);
  const other = openAs("two");
  other.find(three.names[0]);
  clock.advance(600_000);
  expect(await images.collect(new Set([one.id]), Infinity)).toBe(0);
  expect(await other.collect(new Set(), Infinity)).toBe("third".length);
  expect(other.list().map(({ id }) => id)).toEqual([one.id]);
  expect(three.layerDirs.map(existsSync)).toEqual([true, false]);
});
