// The `why` command against a real API server, through the kubeconfigs that people have.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { delimiter, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Client } from "../src/client/client.ts";
import { httpTransport } from "../src/client/http.ts";
import { ConfigMap, Namespace, Pod, Secret } from "../src/model/generated/core-v1.ts";
import { RoleBinding } from "../src/model/generated/rbac-v1.ts";
import { readLive } from "../src/why/read/live.ts";
import { readCluster } from "../src/why/read/live/cluster.ts";
import { answer } from "../src/why/report.ts";
import { startTestApi } from "./support/api.ts";
import { attempt, CHECKOUT, UNDERWAY } from "./support/cluster.ts";

const SECRET = "correct-horse-battery";
const HOSTILE = "\u001b[2J\u009b31m\u202e<script>alert(1)</script>";
const WEB = { apiVersion: "v1", kind: "Pod", namespace: "shop", name: "web" };
const base64 = (text) => Buffer.from(text).toString("base64");

let server;
let files = 0;

beforeAll(async () => {
  server = await startTestApi();
  const { client } = server;
  for (const name of ["shop", "calm"]) await client.create(Namespace, { metadata: { name } });
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": SECRET };
  await client.create(Secret, { metadata: { namespace: "shop", name: "db", annotations }, stringData: { a: SECRET } });
  await client.create(RoleBinding, {
    metadata: { namespace: "shop", name: "ada" },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "view" },
    subjects: [{ kind: "User", name: "ada" }],
  });
  const pod = await client.create(Pod, {
    metadata: { namespace: "shop", name: "web" },
    spec: {
      nodeName: "n1",
      automountServiceAccountToken: false,
      containers: [{ name: "web", image: "example.com/web:1" }],
    },
  });
  const waiting = { reason: "ImagePullBackOff", message: `manifest unknown ${HOSTILE}` };
  const container = { name: "web", image: "example.com/web:1", imageID: "", ready: false, restartCount: 0 };
  const status = { phase: "Pending", containerStatuses: [{ ...container, state: { waiting } }] };
  await client.update(Pod, { ...pod, status }, { subresource: "status" });
});

afterAll(() => server.stop());

function write(content, name = `file-${files++}`) {
  const path = join(server.dir, name);
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
  return path;
}

const certificate = ({ cert, key }) => ({ "client-certificate-data": base64(cert), "client-key-data": base64(key) });

function kubeconfig({ cluster = {}, user = certificate(server.http), namespace } = {}) {
  return write({
    "current-context": "c",
    contexts: [{ name: "c", context: { cluster: "c", user: "u", namespace } }],
    clusters: [{ name: "c", cluster: { server: server.http.server, "certificate-authority": "ca.crt", ...cluster } }],
    users: [{ name: "u", user }],
  });
}

const why = (args, env = {}) => attempt([UNDERWAY, "why", ...args], { env: { KUBECONFIG: server.kubeconfig, ...env } });

async function ask(kubeconfigs, asking = { words: ["po/web"], namespace: "shop" }, context = undefined) {
  const { capture, question } = await readLive({ kubeconfigs: [kubeconfigs].flat(), context }, asking);
  return answer(capture, question);
}

async function listening(listener) {
  await once(listener.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => listener.close().closeAllConnections());
  return `http://127.0.0.1:${listener.address().port}`;
}

/** The administrator's client, and all that passes through it. */
function recorded() {
  const transport = httpTransport(server.http);
  const exchanges = [];
  const send = async (asked) => {
    const exchange = { ...asked };
    exchanges.push(exchange);
    return (exchange.answer = await transport.send(asked));
  };
  onTestFinished(() => transport.close());
  return { client: new Client({ ...transport, send }), exchanges };
}

test("`kubectl why` explains a pod, with no native addon, and lets no control code through", async () => {
  const env = {
    PATH: `${join(CHECKOUT, "bin")}${delimiter}${process.env.PATH}`,
    KUBECONFIG: server.kubeconfig,
    NODE_OPTIONS: "--no-addons",
  };
  const { code, stdout, stderr } = await attempt(["kubectl", "why", "pod", "web", "-n", "shop"], { env });
  expect({ code, stderr }).toEqual({ code: 1, stderr: "" });
  expect(stdout).toContain("manifest unknown");
  expect(stdout).not.toMatch(/(?!\n)[\p{Cc}\p{Cf}]/u);
});

