// Fetching Routes from a local cluster's router.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";

/** One request to a router on loopback, whatever the URL's host resolves to. Resolves to `{status, headers, body}`. */
export function fetchFrom({ httpPort, httpsPort, ca }, url, { body, headers, ...options } = {}) {
  const { protocol, hostname, host, pathname, search } = new URL(url);
  const [client, port] = protocol === "https:" ? [https, httpsPort] : [http, httpPort];
  const target = { host: "127.0.0.1", port, servername: hostname, path: pathname + search, agent: false, ca };
  return new Promise((resolve, reject) => {
    const request = client.request({ ...target, headers: { host, ...headers }, ...options }, (response) => {
      const answer = (chunks) => ({
        status: response.statusCode,
        headers: response.headers,
        body: Buffer.concat(chunks).toString(),
      });
      response.toArray().then(answer).then(resolve, reject);
    });
    request.on("error", reject).end(body);
  });
}

/** Resolves to a function that fetches a URL such as `https://web-shop.apps.localhost/`, trusting the cluster's CA. */
export async function routeFetcher(cluster) {
  const { router } = await cluster.status();
  return (url, options?) => fetchFrom({ ...router, ca: readFileSync(router.caFile) }, url, options);
}

/** For one request. Where a test polls, `routeFetcher` is cheaper. */
export async function fetchRoute(cluster, url, options?) {
  return (await routeFetcher(cluster))(url, options);
}
