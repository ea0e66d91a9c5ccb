// Reads what it takes to answer a question, through any Client and with its rights.
import type { Client } from "../../../client/client.ts";
import { ClusterDeletionRecord, DeletionRecord } from "../../../model/deletion.ts";
import type { Capture } from "../../capture.ts";
import { answerFrom, type Question } from "../../report.ts";
import { type Served, servedKinds } from "./api.ts";
import { Collection } from "./collection.ts";
import { NotingSnapshot } from "./needs.ts";

/** A round follows every chain at least one link further. */
const MOST_ROUNDS = 50;

/**
 * Asks the question of what has been read, reads what the explainers looked for and did not have, and repeats until they
 * look for nothing new. So a question about one object costs a few requests, however big the cluster is.
 */
export async function readCluster(
  client: Client,
  question: Question,
  nowMs: number,
  served?: Served,
): Promise<Capture> {
  const namespace = question.object?.namespace ?? question.namespace;
  const collection = new Collection(client, served ?? (await servedKinds(client)), namespace);
  const records = [{ kind: ClusterDeletionRecord }, { kind: DeletionRecord, namespace }];
  await collection.readObjects(records);
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const snapshot = new NotingSnapshot(collection.capture(nowMs));
    answerFrom(snapshot, question);
    const isNew =
      (await collection.readObjects(snapshot.objectNeeds.values())) || (await collection.readLogs(snapshot.logNeeds));
    if (!isNew) break;
  }
  return collection.capture(nowMs);
}
