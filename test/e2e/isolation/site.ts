// The cluster that the isolation tests share, and plain HTTPS to its server and its agent.
import { once } from "node:events";
import { request } from "node:http";
import { connect as connectHttp2, constants } from "node:http2";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { expect, vi } from "vitest";
import { readCredentials } from "../../../src/cluster/credentials.ts";
import { ClusterDir } from "../../../src/cluster/directory.ts";
import { dialFrom } from "../../../src/linux/sockets.ts";
import { issueCertificate } from "../../../src/model/x509.ts";
import { BUSYBOX } from "../../support/images.ts";

export const NODE = "node-1";

/** A pod that runs until it is deleted. */
export function idlePod(name, container = {}, spec = {}) {
  const command = ["sh", "-c", "trap exit TERM; sleep 3600 & wait"];
  return { metadata: { name }, spec: { containers: [{ name: "it", image: BUSYBOX, command, ...container }], ...spec } };
}

/** Repeats a check until it no longer throws. Unlike `eventually`, it works in a hook too. */
export const waitFor = (check) => vi.waitFor(check, { timeout: 120_000, interval: 100 });

/** HTTP/1.1, on a connection of its own and with no body. Of an upgrade only the code is read. */
async function sendAlone({ host, port, network }, tls, { method, path, headers }) {
  const socket = connect({ ...tls, host, socket: await dialFrom(network)(host, port) });
  const outgoing = request({ method, path, headers, createConnection: () => socket }).on("error", () => {});
  outgoing.on("upgrade", (answer) => outgoing.emit("response", answer));
  const [answer] = await once(outgoing.end(), "response");
  const said = answer.statusCode === 101 ? "" : await text(answer);
  socket.on("error", () => {}).destroy();
  return { code: answer.statusCode, text: said };
}

/** `send(method, path, {body, headers})` resolves to `{code, text}`. Of a watch only the code is read. */
function sender(target, ca, { cert, key, token }) {
  const tls = { ca, cert, key };
  let session;
  return async (method, path, { body, headers: given } = {}) => {
    const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
    const headers = { "content-type": type, ...(token && { authorization: `Bearer ${token}` }), ...given };
    if (target.network || headers.upgrade) return sendAlone(target, tls, { method, path, headers });
    if (!session || session.closed || session.destroyed)
      session = connectHttp2(`https://${target.host}:${target.port}`, tls).on("error", () => {});
    const stream = session.request({ ":method": method, ":path": path, ...headers }, { endStream: !body });
    if (body) stream.end(typeof body === "object" ? JSON.stringify(body) : body);
    const [{ ":status": code }] = await once(stream, "response");
    if (code !== 200 || !path.includes("watch=1")) return { code, text: await text(stream) };
    stream.on("error", () => {}).close(constants.NGHTTP2_CANCEL);
    return { code, text: "" };
  };
}

/** Starts the cluster. `owner` has the project `victim`, and `user` has `other`. */
export async function startSite(cluster) {
  await cluster.start();
  const { api, components, passwords } = await cluster.status();
  const { pid, address } = components.find(({ name }) => name === NODE);
  const nodeNetwork = `/proc/${pid}/ns/net`;
  const { ca, issued } = readCredentials(new ClusterDir(cluster.dir));
  const server = { host: "127.0.0.1", port: Number(new URL(api).port) };
  const agent = { host: address, port: 10_250, network: nodeNetwork };

  function caller(credentials) {
    const send = sender(server, ca.cert, credentials);
    /** Resolves to the answer's JSON, and throws a refusal. */
    async function json(method, path, body?) {
      const { code, text: said } = await send(method, path, { body });
      if (code >= 300) throw new Error(`${method} ${path}: ${code} ${said}`);
      return JSON.parse(said);
    }
    const create = (path, body) => json("POST", path, body);
    const get = (path) => json("GET", path);
    return { ...credentials, send, json, create, get, sendToAgent: sender(agent, ca.cert, credentials) };
  }
  const validity = { notBeforeMs: Date.now() - 60_000, notAfterMs: Date.now() + 86_400_000 };
  const stranger = { commonName: "system:node:node-2", organizations: ["system:nodes"] };
  const site = {
    dir: cluster.dir,
    nodeNetwork,
    passwords,
    caller,
    admin: caller(issued.admin),
    anonymous: caller({}),
    owner: caller({ token: (await cluster.login("developer")).token }),
    user: caller({ token: (await cluster.login("bob")).token }),
    node: caller(issueCertificate(ca, stranger, ["client auth"], validity)),

    /** Resolves once one of a namespace's Events about the object says this. */
    untilEvent: (namespace, name, said) =>
      waitFor(async () => {
        const path = `/api/v1/namespaces/${namespace}/events?fieldSelector=involvedObject.name=${name}`;
        const { items } = await site.admin.get(path);
        expect(items.map(({ reason, message }) => `${reason}: ${message}`).join("\n")).toMatch(said);
      }),
    untilReady: (namespace, name) =>
      waitFor(async () => {
        const { status } = await site.admin.get(`/api/v1/namespaces/${namespace}/pods/${name}`);
        expect(status.conditions).toContainEqual(expect.objectContaining({ type: "Ready", status: "True" }));
      }),
  };
  const requests = "/apis/project.openshift.io/v1/projectrequests";
  await site.owner.create(requests, { metadata: { name: "victim" } });
  await site.user.create(requests, { metadata: { name: "other" } });
  return site;
}
