// The server's relay and the agent's endpoints together, with child processes in place of containers. What a client can
// see on any cluster is in behaviour/streams.test.ts.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, renameSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { Namespace, Node, Pod, ServiceAccount } from "../src/model/generated/core-v1.ts";
import { silentLog } from "../src/model/log.ts";
import { serveStreams } from "../src/node/streams/server.ts";
import { startTestApi } from "./support/api.ts";
import { until } from "./support/until.ts";

const cluster = await startTestApi();
const { client, dir, issue, http } = cluster;
const stopped = new AbortController();
afterAll(() => (stopped.abort(), cluster.stop()));

const logPath = join(dir, "container.log");
let logEnded = Promise.resolve();
/** The consoles of the commands that are running. */
const sessions = new Set();

const workloads = {
  async exec(_target, [program, ...args], console) {
    const child = spawn(program, args, { signal: console.signal });
    console.stdin?.pipe(child.stdin.on("error", () => {}));
    for (const name of ["stdout", "stderr"]) if (console[name]) child[name].pipe(console[name], { end: false });
    sessions.add(console);
    return (await once(child, "close").finally(() => sessions.delete(console)))[0];
  },
  async connect(_pod, port) {
    const socket = connect({ host: "127.0.0.1", port, allowHalfOpen: true });
    return once(socket, "connect").then(() => socket);
  },
  log: () => ({ path: logPath, ended: logEnded }),
};

const credentials = { caCert: http.caCert, ...issue("system:node:here", "system:nodes") };
const agentPort = await serveStreams({
  settings: { address: "127.0.0.1", port: 0, credentials },
  workloads,
  log: silentLog,
  signal: stopped.signal,
  extraRoutes: { "/pods": () => ({ items: [] }) },
});

const namespace = "streams";
await client.create(Namespace, { metadata: { name: namespace } });
await client.create(ServiceAccount, { metadata: { namespace, name: "default" } });
for (const name of ["here", "impostor"]) {
  const addresses = [{ type: "InternalIP", address: "127.0.0.1" }];
  const status = { addresses, daemonEndpoints: { kubeletEndpoint: { Port: agentPort } } };
  await client.create(Node, { metadata: { name }, status });
  const spec = { nodeName: name, containers: [{ name: "main", image: "none" }] };
  const pod = await client.create(Pod, { metadata: { namespace, name }, spec });
  await client.update(Pod, { ...pod, status: { phase: "Running", podIP: "127.0.0.1" } }, { subresource: "status" });
}

const PODS = `/api/v1/namespaces/${namespace}/pods`;
const admin = { ca: http.caCert, cert: http.cert, key: http.key };
const open = async (url, options = admin) => (await once(request(url, options).end(), "response"))[0];

async function get(url, options) {
  const answer = await open(url, options);
  return [answer.statusCode, await text(answer)];
}

describe("who may call", () => {
  test("an agent answers only system:masters of its own cluster", async () => {
    const url = `https://127.0.0.1:${agentPort}`;
    const ca = http.caCert;
    const strangers = [
      [{ ca }, 401],
      [{ ca, ...issue("system:node:other", "system:nodes") }, 403],
      [{ ca, ...issue("system:masters", "system:masters-not") }, 403],
    ];
    for (const [options, code] of strangers) {
      expect((await get(`${url}/healthz`, options))[0]).toBe(code);
      const [error] = await once(new WebSocket(`${url}/exec/a/b/c?output=1&command=true`, options), "error");
      expect(error.message).toContain(String(code));
    }
    expect(await get(`${http.server}/api/v1/nodes/here/proxy/pods`)).toEqual([200, '{"items":[]}']);
  });

  test("the server does not take one node for another", async () => {
    const [code, body] = await get(`${http.server}${PODS}/impostor/log`);
    expect([code, body]).toEqual([503, expect.stringContaining("not system:node:impostor")]);
  });

  test("a pod's status cannot point the proxy at the server's loopback", async () => {
    const [code, body] = await get(`${http.server}${PODS}/here:${agentPort}/proxy/`);
    expect([code, body]).toEqual([400, expect.stringContaining("address not allowed")]);
  });
});

