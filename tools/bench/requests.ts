// Load on the API: JSON over 32 HTTP/1.1 connections with TLS, as the cluster's administrator.
import type { HttpSettings } from "../../src/client/http.ts";
import { type Connection, openConnection } from "./connection.ts";
import { type Sample, timed } from "./measures.ts";

const CONNECTIONS = 32;
const OBJECTS = 5000;
const GETS = 20_000;
const PATH = "/api/v1/namespaces/default/configmaps";

export async function* requests(http: HttpSettings): AsyncGenerator<Sample> {
  const connections = await Promise.all(Array.from({ length: CONNECTIONS }, () => openConnection(http)));

  async function rateOf(count: number, request: (over: Connection, n: number) => Promise<void>): Promise<number> {
    let next = 0;
    const work = async (connection: Connection): Promise<void> => {
      while (next < count) await request(connection, next++);
    };
    return (count * 1000) / (await timed(() => Promise.all(connections.map(work))));
  }

  const data = { value: "x".repeat(1024) };
  const bodyOf = (n: number): string =>
    JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: `load-${n}` }, data });
  try {
    yield ["writes", await rateOf(OBJECTS, (over, n) => over.send(PATH, bodyOf(n)))];
    yield ["gets", await rateOf(GETS, (over, n) => over.send(`${PATH}/load-${n % OBJECTS}`))];
    const lister = await openConnection(http);
    connections.push(lister);
    const list = (): Promise<number> => timed(() => lister.send(`${PATH}?resourceVersion=0`));
    yield ["firstList", await list()];
    for (let n = 0; n < 5; n++) yield ["list", await list()];
  } finally {
    for (const connection of connections) connection.close();
  }
}
