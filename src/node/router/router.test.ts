// The router on loopback, between real clients and real servers.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import net from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { stored } from "../../../test/support/decisions.ts";
import { fetchFrom } from "../../../test/support/routes.ts";
import { systemClock } from "../../model/clock.ts";
import { Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { Table } from "../../model/table.ts";
import { createAuthority, issueCertificate } from "../../model/x509.ts";
import { serverNameIn } from "./hello.ts";
import { createRouter } from "./router.ts";

const validity = { notBeforeMs: Date.now() - 60_000, notAfterMs: Date.now() + 86_400_000 };
const [clusterCa, serviceCa, otherCa] = ["cluster", "service", "other"].map((name) => createAuthority(name, validity));
const issue = (ca, name) => issueCertificate(ca, { commonName: name, dnsNames: [name] }, ["server auth"], validity);
const wildcard = issue(clusterCa, "*.apps.test");
const defaultSecret = { data: { "tls.crt": btoa(wildcard.cert), "tls.key": btoa(wildcard.key) } };
const EDGE = { termination: "edge" };
const tuned = (name, value) => ({ [`haproxy.router.openshift.io/${name}`]: value });

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections?.());
  return server.address().port;
}

/** Answers with its name and all that it was sent. */
const echo = (name) => async (request, response) => {
  const body = Buffer.concat(await request.toArray()).toString();
  response.end(JSON.stringify({ name, url: request.url, headers: request.headers, body }));
};

/** A port at which nothing listens, and which nothing else can take: it is a connection's own. */
async function refusingPort() {
  const socket = net.connect(await listening(net.createServer()), "127.0.0.1");
  onTestFinished(() => void socket.destroy());
  await once(socket, "connect");
  return socket.localPort;
}

async function testRouter(extra = {}) {
  const [routes, services, slices] = [new Table(), new Table(), new Table()];
  let revision = 0;
  const facts = { routes, services, slices, clock: systemClock, log: console, admitsRouter: () => true };
  const sources = { revision: () => revision, serviceCa: () => serviceCa.cert, secret: () => defaultSecret };
  const router = createRouter({ ...facts, ...sources, ...extra });
  const open = (door) =>
    listening(
      net.createServer({ allowHalfOpen: true, pauseOnConnect: true }, (socket) =>
        router.accept(
          socket.on("error", () => {}),
          door,
        ),
      ),
    );
  const httpsPort = await open({ scheme: "https", httpsPort: 8443 });
  const place = { httpPort: await open({ scheme: "http", httpsPort: 8443 }), httpsPort, ca: clusterCa.cert };
  const fetch = (url, options?) => fetchFrom(place, url, options);
  return {
    ...place,
    fetch,
    seen: async (url, options?) => JSON.parse((await fetch(url, options)).body),
    route(name, spec = {}, annotations = {}) {
      const { host = `${name}.apps.test` } = spec;
      const ingress = [{ host, routerName: "default", conditions: [{ type: "Admitted", status: "True" }] }];
      const fields = { metadata: { annotations }, spec: { to: { name: "web" }, ...spec }, status: { ingress } };
      routes.set(name, stored(Route, name, fields));
    },
    /** Each endpoint is a server, a handler, or a port. */
    async service(name, ...endpoints) {
      services.set(`ns/${name}`, stored(Service, name, { spec: { ports: [{ name: "web", port: 80 }] } }));
      for (const key of [...slices.keys()].filter((each) => each.startsWith(`${name}-`))) slices.set(key, undefined);
      const ports = [];
      for (const it of endpoints) {
        const port = typeof it === "number" ? it : await listening(it.listen ? it : http.createServer(it));
        const metadata = { labels: { "kubernetes.io/service-name": name } };
        const slice = {
          addressType: "IPv4",
          ports: [{ name: "web", port }],
          endpoints: [{ addresses: ["127.0.0.1"] }],
        };
        slices.set(`${name}-${port}`, stored(EndpointSlice, name, { metadata, ...slice }));
        ports.push(port);
      }
      revision++;
      return ports;
    },
  };
}

const refused = (status, why) => ({ status, body: expect.stringContaining(why) });

