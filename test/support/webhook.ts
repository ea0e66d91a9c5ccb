// An HTTPS server in the test's process, for webhooks and aggregated APIs. The API server under test, Underway's or
// upstream's, shares the test's network namespace and so reaches it on loopback.
import { once } from "node:events";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { createAuthority, issueCertificate } from "../../src/model/x509.ts";

/** A certificate for loopback and these names, its key, and its own authority as a `caBundle`. */
export function servingCredential(dnsNames) {
  const validity = { notBeforeMs: Date.now() - 60_000, notAfterMs: Date.now() + 86_400_000 };
  const authority = createAuthority("webhook-ca", validity);
  const identity = { commonName: "webhook", ipAddresses: ["127.0.0.1"], dnsNames };
  const credential = issueCertificate(authority, identity, ["server auth"], validity);
  return { ...credential, caBundle: Buffer.from(authority.cert).toString("base64") };
}

/** Serves `listener` until the signal aborts. `dnsNames` are added to its certificate; the rest goes to `createServer`. */
export async function startTlsServer(signal, listener, { dnsNames = [], ...options } = {}) {
  const { caBundle, ...credential } = servingCredential(dnsNames);
  const server = createServer({ ...credential, ...options }, listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const stop = () => server.close().closeAllConnections();
  signal.addEventListener("abort", stop);
  return { server, stop, port: server.address().port, caBundle };
}

/**
 * A webhook for admission or conversion. `answer(request, path)` is given a review's `request` and returns its
 * `response`, to which the `uid` is added. `requests` keeps each one, with its `path`.
 *
 *     const { clientConfig } = await startWebhook(signal, ({ object }) => ({ allowed: object.data?.ok === "yes" }));
 */
export async function startWebhook(signal, answer, options) {
  const requests = [];
  const listener = async (incoming, outgoing) => {
    try {
      const { apiVersion, kind, request } = JSON.parse(await text(incoming));
      const [path] = incoming.url.split("?");
      requests.push({ ...request, path, reviewVersion: apiVersion });
      const response = { uid: request.uid, ...(await answer(request, path)) };
      outgoing
        .writeHead(200, { "content-type": "application/json" })
        .end(JSON.stringify({ apiVersion, kind, response }));
    } catch (error) {
      outgoing.writeHead(500).end(String(error));
    }
  };
  const served = await startTlsServer(signal, listener, options);
  const clientConfigFor = (path) => ({ url: `https://127.0.0.1:${served.port}${path}`, caBundle: served.caBundle });
  return { ...served, requests, clientConfig: clientConfigFor("/"), clientConfigFor };
}

/** An admission response that allows the request with these JSON Patch operations. */
export function patched(...operations) {
  return { allowed: true, patchType: "JSONPatch", patch: Buffer.from(JSON.stringify(operations)).toString("base64") };
}
