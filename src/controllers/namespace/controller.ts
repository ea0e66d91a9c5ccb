import type { Client } from "../../client/client.ts";
import type { ServedResource } from "../../client/discovery.ts";
import type { DeletionCause } from "../../model/deletion.ts";
import { Namespace, Pod } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { isBeingDeleted, qualifiedName, referenceTo, type Resource } from "../../model/object.ts";
import { isStatus } from "../../model/status.ts";
import { remove, step, together, update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { waitUntilGone } from "../deletion-wait.ts";
import { isDeletable, isWatched, type Served } from "../kinds.ts";
import { conditionsOf } from "./conditions.ts";

/** The finalizer that stands for a namespace's content. */
const CONTENT = "kubernetes";

/** Asks the API itself for what the cache cannot show: Events, kinds that are broken, and the very latest objects. */
export interface Sweep {
  readonly kinds: readonly ServedResource[];
}

/** Empties a namespace that is being deleted, and then lets it go. */
export const namespaceController: Controller<Namespace, Sweep> = {
  name: "namespace-controller",
  resource: Namespace,
  selects: isBeingDeleted,

  decide(namespace, world) {
    const { finalizers = [] } = namespace.spec;
    // An aggregated API that is down would otherwise hold up every namespace, even those that never used it.
    const kinds = world.kinds().filter((kind) => kind.namespaced && isDeletable(kind) && !kind.isStale);
    const content = finalizers.includes(CONTENT) ? nextToGo(namespace, kinds, world) : [];
    const status = { ...namespace.status, conditions: conditionsOf(namespace, content, world) };
    if (!finalizers.includes(CONTENT)) return { status, wait: waitForFinalizers(namespace) };

    if (content.length === 0) {
      const emptied = { ...namespace, spec: { finalizers: finalizers.filter((it) => it !== CONTENT) } };
      return { status, actions: [step({ kinds }), update(Namespace, emptied, "finalize")] };
    }
    const deletions = content
      .filter(({ object }) => !isBeingDeleted(object))
      .map(({ resource, object }) => remove(resource, object, causeOf(namespace), { propagationPolicy: "Background" }));
    return { status, actions: [together(deletions)], wait: world.failure ? undefined : waitUntilGone(content) };
  },

  async perform({ kinds }, { subject, client }) {
    const outcomes = await Promise.all(kinds.map((kind) => sweep(kind, subject, client)));
    const problems = outcomes.filter((problem) => problem !== undefined);
    if (problems.length > 0) throw new Error(problems.join("; "));
  },
};

/** Pods go first, so that none runs on without the policies and Secrets that it was started with. */
function nextToGo({ metadata: { name } }: Namespace, kinds: readonly ServedResource[], world: World): Served[] {
  const objectsOf = (resource: Resource): Served[] =>
    world.list(resource, name).map((object) => ({ resource, object }));
  const pods = objectsOf(Pod);
  return pods.length > 0
    ? pods
    : kinds.filter((kind) => isWatched(kind) && !world.problemWith(kind)).flatMap(objectsOf);
}

function causeOf(namespace: Namespace): DeletionCause {
  const message = `Its namespace, ${namespace.metadata.name}, was deleted`;
  return { reason: "NamespaceDeleted", message, causedBy: referenceTo(namespace) };
}

function waitForFinalizers({ metadata, spec }: Namespace): Wait | undefined {
  const finalizers = [...(spec.finalizers ?? []), ...(metadata.finalizers ?? [])];
  const message = `It is empty, but held by the finalizer ${finalizers.join(", ")}`;
  return finalizers.length > 0 ? { reason: "FinalizerPending", message, on: [] } : undefined;
}

/** Deletes whatever is left of one kind. Returns why that could not be done, if it could not. */
async function sweep(kind: ServedResource, namespace: Namespace, client: Client): Promise<string | undefined> {
  const selection = { namespace: namespace.metadata.name };
  const options = { propagationPolicy: "Background", cause: causeOf(namespace) };
  try {
    const { items } = await client.list(kind, selection);
    if (items.length === 0) return undefined;
    if (kind.verbs.includes("deletecollection")) await client.deleteAll(kind, selection, options);
    else await Promise.allSettled(items.map(({ metadata }) => client.delete(kind, metadata, options)));
    const [left] = (await client.list(kind, selection)).items;
    return left && `${qualifiedName(kind)} "${left.metadata.name}" is not gone yet`;
  } catch (error) {
    return isStatus(error, "NotFound") ? undefined : `${qualifiedName(kind)}: ${messageOf(error)}`;
  }
}
