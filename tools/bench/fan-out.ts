import { EventEmitter, once } from "node:events";
import type { Client } from "../../src/client/client.ts";
import { ConfigMap } from "../../src/model/generated/core-v1.ts";
import { createProject } from "./apps.ts";
import { timed } from "./measures.ts";
import { inParallel, type Rig } from "./rig.ts";

export const WATCHERS = 1000;
const CHANGES = 20;
const metadata = { namespace: "watched", name: "watched" };

/** For each change to a 1 KB object, the milliseconds until the last watcher has it. Each has its own connection. */
export async function fanOut(rig: Rig): Promise<number[]> {
  await createProject(rig, metadata.namespace);
  await rig.client.create(ConfigMap, { metadata, data: { filling: "x".repeat(1024) } });
  const news = new EventEmitter();
  const clients: Client[] = [];
  let heard = 0;
  const count = async (events: AsyncIterable<unknown>): Promise<void> => {
    for await (const _ of events) if (++heard % WATCHERS === 0) news.emit("all");
  };
  try {
    await inParallel([0, WATCHERS], 16, async () => {
      const client = rig.connect();
      clients.push(client);
      const events = client.watch(ConfigMap, {
        namespace: metadata.namespace,
        fieldSelector: `metadata.name=${metadata.name}`,
      });
      await events.next();
      // A watch that breaks leaves the count short, and the rig's bound then ends the run.
      count(events).catch(() => {});
    });
    const samples: number[] = [];
    for (let n = 0; n < CHANGES; n++) {
      const change = (): Promise<unknown> => rig.client.patch(ConfigMap, metadata, { data: { n: String(n) } });
      samples.push(await timed(() => Promise.all([once(news, "all", { signal: rig.signal }), change()])));
    }
    return samples;
  } finally {
    for (const client of clients) client.close();
  }
}
