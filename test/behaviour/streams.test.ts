import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { request } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { WebSocket } from "ws";
import { Endpoints, Pod, Service } from "../../src/model/generated/core-v1.ts";
import { behaviour, IDLE, podSpec, refusal } from "../support/behaviour.ts";

const TRANSPORTS = { WebSocket: "true", SPDY: "false" };
const preferring = (choice) => ({ KUBECTL_REMOTE_COMMAND_WEBSOCKETS: choice, KUBECTL_PORT_FORWARD_WEBSOCKETS: choice });

/** Starts a pod that runs a script and then idles. */
async function start({ create, untilReady }, script, container) {
  const spec = podSpec({ command: ["sh", "-c", `${script}\n${IDLE[2]}`], ...container });
  return untilReady(await create(Pod, { metadata: { name: "p", labels: { app: "p" } }, spec }));
}

function credentials({ settings: { caCert, cert, key, token } }) {
  return { ca: caCert, cert, key, headers: token ? { authorization: `Bearer ${token}` } : {} };
}

function openWebSocket(tools, subresource, protocol) {
  const url = `${tools.settings.server}/api/v1/namespaces/${tools.namespace}/pods/p/${subresource}`;
  const socket = new WebSocket(url, protocol, credentials(tools));
  const messages = [];
  socket.on("message", (message) => messages.push(message));
  return { socket, messages, ended: once(socket, "close").then(() => messages) };
}

const onChannel = (messages, channel) =>
  Buffer.concat(messages.filter(([first]) => first === channel).map((message) => message.subarray(1)));

/** Starts kubectl, and gives its output line by line. */
function startKubectl({ namespace, cleanUp }, args, env) {
  const child = spawn("kubectl", ["-n", namespace, ...args], { env: { ...process.env, ...env } });
  cleanUp(() => child.kill());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return { child, nextLine: async () => (await lines.next()).value };
}

const forwardedUrl = async ({ nextLine }) => `http://${/127\.0\.0\.1:\d+/.exec(await nextLine())[0]}`;

behaviour("a log is filtered by lines, bytes and time, and sent over a WebSocket", [183, 286], async (tools) => {
  const { kubectl, logs, eventually } = tools;
  await start(tools, "echo one; echo two; echo three");
  const whole = "one\ntwo\nthree\n";
  await eventually(async () => expect(await kubectl("logs", "p")).toBe(whole));
  expect(await kubectl("logs", "p", "--tail=1")).toBe("three\n");
  expect(await kubectl("logs", "p", "--limit-bytes=1")).toBe("o");
  expect(await kubectl("logs", "p", "--tail=1", "--timestamps")).toMatch(/^\d{4}-\S+:\d\d\.\d{9}\S+ three\n$/);
  expect(await kubectl("logs", "p", "--since=24h")).toBe(whole);
  await eventually(async () => expect(await kubectl("logs", "p", "--since=1s")).toBe(""));
  expect(String(Buffer.concat(await openWebSocket(tools, "log", "binary.k8s.io").ended))).toBe(whole);

  expect(await refusal(logs("p", { tailLines: -1 }))).toMatchObject({ code: 422, details: { kind: "PodLogOptions" } });
  expect((await refusal(logs("p", { container: "x" }))).message).toBe("container x is not valid for pod p");
  expect(await refusal(logs("p", { previous: true }))).toMatchObject({ code: 400 });
});

behaviour("a command runs over each WebSocket protocol", [285], async (tools) => {
  await start(tools, "");
  const command = ["sh", "-c", "echo out; echo err >&2; exit 3"].map((word) => `command=${encodeURIComponent(word)}`);
  const run = (protocol) => openWebSocket(tools, `exec?stdout=1&stderr=1&${command.join("&")}`, protocol).ended;
  const decoded = (message) =>
    Buffer.concat([Buffer.of(message[0] - 48), Buffer.from(String(message).slice(1), "base64")]);
  for (const protocol of ["channel.k8s.io", "base64.channel.k8s.io", "v4.channel.k8s.io", "v5.channel.k8s.io"]) {
    const messages = (await run(protocol)).map((message) =>
      protocol.startsWith("base64") ? decoded(message) : message,
    );
    const [stdout, stderr, status] = [1, 2, 3].map((channel) => String(onChannel(messages, channel)));
    expect([stdout, stderr], protocol).toEqual(["out\n", "err\n"]);
    expect(status, protocol).toContain(protocol.startsWith("v") ? '"reason":"ExitCode","message":"3"' : "exit code");
  }
});

