import { timestamp } from "../../model/clock.ts";
import type { DeletionCause, DeletionRecord } from "../../model/deletion.ts";
import { Namespace } from "../../model/generated/core-v1.ts";
import type { DeleteOptions } from "../../model/generated/meta-v1.ts";
import { clone, equal } from "../../model/json.ts";
import { isBeingDeleted, qualifiedName, referenceTo, type KubeObject } from "../../model/object.ts";
import { conflict, isStatus } from "../../model/status.ts";
import { lastStateOf } from "../../store/last-state.ts";
import { atRevision } from "../../store/store.ts";
import { json, type ApiResponse } from "../exchange.ts";
import type { Kind } from "../kind.ts";
import { countDeletion } from "../monitoring/deletions.ts";
import { Admission } from "./admit.ts";
import { causeOf, causeOfCollection, readDeleteOptions } from "./delete-options.ts";
import { target, type Operation } from "./operation.ts";
import { present, presentList } from "./present.ts";
import { select } from "./read.ts";
import { untilWritten } from "./storage.ts";

/** Objects of a collection are deleted this many at a time, so that they share commits. */
const BATCH = 64;

export interface Outcome {
  readonly object: KubeObject;
  readonly isGone: boolean;
}

export async function deleteOne(operation: Operation): Promise<ApiResponse> {
  const { kind, request } = operation;
  const options = await readDeleteOptions(request);
  const { object, isGone } = await admitAndDelete(operation, options, causeOf(request));
  if (!isGone || kind.deletion?.answersWithObject)
    return present(operation, object, !isGone && options.orphanDependents === false ? 202 : 200);
  const { name, uid } = object.metadata;
  const details = { name, group: kind.resource.group || undefined, kind: kind.resource.plural, uid };
  return json({ kind: "Status", apiVersion: "v1", metadata: {}, status: "Success", details });
}

export async function deleteCollection(operation: Operation): Promise<ApiResponse> {
  const options = await readDeleteOptions(operation.request);
  const cause = causeOfCollection(operation.request);
  const page = await select(operation);
  for (let done = 0; done < page.items.length; done += BATCH) {
    const batch = page.items.slice(done, done + BATCH);
    const results = await Promise.allSettled(
      batch.map(({ metadata: { name } }) => admitAndDelete({ ...operation, name }, options, cause)),
    );
    for (const result of results)
      if (result.status === "rejected" && !isStatus(result.reason, "NotFound")) throw result.reason;
  }
  return presentList(operation, page);
}

function admitAndDelete(asked: Operation, options: DeleteOptions, cause: DeletionCause): Promise<Outcome> {
  const operation = { ...asked, dryRun: asked.dryRun || options.dryRun !== undefined };
  return untilWritten(async () => {
    const old = await target(operation);
    return Admission.around(operation, { type: "DELETE", old, options }, async (admission) => {
      await admission.pass();
      return tryDelete(operation, old, options, cause);
    });
  });
}

/** Removes the object, or marks it if a finalizer or a grace period keeps it. Undefined if another writer got in first. */
export async function tryDelete(
  operation: Operation,
  old: KubeObject,
  options: DeleteOptions,
  cause: DeletionCause,
): Promise<Outcome | undefined> {
  const { kind, storage, context } = operation;
  checkPreconditions(kind, old, options);
  const marked = mark(kind, old, options, context.clock.nowMs());
  const isGone = isReleased(kind, marked);
  // What goes at once, and has no grace period, is never seen marked.
  const last = isGone && !kind.deletion?.gracePeriod ? old : marked;
  if (operation.dryRun || (!isGone && equal(marked, old))) return { object: last, isGone };
  const object = isGone
    ? await finishDeletion(operation, last, old, cause)
    : await storage.put(kind, marked, old, recordOf(operation, marked, cause, false));
  if (object && !isBeingDeleted(old) && !kind.deletion?.unrecorded) countDeletion(kind, operation, cause);
  return object && { object, isGone };
}

/** Whether the object is being deleted and nothing keeps it any longer. */
export function isReleased({ deletion }: Kind, object: KubeObject): boolean {
  const { finalizers, deletionGracePeriodSeconds } = object.metadata;
  return isBeingDeleted(object) && !deletionGracePeriodSeconds && !finalizers?.length && !deletion?.isHeld?.(object);
}

/** The store keeps the cause of the first request. This one stands only if that record has been pruned. */
const FINALIZED: DeletionCause = { reason: "Finalized", message: "Its last finalizer was removed." };

