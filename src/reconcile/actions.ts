// The vocabulary of decisions. Each function only describes an action; the loop carries it out.
import type { PatchOptions } from "../client/client.ts";
import type { DeletionCause } from "../model/deletion.ts";
import type { DeleteOptions } from "../model/generated/meta-v1.ts";
import type { Draft, KubeObject, Resource } from "../model/object.ts";
import type { Action, Notice } from "./controller.ts";

/** `event` words an Event about the new object, whose generated name is known only afterwards. */
export function create<T extends KubeObject>(
  resource: Resource<T>,
  draft: NoInfer<Draft<T>>,
  event?: (created: KubeObject) => Notice,
): Action {
  return { type: "create", resource, draft, event };
}

/** Replaces the object, unless it has changed since it was read. Then the loop decides again. */
export function update<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>, subresource?: string): Action {
  return { type: "update", resource, object, subresource };
}

export function patch<T extends KubeObject>(
  resource: Resource<T>,
  object: T,
  change: unknown,
  options?: PatchOptions,
): Action {
  return { type: "patch", resource, object, patch: change, options };
}

/** Deletes this very object, never a later one of the same name. There is no deletion without a cause. */
export function remove<T extends KubeObject>(
  resource: Resource<T>,
  object: T,
  cause: DeletionCause,
  options: DeleteOptions = {},
): Action {
  const preconditions = { uid: object.metadata.uid, ...options.preconditions };
  return { type: "delete", resource, object, options: { ...options, preconditions, cause } };
}

/** Posts to a subresource that changes the object, such as a pod's `binding` or `eviction`. */
export function post<T extends KubeObject>(
  resource: Resource<T>,
  object: T,
  subresource: string,
  body: unknown,
  cause?: DeletionCause,
): Action {
  return { type: "post", resource, object, subresource, body, cause };
}

export function event(notice: Notice): Action {
  return { type: "event", notice };
}

/** Runs actions side by side, in batches that start at one and double, so that a refusal is met once and not n times. */
export function together<Step = never>(actions: readonly Action<Step>[]): Action<Step> {
  return { type: "together", actions };
}

/** Something for the controller's own `perform`. */
export function step<Step>(description: Step): Action<Step> {
  return { type: "step", step: description };
}
