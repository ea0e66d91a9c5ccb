import { Field, invalid } from "../../model/field.ts";
import { equal } from "../../model/json.ts";
import { changesOnlyTimes } from "../../model/managed/index.ts";
import type { KubeObject } from "../../model/object.ts";
import { conflict, notFound } from "../../model/status.ts";
import type { Guards } from "../../store/store.ts";
import type { ApiResponse } from "../exchange.ts";
import type { PartSubresource } from "../kind.ts";
import { Admission } from "./admit.ts";
import { decode, dropRepeatedOwners, place, readBody, tidy } from "./body.ts";
import { insert } from "./create.ts";
import { finishDeletion, isReleased } from "./delete.ts";
import { keyOfTarget, writeOptions, type Operation } from "./operation.ts";
import { applied, withOwnership } from "./ownership.ts";
import { readPatch } from "./patch.ts";
import { present } from "./present.ts";
import { untilWritten } from "./storage.ts";
import { validate } from "./validate.ts";

type Part = PartSubresource<KubeObject> | undefined;

/** PUT, of an object or of a part of it such as its status. */
export async function update(operation: Operation, part?: Part): Promise<ApiResponse> {
  const { kind, request } = operation;
  const options = writeOptions(request);
  const sent = decode(operation, kind, await readBody(request));
  place(sent, operation);
  return modify(operation, part, kind.createsOnUpdate === true, (old) => {
    if (old && kind.needsResourceVersion && !sent.metadata.resourceVersion) {
      const at = new Field("metadata.resourceVersion");
      at.invalid(0, "must be specified for an update");
      throw invalid({ group: kind.resource.group, kind: kind.resource.plural }, old.metadata.name, at.errors);
    }
    return withOwnership(operation, withFixedMetadata(sent, old, part), old, options);
  });
}

/** PATCH of any type. It is applied to the latest version, and again if another writer gets in first. */
export async function patch(operation: Operation, part?: Part): Promise<ApiResponse> {
  const { kind } = operation;
  const { body, options, applyTo } = await readPatch(operation, kind);
  return modify(operation, part, !applyTo, (old) => {
    const value = applyTo && old ? applyTo(old) : applied(operation, body.value, old, options);
    const object = withFixedMetadata(decode(operation, kind, { ...body, value }), old, part);
    place(object, operation);
    const owned = applyTo ? withOwnership(operation, object, old, options) : object;
    dropRepeatedOwners(owned, operation.request);
    return owned;
  });
}

function withFixedMetadata(sent: KubeObject, old: KubeObject | undefined, part: Part): KubeObject {
  if (!old || !part?.fixedMetadata) return sent;
  const fixed = Object.fromEntries(part.fixedMetadata.map((name) => [name, old.metadata[name]]));
  return { ...sent, metadata: { ...sent.metadata, ...fixed } };
}

function modify(
  operation: Operation,
  part: Part,
  creates: boolean,
  propose: (old: KubeObject | undefined) => KubeObject,
): Promise<ApiResponse> {
  const { kind, storage } = operation;
  return untilWritten(async () => {
    const old = await storage.get(kind, keyOfTarget(operation));
    if (!old && (part || !creates)) throw notFound(kind.resource, operation.name ?? "");
    const sent = tidy(kind, propose(old)).value;
    const result = old ? await replace(operation, part, sent, old) : await createInstead(operation, sent);
    return result && present(operation, result, old ? 200 : 201);
  });
}

async function createInstead(operation: Operation, sent: KubeObject): Promise<KubeObject | undefined> {
  const { kind, context, request, namespace, name = "" } = operation;
  const { group, version, plural } = kind.resource;
  context.auth.require(request.user, { verb: "create", group, version, resource: plural, namespace, name });
  if (sent.metadata.uid)
    throw conflict(
      kind.resource,
      name,
      `uid mismatch: the provided object specified UID ${sent.metadata.uid}, and no existing object was found`,
    );
  sent.metadata.resourceVersion = "";
  return (await insert(operation, sent)).created;
}