test("the longest path of a host wins, by whole segments, and a wildcard takes the rest of its domain", async () => {
  const { route, service, seen, fetch } = await testRouter();
  for (const name of ["web", "shop", "any"]) await service(name, echo(name));
  route("a");
  route("b", { host: "a.apps.test", path: "/shop", to: { name: "shop" } }, tuned("rewrite-target", "/"));
  route("c", { host: "w.team.test", wildcardPolicy: "Subdomain", to: { name: "any" } });
  expect(await seen("http://a.apps.test/shop/cart?x")).toMatchObject({ name: "shop", url: "/cart?x" });
  expect(await seen("http://a.apps.test/shop?x")).toMatchObject({ name: "shop", url: "/?x" });
  expect(await seen("http://a.apps.test/shopping", { headers: { host: "A.apps.test.:80" } })).toMatchObject({
    name: "web",
  });
  expect(await seen("http://x.team.test/")).toMatchObject({ name: "any" });
  expect(await fetch("http://x.y.team.test/")).toMatchObject(refused(503, "No admitted Route"));
  expect((await fetch("http://a.apps.test/", { headers: { host: "a b" } })).status).toBe(400);
});

test("a refusal says why", async () => {
  const { route, service, fetch } = await testRouter();
  const get = () => fetch("http://a.apps.test/");
  route("a");
  expect(await get()).toMatchObject(refused(503, "Service does not exist"));
  await service("web");
  expect(await get()).toMatchObject(refused(503, "no ready endpoint"));
  await service("web", await refusingPort());
  expect(await get()).toMatchObject(refused(503, "refuse connections"));
  await service("web", (request) => request.socket.destroy());
  expect(await get()).toMatchObject(refused(502, "closed the connection"));
  await service("web", () => {});
  route("a", {}, tuned("timeout", "10ms"));
  expect(await get()).toMatchObject(refused(504, "timeout"));
  route("a", { port: { targetPort: "other" } });
  expect(await get()).toMatchObject(refused(503, "target port"));
  route("a", {}, tuned("ip_allowlist", "192.0.2.0/24 127.0.0.1,127.0.0.2"));
  expect(await get()).toMatchObject(refused(403, "allowlist"));
  expect(await fetch("https://a.apps.test/")).toMatchObject(refused(503, "has no TLS"));
});

test("edge TLS follows its insecure policy, and presents the Route's own certificate", async () => {
  const { route, service, fetch } = await testRouter();
  await service("web", echo("web"));
  route(
    "none",
    { tls: EDGE },
    { ...tuned("hsts_header", "max-age=60;preload"), ...tuned("ip_allowlist", "127.0.0.0/8") },
  );
  for (const policy of ["Allow", "Redirect"])
    route(policy.toLowerCase(), { tls: { ...EDGE, insecureEdgeTerminationPolicy: policy } });
  const { cert: certificate, key } = issue(otherCa, "own.test");
  route("own", { host: "own.test", tls: { ...EDGE, certificate, key } });

  expect((await fetch("https://none.apps.test/")).headers).toMatchObject({
    "strict-transport-security": "max-age=60;preload",
    "set-cookie": [expect.stringContaining("HttpOnly; Secure; SameSite=None")],
  });
  expect(await fetch("http://none.apps.test/")).toMatchObject(refused(503, "only over TLS"));
  expect((await fetch("http://allow.apps.test/")).status).toBe(200);
  expect((await fetch("http://redirect.apps.test/a?b")).headers.location).toBe("https://redirect.apps.test:8443/a?b");
  expect((await fetch("https://own.test/", { ca: otherCa.cert })).status).toBe(200);
});

test("re-encryption trusts the service CA for the Service's name, or the Route's own CA", async () => {
  const { route, service, fetch } = await testRouter();
  const get = () => fetch("https://a.apps.test/");
  route("a", { tls: { termination: "reencrypt" } });
  await service("web", https.createServer(issue(serviceCa, "web.ns.svc"), echo("web")));
  expect((await get()).status).toBe(200);
  for (const credential of [issue(serviceCa, "web.other.svc"), issue(otherCa, "anything")]) {
    await service("web", https.createServer(credential, echo("web")));
    expect(await get()).toMatchObject(refused(503, "does not trust"));
  }
  route("a", { tls: { termination: "reencrypt", destinationCACertificate: otherCa.cert } });
  expect((await get()).status).toBe(200);
});

test("passthrough leaves TLS to the endpoint, and passes over one that refuses", async () => {
  const { route, service, seen, fetch } = await testRouter();
  route("a", { tls: { termination: "passthrough" } }, tuned("balance", "roundrobin"));
  await service("web", await refusingPort(), https.createServer(issue(otherCa, "a.apps.test"), echo("web")));
  for (let n = 0; n < 2; n++)
    expect((await seen("https://a.apps.test/", { ca: otherCa.cert })).headers).not.toHaveProperty("forwarded");
  expect((await fetch("https://b.apps.test/", { headers: { host: "a.apps.test" } })).status).toBe(421);
});

