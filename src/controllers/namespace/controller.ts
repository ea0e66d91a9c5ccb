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
import { isDeletable, isWatched, nameOf, type Served } from "../kinds.ts";
import { needsOperator, operatedKinds, OPERATOR_GRACE_MS, waitForOperators } from "../operators.ts";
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
    const { content, cause, deadlineMs } = finalizers.includes(CONTENT)
      ? nextToGo(namespace, kinds, world)
      : { content: [], cause: causeOf(namespace) };
    const status = { ...namespace.status, conditions: conditionsOf(namespace, content, world) };
    if (!finalizers.includes(CONTENT)) return { status, wait: waitForFinalizers(namespace) };

    if (content.length === 0) {
      const emptied = { ...namespace, spec: { finalizers: finalizers.filter((it) => it !== CONTENT) } };
      return { status, actions: [step({ kinds }), update(Namespace, emptied, "finalize")] };
    }
    const deletions = content
      .filter(({ object }) => !isBeingDeleted(object))
      .map(({ resource, object }) => remove(resource, object, cause, { propagationPolicy: "Background" }));
    const wait = deadlineMs ? waitForOperators(content, "The pods are kept", deadlineMs) : waitUntilGone(content);
    return { status, actions: [together(deletions)], wait: world.failure ? undefined : wait, revisitAtMs: deadlineMs };
  },

  async perform({ kinds }, { subject, client }) {
    const outcomes = await Promise.all(kinds.map((kind) => sweep(kind, subject, client)));
    const problems = outcomes.filter((problem) => problem !== undefined);
    if (problems.length > 0) throw new Error(problems.join("; "));
  },
};

interface Stage {
  readonly content: readonly Served[];
  readonly cause: DeletionCause;
  /** When the next stage begins even though this one is not over. */
  readonly deadlineMs?: number;
}

/**
 * What an operator must finalize goes first, while the operator still runs and has its rights. Then go the pods, so that
 * none runs on without the policies and Secrets that it was started with, and then the rest.
 */
function nextToGo(namespace: Namespace, kinds: readonly ServedResource[], world: World): Stage {
  const { name, deletionTimestamp = "" } = namespace.metadata;
  const objectsOf = (resource: Resource): Served[] =>
    world.list(resource, name).map((object) => ({ resource, object }));
  const cause = causeOf(namespace);
  const unfinalized = operatedKinds(world)
    .filter(({ namespaced }) => namespaced)
    .flatMap(objectsOf)
    .filter(({ object }) => needsOperator(object));
  const deadlineMs = Date.parse(deletionTimestamp) + OPERATOR_GRACE_MS;
  if (unfinalized.length > 0 && world.nowMs < deadlineMs) return { content: unfinalized, cause, deadlineMs };

  const pods = objectsOf(Pod);
  const [late] = unfinalized;
  const overdue = late ? `, and ${nameOf(late)} was not finalized within ${OPERATOR_GRACE_MS / 1000} s` : "";
  if (pods.length > 0) return { content: pods, cause: { ...cause, message: cause.message + overdue } };
  return { content: kinds.filter((kind) => isWatched(kind) && !world.problemWith(kind)).flatMap(objectsOf), cause };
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
