import type { Client } from "../client/client.ts";
import { timestamp } from "../model/clock.ts";
import { Node, Pod } from "../model/generated/core-v1.ts";
import { Fence, fencePatch } from "../model/nodes.ts";
import { isStatus } from "../model/status.ts";

const ANSWER_MS = 30_000;

/** Records a person's word that a node is down. Resolves to a sentence that says what follows. */
export async function fenceNode(client: Client, name: string): Promise<string> {
  const signal = AbortSignal.timeout(ANSWER_MS);
  for (;;) {
    try {
      const node = (await client.find(Node, { name })) ?? (await standIn(client, name));
      await client.patch(Node, { name }, fencePatch(node, Fence.asserted, timestamp(Date.now())), { signal });
      return `${name} is taken to be down: its pods and volumes are released.`;
    } catch (error) {
      if (!isStatus(error, "Conflict", "AlreadyExists")) throw error;
    }
  }
}

/** A fence is a taint, so a Node that was deleted while it had pods has to exist again to carry one. */
async function standIn(client: Client, name: string): Promise<Node> {
  const { items } = await client.list(Pod, { fieldSelector: `spec.nodeName=${name}`, limit: 1 });
  if (items.length === 0) throw new Error(`There is no node "${name}".`);
  return client.create(Node, { metadata: { name }, spec: {} });
}
