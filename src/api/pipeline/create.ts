import { randomUUID } from "node:crypto";
import { timestamp } from "../../model/clock.ts";
import type { ObjectMeta } from "../../model/generated/meta-v1.ts";
import { randomSuffix } from "../../model/names.ts";
import type { KubeObject } from "../../model/object.ts";
import { alreadyExists, internalError, StatusError } from "../../model/status.ts";
import { json, type ApiResponse } from "../exchange.ts";
import { Admission } from "./admit.ts";
import { decode, place, readBody, tidy } from "./body.ts";
import { writeOptions, type Operation } from "./operation.ts";
import { withOwnership } from "./ownership.ts";
import { present } from "./present.ts";
import { untilWritten } from "./storage.ts";
import { validate } from "./validate.ts";

/** A generated name fits a DNS label: up to 58 characters of its prefix, and 5 more. */
const LONGEST_PREFIX = 58;
const NAME_ATTEMPTS = 8;

export async function create(operation: Operation): Promise<ApiResponse> {
  const { kind, request } = operation;
  const options = writeOptions(request);
  const sent = decode(operation, kind, await readBody(request));
  place(sent, operation);
  clearServerFields(sent);
  const owned = withOwnership(operation, sent, undefined, options);
  if (kind.computed?.answer) return json(await answer(operation, owned), 201);
  for (let attempt = 1; ; attempt++) {
    const { name, created } = await untilWritten(() => insert(operation, tidy(kind, owned).value));
    if (created) return present(operation, created, 201);
    if (sent.metadata.name || attempt === NAME_ATTEMPTS) throw await nameTaken(operation, name);
  }
}

/** Admits, validates and stores a new object, which it may change. `created` is undefined if its name is taken. */
export async function insert(
  operation: Operation,
  sent: KubeObject,
): Promise<{ name: string; created: KubeObject | undefined }> {
  const { kind, storage, request } = operation;
  let name = "";
  const created = await Admission.around(operation, { type: "CREATE" }, async (admission) => {
    const draft = await admission.mutate(kind, sent);
    place(draft, operation);
    begin(draft, operation);
    name = draft.metadata.name;
    kind.prepare?.(draft, undefined, operation);
    admission.reserve(draft, undefined);

    const object = tidy(kind, draft).value;
    // A kind's rules may rely on a name. An empty one is refused with the rest of the metadata.
    object.metadata.name = name;
    await validate(operation, object, undefined, (at) => kind.validate?.(object, at, undefined, operation));
    for (const warning of kind.warnings?.(object, undefined) ?? []) request.warn(warning);
    await admission.validate(object);
    if (operation.dryRun) return (await storage.get(kind, object.metadata)) ? undefined : storage.preview(kind, object);
    if (object.metadata.resourceVersion)
      throw internalError("resourceVersion should not be set on objects to be created");
    return storage.put(kind, object, undefined, undefined, admission.guards);
  });
  return { name, created };
}

function clearServerFields({ metadata }: { metadata: ObjectMeta }): void {
  for (const name of [
    "uid",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
  ] as const)
    delete metadata[name];
}

/** Sets what only the server may say of a new object. */
function begin(object: KubeObject & { status?: unknown }, { kind, context }: Operation): void {
  const { metadata } = object;
  clearServerFields(object);
  metadata.name ||= metadata.generateName ? metadata.generateName.slice(0, LONGEST_PREFIX) + randomSuffix() : "";
  metadata.uid = randomUUID();
  metadata.creationTimestamp = timestamp(context.clock.nowMs());
  if (kind.generationOf) metadata.generation = 1;
  if (kind.subresources?.["status"] && !kind.createsWithStatus) delete object.status;
}

async function nameTaken({ kind, storage, namespace }: Operation, name: string): Promise<StatusError> {
  const { status } = alreadyExists(kind.resource, name);
  const holder = await storage.get(kind, { namespace, name });
  return new StatusError({
    ...status,
    message: `${holder?.metadata.deletionTimestamp ? "object is being deleted: " : ""}${status.message}`,
  });
}

/** A review, or any other kind that is asked and never stored. */
function answer(operation: Operation, sent: KubeObject): Promise<unknown> {
  const { kind } = operation;
  return Admission.around(operation, { type: "CREATE" }, async (admission) => {
    const object = await admission.mutate(kind, sent);
    await admission.validate(object);
    return kind.computed?.answer?.(object, operation);
  });
}