behaviour("a terminal follows the client's size", [], async (tools) => {
  await start(tools, "");
  const script = encodeURIComponent('until [ "$(stty size 2>&1)" = "31 101" ]; do usleep 20000; done; tty');
  const query = `exec?stdin=1&stdout=1&tty=1&command=sh&command=-c&command=${script}`;
  const { socket, ended } = openWebSocket(tools, query, "v5.channel.k8s.io");
  await once(socket, "message");
  socket.send(Buffer.from('\x04{"Width":101,"Height":31}'));
  expect(String(onChannel(await ended, 1))).toMatch(/^\/dev\/pts\/\d+\r\n$/);
});

const WEB = { ports: [{ containerPort: 8080 }], readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 } };
const SERVE = `mkdir -p /tmp/www/cgi-bin; cd /tmp/www
echo '<a href="/next">next</a>' > index.html; seq 300000 > large.txt
printf '#!/bin/sh\\necho Content-Type: text/plain; echo; echo $REQUEST_METHOD $PATH_INFO $QUERY_STRING $(head -c \${CONTENT_LENGTH:-0})' > cgi-bin/echo
chmod +x cgi-bin/echo; httpd -p 8080`;

for (const [transport, choice] of Object.entries(TRANSPORTS)) {
  const env = preferring(choice);

  behaviour(`kubectl execs and attaches over ${transport}`, [], async (tools) => {
    const { kubectl, eventually } = tools;
    await start(tools, 'while read -r line; do echo "got $line"; [ "$line" = last ] && exit; done', { stdin: true });
    const input = randomBytes(3_000_000).toString("base64");
    expect((await kubectl("exec", "-i", "p", "--", "cat", { input, env })) === input).toBe(true);
    const failed = await kubectl("exec", "p", "--", "sh", "-c", "echo no >&2; exit 7", { env }).catch((error) => error);
    expect(failed).toMatchObject({ code: 7, stderr: "no\ncommand terminated with exit code 7\n" });

    const follower = startKubectl(tools, ["logs", "-f", "p"]);
    const attached = startKubectl(tools, ["attach", "-i", "p"], env);
    attached.child.stdin.write("first\n");
    expect([await attached.nextLine(), await follower.nextLine()]).toEqual(["got first", "got first"]);
    attached.child.stdin.write("last\n");
    expect([await follower.nextLine(), await follower.nextLine()]).toEqual(["got last", undefined]);
    await eventually(() => expect(attached.child.exitCode).toBe(0));
  });

  behaviour(`kubectl forwards a port over ${transport}`, [], async (tools) => {
    await start(tools, SERVE, WEB);
    const forwarder = startKubectl(tools, ["port-forward", "--address=127.0.0.1", "p", ":8080"], env);
    const url = await forwardedUrl(forwarder);
    const download = async () => (await (await fetch(`${url}/large.txt`)).text()).split("\n").length;
    expect(await Promise.all([download(), download(), download()])).toEqual([300_001, 300_001, 300_001]);
  });

  behaviour(
    `unread input and a closed port end a stream cleanly over ${transport}`,
    [],
    async (tools) => {
      await start(tools, "");
      const input = "x".repeat(5_000_000);
      expect(await tools.kubectl("exec", "-i", "p", "--", "head", "-c3", { input, env })).toBe("xxx");
      const forwarder = startKubectl(tools, ["port-forward", "--address=127.0.0.1", "p", ":9"], env);
      const complaint = text(forwarder.child.stderr);
      await expect(fetch(await forwardedUrl(forwarder))).rejects.toThrow("fetch failed");
      expect(await complaint).toMatch(/error forwarding port 9 .*refused/i);
    },
    { underwayOnly: "over SPDY, the peer's exec can hang on input that the command leaves unread" },
  );
}