/** Takes a released object out of the store, with its record in the same transaction. */
export async function finishDeletion(
  operation: Operation,
  last: KubeObject,
  old: KubeObject,
  cause: DeletionCause = FINALIZED,
): Promise<KubeObject | undefined> {
  const record = recordOf(operation, last, cause, true);
  const removedFinalizers = last.metadata.finalizers ? undefined : old.metadata.finalizers;
  const revision = await operation.storage.remove(operation.kind, old, record && { ...record, removedFinalizers });
  return revision === undefined ? undefined : atRevision(last, revision);
}

function recordOf(
  { kind, request, context }: Operation,
  object: KubeObject,
  cause: DeletionCause,
  isGone: boolean,
): DeletionRecord | undefined {
  if (kind.deletion?.unrecorded) return undefined;
  const now = timestamp(context.clock.nowMs());
  const namespace = context.table(Namespace).get(object.metadata.namespace ?? "");
  return {
    object: { ...referenceTo(object), uid: object.metadata.uid },
    resource: qualifiedName(kind.resource),
    requestedBy: request.user.name,
    requestedAt: now,
    cause,
    endedBy: kind.deletion?.endedBy?.(object),
    namespaceUid: namespace?.metadata.uid,
    ...(namespace && isBeingDeleted(namespace) && { namespaceWasTerminating: true }),
    ...(isGone && { removedAt: now, removedBy: request.user.name }),
    lastState: lastStateOf(object),
  };
}

function checkPreconditions({ resource }: Kind, { metadata }: KubeObject, { preconditions = {} }: DeleteOptions): void {
  for (const [field, label] of [
    ["uid", "UID"],
    ["resourceVersion", "ResourceVersion"],
  ] as const) {
    const wanted = preconditions[field];
    if (wanted !== undefined && wanted !== metadata[field]) {
      throw conflict(
        resource,
        metadata.name,
        `Precondition failed: ${label} in precondition: ${wanted}, ${label} in object meta: ${metadata[field]}`,
      );
    }
  }
}

/** A copy of the object, marked as this request asks. A later request can shorten the grace period, but never lengthen it. */
function mark({ deletion }: Kind, old: KubeObject, options: DeleteOptions, nowMs: number): KubeObject {
  const object = clone(old);
  const { metadata } = object;
  const requested =
    options.gracePeriodSeconds !== undefined && options.gracePeriodSeconds < 0 ? 1 : options.gracePeriodSeconds;
  if (metadata.deletionTimestamp === undefined) {
    const seconds = deletion?.gracePeriod?.(old, requested) ?? 0;
    metadata.deletionTimestamp = timestamp(nowMs + seconds * 1000);
    if (!deletion?.setsOnlyTimestamp) {
      metadata.deletionGracePeriodSeconds = seconds;
      if (metadata.generation) metadata.generation++;
    }
    deletion?.begin?.(object);
  } else if (requested !== undefined && requested < (metadata.deletionGracePeriodSeconds ?? 0)) {
    const askedAtMs = Date.parse(metadata.deletionTimestamp) - (metadata.deletionGracePeriodSeconds ?? 0) * 1000;
    metadata.deletionGracePeriodSeconds = requested;
    metadata.deletionTimestamp = timestamp(askedAtMs + requested * 1000);
  }
  const finalizers = finalizersFor(
    metadata.finalizers ?? [],
    deletion?.ownsNothing ? { propagationPolicy: "Background" } : options,
    isBeingDeleted(old) ? undefined : deletion?.propagation,
  );
  metadata.finalizers = finalizers.length > 0 ? finalizers : undefined;
  return object;
}

const POLICY_FINALIZERS: Readonly<Record<string, string>> = { Orphan: "orphan", Foreground: "foregroundDeletion" };

/** The garbage collector learns the policy from a finalizer. The request's policy beats one that is there, which beats the kind's. */
function finalizersFor(
  finalizers: string[],
  { orphanDependents, propagationPolicy }: DeleteOptions,
  byDefault: string | undefined,
): string[] {
  const others = finalizers.filter((finalizer) => !Object.values(POLICY_FINALIZERS).includes(finalizer));
  const asked = orphanDependents === undefined ? propagationPolicy : orphanDependents ? "Orphan" : "Background";
  if (asked === undefined && others.length < finalizers.length) return finalizers;
  const wanted = POLICY_FINALIZERS[asked ?? byDefault ?? "Background"];
  if (wanted && finalizers.includes(wanted)) return finalizers;
  return wanted ? [...others, wanted] : others;
}
