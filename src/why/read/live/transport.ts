// The way to a cluster that is not ours. It speaks HTTP/1.1, which every server and proxy does, and can only read.
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { gunzipSync } from "node:zlib";
import { Agent, type Dispatcher, ProxyAgent } from "undici";
import { proxyFor } from "../../../client/registry/registries.ts";
import { searchParams, type Transport } from "../../../client/transport.ts";
import { unbracketed } from "../../../model/ip.ts";
import { refusalIn } from "../../../model/status.ts";
import { type Credentials, credentialsOf } from "./credentials.ts";
import { type Context, isSet, pemIn, textIn } from "./kubeconfig.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const SILENCE_MS = 30_000;

export async function readOnlyTransport(context: Context): Promise<Transport> {
  const { server } = context;
  const credentials = await credentialsOf(context);
  const dispatcher = await dispatcherFor(context, credentials);
  const always = { accept: "application/json, */*", "accept-encoding": "gzip", "user-agent": "underway-why" };
  return {
    async send(request) {
      if (request.method !== "GET") throw new Error(`${request.method} is not a way to read`);
      const query = searchParams(request).toString();
      const { statusCode, headers, body } = await dispatcher.request({
        origin: server.origin,
        method: "GET",
        path: `${server.pathname.replace(/\/$/, "")}${request.path}${query && `?${query}`}`,
        headers: { ...always, ...credentials.headers, ...request.headers },
        headersTimeout: SILENCE_MS,
        bodyTimeout: SILENCE_MS,
        signal: request.signal,
      });
      const bytes = Buffer.from(await body.arrayBuffer());
      const text = (headers["content-encoding"] === "gzip" ? gunzipSync(bytes) : bytes).toString();
      if (statusCode >= 300) throw refusalIn(statusCode, text);
      return String(headers["content-type"]).includes("json") && text ? JSON.parse(text) : text;
    },
    stream() {
      throw new Error("this connection does not watch");
    },
    close: () => void dispatcher.destroy(),
  };
}

async function dispatcherFor({ server, cluster }: Context, { cert, key }: Credentials): Promise<Dispatcher> {
  const name = textIn(cluster, "tls-server-name");
  const tls = {
    ca: await pemIn(cluster, "certificate-authority"),
    cert,
    key,
    rejectUnauthorized: !isSet(cluster, "insecure-skip-tls-verify"),
    timeout: CONNECT_TIMEOUT_MS,
    ...(name && !isIP(name) && { servername: name }),
    checkServerIdentity: ((_host, peer) =>
      checkServerIdentity(name ?? unbracketed(server.hostname), peer)) satisfies typeof checkServerIdentity,
  };
  const proxy = textIn(cluster, "proxy-url") ?? proxyFor(server, process.env)?.href;
  if (!proxy) return new Agent({ connect: tls });
  return new ProxyAgent({ uri: proxy, requestTls: tls, proxyTls: { timeout: CONNECT_TIMEOUT_MS } });
}