test("JSON keeps a message as it is, and escapes its control codes", async () => {
  const { code, stdout } = await why(["-o", "json"]);
  expect(code).toBe(1);
  expect(stdout).not.toMatch(/(?!\n)[\p{Cc}\p{Cf}]/u);
  const report = JSON.parse(stdout);
  expect(report).toMatchObject({ version: 1, verdict: "stuck", skipped: [] });
  expect(JSON.stringify(report)).toContain(JSON.stringify(HOSTILE).slice(1, -1));
});

test("exit codes tell health, bad use, an unreachable cluster and ignorance apart", async () => {
  // Nothing listens at a connection's own port, and no other test can take it.
  const holder = connect(new URL(await listening(createServer())).port, "127.0.0.1").on("error", () => {});
  onTestFinished(() => void holder.destroy());
  await once(holder, "connect");
  const url = `http://127.0.0.1:${holder.localPort}`;
  expect(await why(["-n", "calm"])).toMatchObject({ code: 0, stdout: expect.stringContaining("Nothing is stuck") });
  expect(await why(["gadget/a"])).toMatchObject({ code: 2, stderr: expect.stringContaining('no kind "gadget"') });
  const unreachable = await why([], { KUBECONFIG: kubeconfig({ cluster: { server: url } }) });
  expect(unreachable).toMatchObject({ code: 2, stderr: expect.stringContaining("ECONNREFUSED") });
  expect(await why(["-n", "typo"])).toMatchObject({ code: 3, stdout: expect.stringContaining("does not exist") });
});

test.each(["po/web", "Pod/web", "pods web", "pods.v1./web"])("%s names the pod", async (words) => {
  const { question } = await ask(kubeconfig({ namespace: "shop" }), { words: words.split(" ") });
  expect(question).toEqual({ object: WEB });
});

test("a user with rights to one namespace gets that namespace's findings", async () => {
  const ada = kubeconfig({ user: certificate(server.issue("ada")), namespace: "shop" });
  const report = await ask(ada, { words: [] });
  expect(report).toMatchObject({ question: { namespace: "shop" }, verdict: "stuck" });
  expect(report.skipped).toEqual([{ source: expect.any(String), reason: "you may not read them" }]);
  await expect(ask(ada, { words: [], allNamespaces: true })).rejects.toThrow("Cannot list pods");
  await expect(ask(ada, { words: [], namespace: "calm" })).rejects.toThrow("Cannot list pods");
});

test("it only reads, in pages, and a Secret's values are never kept", async () => {
  const names = Array.from({ length: 501 }, (_, index) => `c${index}`);
  await Promise.all(names.map((name) => server.client.create(ConfigMap, { metadata: { namespace: "calm", name } })));
  const { client, exchanges } = recorded();
  const capture = await readCluster(client, {}, Date.now());
  expect(capture.objects.map(({ metadata }) => metadata.name)).toEqual(expect.arrayContaining([...names, "db"]));
  expect(exchanges.filter(({ path }) => path === "/api/v1/configmaps")).toHaveLength(2);
  expect(new Set(exchanges.map(({ method }) => method))).toEqual(new Set(["GET"]));
  expect(JSON.stringify(exchanges)).not.toContain(base64(SECRET));
  expect(JSON.stringify(capture)).not.toContain(SECRET);
});

test("a question about one object reads nothing of other namespaces", async () => {
  const { client, exchanges } = recorded();
  const capture = await readCluster(client, { object: WEB }, Date.now());
  expect(capture.objects.filter(({ metadata }) => metadata.namespace === "calm")).toEqual([]);
  expect(exchanges.length).toBeLessThan(25);
});

test("of merged files the first to set a thing is the one, and paths start at their own file", async () => {
  mkdirSync(join(server.dir, "home"));
  const first = write(
    "\ufeffcurrent-context: 1.30\r\nusers: null\r\ncontexts:\r\n- name: 1.30\r\n  context: {cluster: c, user: u, namespace: shop}\r\n",
    "home/config",
  );
  const both = [first, kubeconfig({ namespace: "calm" })];
  expect((await ask(both, { words: ["pod/web"] })).question.object.namespace).toBe("shop");
  expect((await ask(both, { words: ["pod/web"] }, "c")).question.object.namespace).toBe("calm");
  await expect(ask(both, { words: [] }, "other")).rejects.toThrow('no context "other"');
});