test("a server name is found however the hello is cut up, and in nothing else", async () => {
  const server = net.createServer();
  https.get({ port: await listening(server), host: "127.0.0.1", servername: "A.test" }).on("error", () => {});
  const [socket] = await once(server, "connection");
  const [hello] = await once(socket, "data");
  socket.destroy();
  const record = (bytes) => Buffer.concat([Buffer.of(22, 3, 1, bytes.length >> 8, bytes.length & 255), bytes]);
  const split = Buffer.concat([record(hello.subarray(5, 7)), record(hello.subarray(7))]);
  for (let length = 0; length < split.length; length++) expect(serverNameIn(split.subarray(0, length))).toBeUndefined();
  expect([split, Buffer.from("GET /"), record(Buffer.of(1, 0, 0, 1, 9))].map(serverNameIn)).toEqual(["a.test", "", ""]);
});

test("weights share out new clients, and a cookie keeps one with its endpoint while that serves", async () => {
  const { route, service, seen, fetch } = await testRouter();
  await service("web", echo("web"), echo("web"));
  await service("next", echo("next"));
  const weigh = (web, next) =>
    route("a", { to: { name: "web", weight: web }, alternateBackends: [{ name: "next", weight: next }] });
  weigh(1, 3);
  const names = [];
  for (let n = 0; n < 16; n++) names.push((await seen("http://a.apps.test/")).name);
  expect(names.filter((name) => name === "web")).toHaveLength(4);

  weigh(0, 1);
  const headers = { cookie: `a=b; ${(await fetch("http://a.apps.test/")).headers["set-cookie"][0].split(";")[0]}` };
  weigh(1, 0);
  expect((await seen("http://a.apps.test/", { headers })).name).toBe("next");
  expect((await fetch("http://a.apps.test/", { headers })).headers).not.toHaveProperty("set-cookie");
  await service("next");
  expect((await seen("http://a.apps.test/", { headers })).name).toBe("web");
});

test("a body reaches another endpoint whole when one refuses, and connections are used again", async () => {
  const { route, service, seen } = await testRouter();
  const server = http.createServer(echo("web"));
  let connections = 0;
  await service(
    "web",
    await refusingPort(),
    server.on("connection", () => connections++),
  );
  route("a", {}, tuned("balance", "roundrobin"));
  const body = randomBytes(300_000).toString("hex");
  for (let n = 0; n < 6; n++) {
    const headers = n % 2 ? { "transfer-encoding": "chunked" } : {};
    expect((await seen("http://a.apps.test/", { method: "POST", body, headers })).body === body).toBe(true);
  }
  expect(connections).toBeLessThan(6);
});

test("headers are forwarded, set and deleted as the Route says", async () => {
  const { route, service, seen, fetch } = await testRouter();
  await service("web", echo("web"));
  const set = (name, value) => ({ name, action: { type: "Set", set: { value } } });
  const request = [set("X-Copy", "100%% %{+Q}[req.hdr(X-Name),lower]"), { name: "X-Name", action: { type: "Delete" } }];
  route("a", { httpHeaders: { actions: { request, response: [set("X-Frame-Options", "DENY")] } } });
  const sent = { "x-name": "ANN", "x-forwarded-for": "192.0.2.1", proxy: "x", connection: "x-hop", "x-hop": "1" };
  expect((await seen("http://a.apps.test:81/", { headers: sent })).headers).toEqual({
    host: "a.apps.test:81",
    connection: "keep-alive",
    "x-copy": '100% "ann"',
    "x-forwarded-for": "192.0.2.1, 127.0.0.1",
    "x-forwarded-host": "a.apps.test:81",
    "x-forwarded-port": "81",
    "x-forwarded-proto": "http",
    forwarded: 'for=127.0.0.1;host="a.apps.test:81";proto=http',
  });
  expect((await fetch("http://a.apps.test/")).headers["x-frame-options"]).toBe("DENY");
  route("a", {}, tuned("set-forwarded-headers", "replace"));
  expect((await seen("http://a.apps.test/", { headers: sent })).headers["x-forwarded-for"]).toBe("127.0.0.1");
});

test("a Route's annotations add no header of their own, and a header may have any name", async () => {
  const { route, service, fetch } = await testRouter();
  await service("web", (request, response) => response.end(JSON.stringify(request.rawHeaders)));
  const added = "\r\nx-added: 1";
  const request = ["__proto__", "constructor"].map((name) => ({ name, action: { type: "Set", set: { value: "1" } } }));
  route(
    "a",
    { tls: EDGE, httpHeaders: { actions: { request } } },
    {
      ...tuned("hsts_header", `max-age=1;${added}`),
      ...tuned("rewrite-target", `/ HTTP/1.1${added}`),
      "router.openshift.io/cookie_name": `a${added}`,
    },
  );
  const answer = await fetch("https://a.apps.test/");
  expect(answer.body).toContain('"__proto__","1","constructor","1"');
  expect(JSON.stringify([answer.headers, answer.body])).not.toContain("x-added");
});

