import type { Draft, KubeObject, Resource } from "../model/object.ts";
import { isStatus } from "../model/status.ts";
import type { ApiContext } from "./context.ts";

/** The stored object of a kind outside namespaces, which is made if there is none. */
export async function ensure<T extends KubeObject>(
  resource: Resource<T>,
  draft: NoInfer<Draft<T>>,
  context: ApiContext,
): Promise<T> {
  const { name = "" } = draft.metadata;
  try {
    return context.table(resource).get(name) ?? (await context.client.create(resource, draft));
  } catch (error) {
    if (!isStatus(error, "AlreadyExists")) throw error;
    return context.client.get(resource, { name });
  }
}
