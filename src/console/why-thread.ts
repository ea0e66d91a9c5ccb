// The thread that `why.ts` starts.
import { parentPort } from "node:worker_threads";
import { Client } from "../client/client.ts";
import { httpTransport } from "../client/http.ts";
import { Pod } from "../model/generated/core-v1.ts";
import { messageOf } from "../model/log.ts";
import { internalError, StatusError } from "../model/status.ts";
import { readCluster } from "../why/read/live/cluster.ts";
import { answer } from "../why/report.ts";
import type { Job, Outcome, Withdrawal } from "./why.ts";

/** The ids of the questions whose askers still wait. The reads for any other fail at once. */
const wanted = new Set<number>();

async function outcomeOf({ id, question, ...access }: Job): Promise<Outcome> {
  const transport = httpTransport(access);
  const client = new Client({
    send: (request) => (wanted.has(id) ? transport.send(request) : Promise.reject(new Error("the asker has left"))),
    stream: (request) => transport.stream(request),
    close: () => transport.close(),
  });
  wanted.add(id);
  try {
    // Without its pods, "nothing is stuck" would say nothing about a namespace.
    if (!question.object) await client.list(Pod, { namespace: question.namespace, limit: 1 });
    return { id, report: answer(await readCluster(client, question, Date.now()), question) };
  } catch (error) {
    return { id, refusal: (error instanceof StatusError ? error : internalError(messageOf(error))).status };
  } finally {
    wanted.delete(id);
    client.close();
  }
}

parentPort?.on("message", async (message: Job | Withdrawal) => {
  if ("withdrawn" in message) wanted.delete(message.withdrawn);
  else parentPort?.postMessage(await outcomeOf(message));
});