test("WebSockets and HTTP/2 pass an edge", async () => {
  const { route, service, httpsPort, ca } = await testRouter();
  const server = http.createServer(echo("web"));
  new WebSocketServer({ server }).on("connection", (peer) => peer.on("message", (data) => peer.send(`${data}!`)));
  await service("web", server);
  route("a", { tls: EDGE });
  const tls = { ca, servername: "a.apps.test" };
  const socket = new WebSocket(`wss://127.0.0.1:${httpsPort}`, { ...tls, headers: { host: "a.apps.test" } });
  await once(socket, "open");
  socket.send("ping");
  expect(String((await once(socket, "message"))[0])).toBe("ping!");
  socket.terminate();

  const session = http2.connect(`https://127.0.0.1:${httpsPort}`, tls);
  onTestFinished(() => session.destroy());
  const body = "x".repeat(200_000);
  const stream = session.request({ ":authority": "a.apps.test", ":method": "POST", cookie: ["a=1", "b=2"] }).end(body);
  expect(JSON.parse(Buffer.concat(await stream.toArray()))).toMatchObject({
    body,
    headers: { host: "a.apps.test", cookie: "a=1; b=2", "x-forwarded-proto-version": "h2" },
  });
});

test("an end that leaves in the middle of an answer is noticed at the other", async () => {
  const { route, service, fetch, httpPort } = await testRouter();
  const server = http.createServer((_request, response) => response.write("part"));
  await service("web", server);
  route("a");
  const client = http.get({ port: httpPort, host: "127.0.0.1", headers: { host: "a.apps.test" } });
  const [[, response]] = await Promise.all([once(server, "request"), once(client, "response")]);
  client.destroy();
  await once(response, "close");

  await service("web", (_request, broken) => broken.write("part", () => broken.destroy()));
  await expect(fetch("http://a.apps.test/")).rejects.toThrow(/aborted|hang up/);
});

test("an offer of h2c is declined, and its request is served with its body", async () => {
  const { route, service, seen } = await testRouter();
  await service("web", echo("web"));
  route("a", { tls: { ...EDGE, insecureEdgeTerminationPolicy: "Allow" } });
  const options = { method: "POST", body: "x".repeat(200_000), headers: { connection: "Upgrade", upgrade: "h2c" } };
  for (const scheme of ["http", "https"]) {
    const { body, headers } = await seen(`${scheme}://a.apps.test/`, options);
    expect([body.length, headers.upgrade]).toEqual([200_000, undefined]);
  }
});

test("odd headers reach an HTTP/2 client, and an answer that cannot ends only its own stream", async () => {
  const { route, service, httpsPort } = await testRouter();
  const head = "X-Content-Type-Options: nosniff\r\n".repeat(2) + "X-Name: é\r\nContent-Length: 0\r\n\r\n";
  const answer = (socket) =>
    socket.on("data", (data) => socket.write(`HTTP/1.1 ${String(data).slice(5, 8)} X\r\n${head}`));
  await service(
    "web",
    net.createServer((socket) => answer(socket.on("error", () => {}))),
  );
  route("a", { tls: EDGE });
  // By address, so with no server name.
  const session = http2.connect(`https://127.0.0.1:${httpsPort}`, { ca: clusterCa.cert, checkServerIdentity() {} });
  onTestFinished(() => session.destroy());
  const get = async (path) =>
    (await once(session.request({ ":authority": "a.apps.test", ":path": path }), "response"))[0];
  expect((await get("/999"))[":status"]).toBe(502);
  const name = Buffer.from("é").toString("latin1");
  expect(await get("/200")).toMatchObject({ ":status": 200, "x-content-type-options": "nosniff", "x-name": name });
});

test("a client can be held until its Service has an endpoint", async () => {
  const router = await testRouter({ hold: () => router.service("web", echo("woken")) });
  router.route("a");
  expect(await router.seen("http://a.apps.test/", { method: "POST", body: "b" })).toMatchObject({
    name: "woken",
    body: "b",
  });
});

test("so can a passthrough client, whose hello is kept for the endpoint", async () => {
  const woken = https.createServer(issue(otherCa, "a.apps.test"), echo("woken"));
  const router = await testRouter({ hold: () => router.service("web", woken) });
  router.route("a", { tls: { termination: "passthrough" } });
  expect(await router.seen("https://a.apps.test/", { ca: otherCa.cert })).toMatchObject({ name: "woken" });
});
