// From a kubeconfig to a capture. `live/cluster.ts` is the part that needs only a Client.
import { Client } from "../../client/client.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import type { Capture } from "../capture.ts";
import { type Asking, questionOf } from "../question.ts";
import type { Question } from "../report.ts";
import { codeOf, type Served, servedKinds } from "./live/api.ts";
import { readCluster } from "./live/cluster.ts";
import { type Context, readContext } from "./live/kubeconfig.ts";
import { readOnlyTransport } from "./live/transport.ts";

export interface Access {
  readonly kubeconfigs: readonly string[];
  readonly context?: string;
}

export interface Connection {
  readonly client: Client;
  readonly served: Served;
  /** That of the context. */
  readonly namespace: string;
}

export async function withCluster<T>(access: Access, use: (connection: Connection) => Promise<T>): Promise<T> {
  return withContext(await readContext(access.kubeconfigs, access.context), use);
}

export async function withContext<T>(context: Context, use: (connection: Connection) => Promise<T>): Promise<T> {
  const client = new Client(await readOnlyTransport(context));
  try {
    const served = await servedKinds(client).catch((cause: unknown) => {
      const [first = cause] = cause instanceof AggregateError ? cause.errors : [];
      const problem = codeOf(cause) === 401 ? "it refuses your credentials; log in again" : messageOf(first);
      throw new Error(`Cannot read the cluster at ${context.server.origin}: ${problem.slice(0, 300)}`, { cause });
    });
    return await use({ client, served, namespace: context.namespace });
  } finally {
    client.close();
  }
}

export function readLive(access: Access, asking: Asking): Promise<{ question: Question; capture: Capture }> {
  return withCluster(access, async ({ client, served, namespace: usual }) => {
    let question = questionOf(asking, served.kinds, () => usual);
    if (!question.object) {
      // Without its pods, "nothing is stuck" would say nothing about a namespace.
      const refusalIn = (namespace?: string): Promise<unknown> =>
        client.list(Pod, { namespace, limit: 1 }).then(
          () => undefined,
          (error: unknown) => error,
        );
      let refusal = await refusalIn(question.namespace);
      if (codeOf(refusal) === 403 && !question.namespace && !asking.allNamespaces) {
        question = { namespace: usual };
        refusal = await refusalIn(usual);
      }
      if (refusal) throw new Error(`Cannot list pods; name a namespace of yours with -n. ${messageOf(refusal)}`);
    }
    return { question, capture: await readCluster(client, question, Date.now(), served) };
  });
}