test("credentials come from a token file or an exec plugin", async () => {
  const { token } = await server.login("kubeadmin");
  expect((await ask(kubeconfig({ user: { tokenFile: write(`${token}\n`) } }))).verdict).toBe("stuck");
  const script = `const { spec } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
    console.log(JSON.stringify({ status: { token: spec.cluster.server && process.env.TOKEN } }))`;
  const env = [{ name: "TOKEN", value: token }];
  const exec = { command: process.execPath, args: ["-e", script], env, provideClusterInfo: true };
  expect((await ask(kubeconfig({ user: { exec } }))).verdict).toBe("stuck");
  const absent = { command: "./absent", installHint: "Install it." };
  await expect(ask(kubeconfig({ user: { exec: absent } }))).rejects.toThrow("Install it.");
  await expect(ask(kubeconfig({ user: { token: "expired" } }))).rejects.toThrow("log in again");
});

test("the server's certificate is checked, against the name that the kubeconfig gives", async () => {
  const untrusted = { "certificate-authority": undefined };
  await expect(ask(kubeconfig({ cluster: untrusted }))).rejects.toThrow("certificate");
  await expect(ask(kubeconfig({ cluster: { "tls-server-name": "other.example" } }))).rejects.toThrow("other.example");
  const byName = { server: server.http.server.replace("127.0.0.1", "localhost"), "tls-server-name": "127.0.0.1" };
  expect((await ask(kubeconfig({ cluster: byName }))).verdict).toBe("stuck");
  expect((await ask(kubeconfig({ cluster: { ...untrusted, "insecure-skip-tls-verify": true } }))).verdict).toBe(
    "stuck",
  );
});

test("a proxy is used, from the kubeconfig or from the environment", async () => {
  const asked = new Set();
  const proxy = createServer().on("connect", ({ url }, socket) => {
    asked.add(url);
    const upstream = connect(new URL(server.http.server).port, "127.0.0.1");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    for (const each of [socket, upstream]) each.on("error", () => {});
    socket.pipe(upstream).pipe(socket);
  });
  const url = await listening(proxy);
  const named = (name) => ({ server: `https://${name}:6443`, "tls-server-name": "127.0.0.1" });
  expect((await ask(kubeconfig({ cluster: { ...named("a.invalid"), "proxy-url": url } }))).verdict).toBe("stuck");
  const env = { KUBECONFIG: kubeconfig({ cluster: named("b.invalid") }), HTTPS_PROXY: url, NO_PROXY: "", no_proxy: "" };
  expect((await why(["-n", "shop", "po/web"], env)).code).toBe(1);
  expect([...asked]).toEqual(["a.invalid:6443", "b.invalid:6443"]);
});

test("an old server behind a path, in plain HTTP/1.1, with a broken API, is read as far as it goes", async () => {
  const admin = server.overHttp();
  const gateway = createServer(async ({ url }, response) => {
    if (!url.startsWith("/k8s/c1/")) return response.writeHead(404).end();
    if (url.includes("/apis/batch/v1")) return response.writeHead(503).end("service unavailable");
    const answered = await admin.request({ method: "GET", path: url.slice("/k8s/c1".length) }).catch((error) => {
      response.statusCode = error.status.code;
      return error.status;
    });
    response.setHeader("content-type", "application/json").end(JSON.stringify(answered));
  });
  const config = kubeconfig({ cluster: { server: `${await listening(gateway)}/k8s/c1/` } });
  const { capture, question } = await readLive({ kubeconfigs: [config] }, { words: [], namespace: "shop" });
  const skipped = [{ source: "batch/v1", reason: "service unavailable" }];
  expect(answer(capture, question)).toMatchObject({ verdict: "stuck", skipped });
  // This gateway drops the request for metadata alone.
  expect(JSON.stringify(capture)).not.toContain(base64(SECRET));
});