behaviour("a port is forwarded over WebSocket channels", [], async (tools) => {
  await start(tools, SERVE, WEB);
  const { socket, messages } = openWebSocket(tools, "portforward?ports=8080", "v4.channel.k8s.io");
  await once(socket, "open");
  socket.send(Buffer.from("\0GET / HTTP/1.0\r\n\r\n"));
  await tools.eventually(() => expect(String(onChannel(messages, 0))).toContain('<a href="/next">'));
  expect([0, 1].map((channel) => onChannel(messages, channel).readUInt16LE())).toEqual([8080, 8080]);
  socket.close();
});

behaviour("requests of every method are proxied to a pod, a service and a node", [210, 211, 212], async (tools) => {
  const { create, until, namespace, settings, kubectl } = tools;
  const ports = [{ name: "web", port: 80, targetPort: 8080 }];
  await create(Service, { metadata: { name: "s" }, spec: { selector: { app: "p" }, ports } });
  const pod = await start(tools, SERVE, WEB);
  await until(Endpoints, "s", ({ subsets }) => subsets?.[0].addresses);
  const send = async (method, path, body) => {
    const [answer] = await once(
      request(settings.server + path, { method, ...credentials(tools) }).end(body),
      "response",
    );
    return { code: answer.statusCode, location: answer.headers.location, body: await text(answer) };
  };

  for (const target of ["pods/p", "pods/http:p:8080", "services/s:web", "services/http:s:80"]) {
    const prefix = `/api/v1/namespaces/${namespace}/${target}/proxy`;
    for (const method of ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]) {
      const body = method === "POST" ? "sent" : undefined;
      const answer = await send(method, `${prefix}/cgi-bin/echo/some/path?a=%2F+b`, body);
      expect(answer.body.trim()).toBe(`${method} /some/path a=%2F+b ${body ?? ""}`.trim());
    }
    expect(await send("HEAD", `${prefix}/`)).toMatchObject({ code: 200, body: "" });
    for (const method of ["GET", "HEAD"]) {
      expect(await send(method, `${prefix}?a=1`)).toMatchObject({ code: 301, location: `${prefix}/?a=1` });
    }
    expect((await send("GET", `${prefix}/`)).body).toBe(`<a href="${prefix}/next">next</a>\n`);
    expect((await send("GET", `${prefix}/cgi-bin`)).location).toBe(`${prefix}/cgi-bin/`);
    expect(await kubectl("create", "--raw", `${prefix}/cgi-bin/echo`, "-f", "-", { input: "" })).toBe("POST\n");
  }
  for (const target of ["pods/p:9", "services/s:81", "services/s:other"]) {
    expect((await send("GET", `/api/v1/namespaces/${namespace}/${target}/proxy/`)).code).toBe(503);
  }
  expect(await kubectl("get", "--raw", `/api/v1/nodes/${pod.spec.nodeName}/proxy/healthz`)).toBe("ok");
});

behaviour("an upgrade is proxied to a pod, without the caller's credentials", [], async (tools) => {
  // After the switch it sends back all that it reads, starting with the request.
  const mirror = `printf 'HTTP/1.1 101 Switching Protocols\\r\\nConnection: Upgrade\\r\\nUpgrade: mirror\\r\\n\\r\\n'; cat`;
  await start(tools, `nc -ll -p 8080 -e sh -c "read -r line; ${mirror}" &`, WEB);
  const url = `${tools.settings.server}/api/v1/namespaces/${tools.namespace}/pods/p/proxy/`;
  const { headers, ...tls } = credentials(tools);
  const sent = {
    authorization: "Bearer secret",
    ...headers,
    connection: "Upgrade",
    upgrade: "mirror",
    "x-kept": "yes",
  };
  const [, socket, head] = await once(request(url, { ...tls, headers: sent }).end(), "upgrade");
  let mirrored = String(head);
  socket.on("data", (chunk) => (mirrored += chunk)).write("afterwards");
  await tools.eventually(() => expect(mirrored).toMatch(/x-kept: yes.*afterwards$/is));
  expect(mirrored).not.toMatch(/authorization/i);
  socket.destroy();
});
