// The thread that `why.ts` starts.
import { parentPort } from "node:worker_threads";
import { Client } from "../client/client.ts";
import { httpTransport } from "../client/http.ts";
import { Pod } from "../model/generated/core-v1.ts";
import { messageOf } from "../model/log.ts";
import { internalError, StatusError } from "../model/status.ts";
import { readCluster } from "../why/read/live/cluster.ts";
import { answer } from "../why/report.ts";
import type { Job, Outcome } from "./why.ts";

async function outcomeOf({ id, question, ...access }: Job): Promise<Outcome> {
  const client = new Client(httpTransport(access));
  try {
    // Without its pods, "nothing is stuck" would say nothing about a namespace.
    if (!question.object) await client.list(Pod, { namespace: question.namespace, limit: 1 });
    return { id, report: answer(await readCluster(client, question, Date.now()), question) };
  } catch (error) {
    return { id, refusal: (error instanceof StatusError ? error : internalError(messageOf(error))).status };
  } finally {
    client.close();
  }
}

parentPort?.on("message", async (job: Job) => parentPort?.postMessage(await outcomeOf(job)));
