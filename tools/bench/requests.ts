// Load on the API: JSON over 32 HTTP/1.1 connections with TLS, as the cluster's administrator.
import { connect } from "node:tls";
import { Pool } from "undici";
import type { HttpSettings } from "../../src/client/http.ts";
import { type Sample, timed } from "./measures.ts";

const CONNECTIONS = 32;
const OBJECTS = 5000;
const GETS = 20_000;
const PATH = "/api/v1/namespaces/default/configmaps";

export async function* requests({ server, caCert: ca, cert, key, token, dial }: HttpSettings): AsyncGenerator<Sample> {
  const pool = new Pool(server, {
    connections: CONNECTIONS,
    connect({ hostname: host, port }, done) {
      const secure = async (): Promise<void> => {
        const socket = connect({ socket: await dial?.(host, Number(port)), host, port: Number(port), ca, cert, key });
        socket.setNoDelay().once("secureConnect", () => done(null, socket));
      };
      secure().catch((error: Error) => done(error, null));
    },
  });
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };

  /** Reads the answer to its last byte, and keeps none of it. */
  const send = (path: string, body?: string): Promise<void> =>
    new Promise((resolve, reject) => {
      pool.dispatch(
        { method: body ? "POST" : "GET", path, headers, body },
        {
          onRequestStart() {},
          onResponseStart: (_, code) => void (code >= 300 && reject(new Error(`${path} was answered with ${code}`))),
          onResponseEnd: () => resolve(),
          onResponseError: (_, error) => reject(error),
        },
      );
    });

  async function rateOf(count: number, request: (n: number) => Promise<void>): Promise<number> {
    let next = 0;
    const work = async (): Promise<void> => {
      while (next < count) await request(next++);
    };
    return (count * 1000) / (await timed(() => Promise.all(Array.from({ length: CONNECTIONS }, work))));
  }

  const data = { value: "x".repeat(1024) };
  const bodyOf = (n: number): string =>
    JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: `load-${n}` }, data });
  try {
    yield ["writes", await rateOf(OBJECTS, (n) => send(PATH, bodyOf(n)))];
    yield ["gets", await rateOf(GETS, (n) => send(`${PATH}/load-${n % OBJECTS}`))];
    for (let n = 0; n < 5; n++) yield ["list", await timed(() => send(`${PATH}?resourceVersion=0`))];
  } finally {
    await pool.close();
  }
}
