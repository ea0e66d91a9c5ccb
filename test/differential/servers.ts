// The two API servers under comparison, without their controller managers, so that only requests change their objects.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { Agent, request as httpsRequest } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { readKubeconfig } from "../../src/client/kubeconfig.ts";
import { definitionCleaner } from "../../src/controllers/custom-resource-definition/controller.ts";
import { dialFrom } from "../../src/linux/sockets.ts";
import { runController } from "../../src/reconcile/loop.ts";
import { startTestApi } from "../support/api.ts";
import { CHECKOUT, run } from "../support/cluster.ts";

/** A function that sends a request as it is, and resolves to `{code, body, warnings}` whatever the answer. */
function sender({ server, caCert, cert, key }, networkNamespace) {
  const { hostname, port } = new URL(server);
  // Upstream closes a connection that has been idle for 90 s, and a request that met that would seem to be hung up on.
  const agent = new Agent({ keepAlive: true, timeout: 30_000 });
  agent.createConnection = (_options, done) => {
    const secure = (socket) => done(null, connect({ socket, host: hostname, ca: caCert, cert, key }));
    dialFrom(networkNamespace)(hostname, Number(port)).then(secure, done);
  };
  return async ({ method, path, type = "application/json", body }) => {
    const headers = { "content-type": type, "user-agent": "test" };
    const response = await new Promise((resolve, reject) =>
      httpsRequest(server + path, { method, headers, agent }, resolve)
        .on("error", (error) => (error.code === "ECONNRESET" ? resolve() : reject(error)))
        .end(JSON.stringify(body)),
    );
    if (!response) return { code: 500, body: { message: "the server hung up" }, warnings: [] };
    const content = await text(response);
    const isJson = response.headers["content-type"]?.startsWith("application/json");
    return {
      code: response.statusCode,
      body: isJson ? JSON.parse(content) : { message: content },
      warnings: (response.headersDistinct.warning ?? []).map((line) => line.slice('299 - "'.length, -1)),
    };
  };
}

async function startUpstream() {
  const dir = mkdtempSync(join(tmpdir(), "underway-peer-"));
  const peer = (verb, ...args) =>
    run([join(CHECKOUT, "tools/peer/upstream"), verb, dir, ...args], { env: { UPSTREAM_TIMEOUT: "240" } });
  const state = (name) => readFileSync(join(dir, "state", name), "utf8").trim();
  await peer("up", "--control-plane-only");
  // The pids are those of the peer's own PID namespace, which `run` joins.
  await peer("run", "sh", "-c", `kill -KILL ${state("kube-controller-manager.pid")} ${state("kube-scheduler.pid")}`);
  const { server, caCert } = await readKubeconfig(join(dir, "kubeconfig"));
  return {
    send: sender(
      { server, caCert, cert: state("client.crt"), key: state("client.key") },
      `/proc/${state("init")}/ns/net`,
    ),
    stop: () => peer("down").then(() => rmSync(dir, { recursive: true })),
  };
}

export async function startServers() {
  const underway = await startTestApi({ profile: "upstream", serviceCidr: "10.96.0.0/16" });
  // Upstream has this one inside its API server.
  runController(definitionCleaner, underway.loopEnvironment);
  const upstream = await startUpstream();
  return {
    upstream: upstream.send,
    // The same user as that of the peer's client certificate.
    underway: sender({ ...underway.http, ...underway.issue("apiserver", "system:masters") }),
    stop: () => Promise.all([upstream.stop(), underway.stop()]),
  };
}