function replace(operation: Operation, part: Part, sent: KubeObject, old: KubeObject): Promise<KubeObject | undefined> {
  checkVersion(operation, sent, old);
  return Admission.around(operation, { type: "UPDATE", old }, async (admission) => {
    const object = await revise(operation, part, await admission.mutate(operation.kind, sent), old, admission);
    await admission.validate(object);
    return commit(operation, object, old, admission.guards);
  });
}

/** A writer that names a version or a uid means that one, and no other. */
export function checkVersion({ kind, request }: Operation, { metadata }: KubeObject, old: KubeObject): void {
  const { name, uid, resourceVersion } = old.metadata;
  if (metadata.uid && metadata.uid !== uid && request.method === "PUT") {
    throw conflict(
      kind.resource,
      name,
      `Precondition failed: UID in precondition: ${metadata.uid}, UID in object meta: ${uid}`,
    );
  }
  if (metadata.resourceVersion && metadata.resourceVersion !== resourceVersion) {
    throw conflict(
      kind.resource,
      name,
      "the object has been modified; please apply your changes to the latest version and try again",
    );
  }
}

/** Returns the valid object that is to replace `old`. It may change `sent`. */
export async function revise(
  operation: Operation,
  part: Part,
  sent: KubeObject,
  old: KubeObject,
  admission: Admission,
): Promise<KubeObject> {
  const { kind, request } = operation;
  keepServerFields(sent, old);
  let draft: KubeObject & { status?: unknown } = sent;
  if (part) {
    const merged = part.merge(sent, old, operation);
    draft = {
      ...merged,
      metadata: { ...merged.metadata, uid: sent.metadata.uid, managedFields: sent.metadata.managedFields },
    };
  } else {
    if (kind.subresources?.["status"] && !kind.updatesWithStatus)
      draft = tidy(kind, { ...sent, status: (old as typeof draft).status }).value;
    kind.prepare?.(draft, old, operation);
    admission.reserve(draft, old);
  }

  const object = tidy(kind, draft).value;
  // A controller may annotate an object through its status, and that is no new generation for it to observe.
  const isStatusWrite = part !== undefined && part === kind.subresources?.["status"];
  if (!isStatusWrite && kind.generationOf && !equal(kind.generationOf(object), kind.generationOf(old)))
    object.metadata.generation = (old.metadata.generation ?? 0) + 1;
  await validate(operation, object, old, (at) =>
    part ? part.validate?.(object, at, old, operation) : kind.validate?.(object, at, old, operation),
  );
  if (!part) for (const warning of kind.warnings?.(object, old) ?? []) request.warn(warning);
  return object;
}

function keepServerFields({ metadata }: KubeObject, { metadata: old }: KubeObject): void {
  metadata.uid ||= old.uid;
  metadata.resourceVersion = old.resourceVersion;
  metadata.creationTimestamp = old.creationTimestamp;
  metadata.generation = old.generation;
  metadata.deletionTimestamp = old.deletionTimestamp ?? metadata.deletionTimestamp;
  metadata.deletionGracePeriodSeconds ??= old.deletionGracePeriodSeconds;
  delete metadata.selfLink;
}

/** Stores a revised object, unless nothing changed. Resolves to undefined if another writer got in first. */
export async function commit(
  operation: Operation,
  object: KubeObject,
  old: KubeObject,
  guards?: Guards,
): Promise<KubeObject | undefined> {
  if (changesOnlyTimes(old, object) && !operation.storage.isOutdated(operation.kind, old.metadata)) return old;
  if (operation.dryRun) return operation.storage.preview(operation.kind, object);
  if (isReleased(operation.kind, object)) return finishDeletion(operation, object, old);
  return operation.storage.put(operation.kind, object, old, undefined, guards);
}