describe("a log", () => {
  const record = (line, tag = "F", second = 0) => `2026-01-01T02:00:0${second}.5+02:00 stdout ${tag} ${line}\n`;
  const read = async (query) => (await get(`${http.server}${PODS}/here/log?${query}`))[1];

  test("joins the parts of long lines, across its rotated files", async () => {
    const long = "é".repeat(50_000);
    writeFileSync(`${logPath}.1`, record("one") + record(long, "P", 1));
    writeFileSync(logPath, `${record("two", "F", 1) + record("", "F", 2) + record("open", "P", 3)}2026-01-01T`);
    expect(await read("")).toBe(`one\n${long}two\n\nopen`);
    expect(await read("tailLines=3")).toBe(`${long}two\n\nopen`);
    expect(await read("tailLines=0")).toBe("");
    expect(await read("sinceTime=2026-01-01T00:00:03Z&timestamps=true")).toBe("2026-01-01T00:00:03.500000000Z open");
    expect(await read("limitBytes=6")).toBe("one\né");
  });

  test("is followed through rotations without loss, until its container ends", async () => {
    let end;
    logEnded = new Promise((resolve) => (end = resolve));
    writeFileSync(`${logPath}.1`, record("earlier"));
    writeFileSync(logPath, record("start"));
    const answer = await open(`${http.server}${PODS}/here/log?follow=true&tailLines=1`);
    await once(answer, "readable");
    const lines = Array.from({ length: 60 }, (_, i) => `line ${i}`);
    for (const [i, line] of lines.entries()) {
      appendFileSync(logPath, record(line));
      await new Promise(setImmediate);
      if (i % 5 !== 0) continue;
      for (let age = 20; age >= 0; age--) {
        const from = age === 0 ? logPath : `${logPath}.${age}`;
        if (existsSync(from)) renameSync(from, `${logPath}.${age + 1}`);
      }
    }
    appendFileSync(logPath, record("end"));
    end();
    expect(await text(answer)).toBe(`start\n${lines.join("\n")}\nend\n`);
  });
});

describe.each([
  ["WebSocket", "true"],
  ["SPDY", "false"],
])("kubectl over %s", (_transport, choice) => {
  function kubectl(...args) {
    const preferences = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: choice, KUBECTL_PORT_FORWARD_WEBSOCKETS: choice };
    const env = { ...process.env, ...preferences, KUBECONFIG: cluster.kubeconfig };
    const child = spawn("kubectl", ["-n", namespace, "--cache-dir", dir, ...args], { env });
    stopped.signal.addEventListener("abort", () => child.kill());
    return child;
  }

  test("passes input, both outputs and the exit code", async () => {
    const child = kubectl("exec", "-i", "here", "--", "sh", "-c", "wc -c; echo warning >&2; exit 5");
    child.stdin.end(Buffer.alloc(8_000_000));
    expect(await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")])).toEqual([
      "8000000\n",
      "warning\ncommand terminated with exit code 5\n",
      [5, null],
    ]);
  });

  test("holds back a command whose output is not read, and ends it by leaving", async () => {
    const child = kubectl("exec", "here", "--", "yes");
    await once(child.stdout, "readable");
    const [{ stdout }] = sessions;
    await until(() => expect(stdout.writableNeedDrain).toBe(true));
    expect(stdout.writableLength).toBeLessThan(1_000_000);
    child.kill("SIGKILL");
    await until(() => expect(sessions.size).toBe(0));
  });

  test("forwards a half-closed connection, and closes the pod's side of one that is dropped", async () => {
    const sockets = new Set();
    const echo = createServer({ allowHalfOpen: true }, (socket) => {
      sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
      socket.pipe(socket);
    }).listen({ host: "127.0.0.1", port: 0, signal: stopped.signal });
    await once(echo, "listening");
    const child = kubectl("port-forward", "--address=127.0.0.1", "here", `:${echo.address().port}`);
    const port = Number(/:(\d+) ->/.exec(await once(child.stdout, "data"))[1]);
    const roundTrip = async () => (await text(connect(port, "127.0.0.1").end("x".repeat(4_000_000)))).length;
    expect(await Promise.all([roundTrip(), roundTrip()])).toEqual([4_000_000, 4_000_000]);

    const idle = connect(port, "127.0.0.1").on("error", () => {});
    idle.write("x");
    await once(idle, "data");
    child.kill("SIGKILL");
    await until(() => expect(sockets.size).toBe(0));
  });
});

test("a client that breaks the protocol loses its connection, and nothing else happens", async () => {
  const url = `${http.server}${PODS}/here/exec?stdout=1&command=true`;
  const headers = { connection: "Upgrade", upgrade: "SPDY/3.1", "x-stream-protocol-version": "v4.channel.k8s.io" };
  for (const frame of ["8003000100000001ff", `8003000100000010${"01".repeat(16)}`]) {
    const [, socket] = await once(request(url, { ...admin, headers }).end(), "upgrade");
    socket.write(Buffer.from(frame, "hex"));
    await new Promise((resolve) => socket.on("error", resolve).on("end", resolve).resume());
    socket.destroy();
  }
  expect((await get(url, { ...admin, headers: { ...headers, "x-stream-protocol-version": "v9" } }))[0]).toBe(403);
  expect(await get(url)).toEqual([400, expect.stringContaining("Upgrade request required")]);
});
