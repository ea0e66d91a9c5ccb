import type { Client } from "../client/client.ts";
import type { Informers } from "../client/informers.ts";
import { isBeingDeleted, keyOf, type KubeObject, type Resource } from "../model/object.ts";
import { isStatus } from "../model/status.ts";
import type { Action, Controller } from "./controller.ts";
import type { EventRecorder } from "./events.ts";

/** How long a write may take to come back through its informer before the loop goes on without it. */
const SETTLE_TIMEOUT_MS = 10_000;
const LARGEST_BATCH = 64;

export class ActionFailed<Step> extends Error {
  readonly action: Action<Step>;

  constructor(action: Action<Step>, cause: unknown) {
    super(`a ${action.type} action failed`, { cause });
    this.action = action;
  }

  /** Whether it failed only because the decision was made on objects that had already changed. */
  get isStale(): boolean {
    return this.action.type === "create"
      ? isStatus(this.cause, "AlreadyExists")
      : isStatus(this.cause, "Conflict", "NotFound");
  }
}

/**
 * Carries out actions. Each write is awaited until it has come back through the shared informer, so that the next
 * decision sees it. That is why no controller counts the creations and deletions that it expects.
 */
export class Executor<T extends KubeObject, Step> {
  readonly #controller: Pick<Controller<T, Step>, "name" | "perform">;
  readonly #client: Client;
  readonly #informers: Informers;
  readonly #events: EventRecorder;
  readonly #signal: AbortSignal;

  constructor(
    controller: Pick<Controller<T, Step>, "name" | "perform">,
    parts: { client: Client; informers: Informers; events: EventRecorder; signal: AbortSignal },
  ) {
    this.#controller = controller;
    this.#client = parts.client;
    this.#informers = parts.informers;
    this.#events = parts.events;
    this.#signal = parts.signal;
  }

  /** Throws an ActionFailed. */
  async carryOut(action: Action<Step>, subject: T): Promise<void> {
    try {
      await this.#dispatch(action, subject);
    } catch (error) {
      throw error instanceof ActionFailed ? error : new ActionFailed(action, error);
    }
  }

  /** Resolves once the informer of the kind, if there is one, shows this version of the object or a later one. */
  async settle(resource: Resource, written: KubeObject): Promise<void> {
    const informer = this.#informers.started(resource);
    // An update that takes away the last finalizer deletes the object.
    const isGone = (): boolean => isBeingDeleted(written) && !informer?.table.get(keyOf(written.metadata));
    await informer?.until(() => informer.hasSeen(written.metadata.resourceVersion) || isGone(), SETTLE_TIMEOUT_MS);
  }

  async #dispatch(action: Action<Step>, subject: T): Promise<void> {
    const client = this.#client;
    switch (action.type) {
      case "create": {
        const created = await client.create(action.resource, action.draft);
        if (action.event) this.#events.record(subject, action.event(created));
        return this.settle(action.resource, created);
      }
      case "update":
        return this.settle(
          action.resource,
          await client.update(action.resource, action.object, { subresource: action.subresource }),
        );
      case "patch":
        return this.settle(
          action.resource,
          await client.patch(action.resource, action.object.metadata, action.patch, action.options),
        );
      case "delete":
        await client.delete(action.resource, action.object.metadata, action.options).catch((error: unknown) => {
          if (!isStatus(error, "NotFound")) throw error;
        });
        return this.#changeOf(action.resource, action.object, isBeingDeleted);
      case "post":
        await client.post(action.resource, action.object.metadata, action.subresource, action.body, action.cause);
        return this.#changeOf(
          action.resource,
          action.object,
          (current) => current !== action.object || isBeingDeleted(current),
        );
      case "event":
        return this.#events.record(subject, action.notice);
      case "together":
        return this.#together(action.actions, subject);
      case "step":
        if (!this.#controller.perform) throw new Error(`${this.#controller.name} has no way to perform a step`);
        return this.#controller.perform(action.step, { subject, client, signal: this.#signal });
    }
  }

  /** For writes whose answer has no resource version: waits until the object is gone, replaced, or shows the change. */
  async #changeOf(resource: Resource, object: KubeObject, shows: (current: KubeObject) => boolean): Promise<void> {
    const informer = this.#informers.started(resource);
    await informer?.until(() => {
      const current = informer.table.get(keyOf(object.metadata));
      return current?.metadata.uid !== object.metadata.uid || shows(current);
    }, SETTLE_TIMEOUT_MS);
  }

  async #together(actions: readonly Action<Step>[], subject: T): Promise<void> {
    for (let done = 0, size = 1; done < actions.length; done += size, size = Math.min(size * 2, LARGEST_BATCH)) {
      const results = await Promise.allSettled(
        actions.slice(done, done + size).map((action) => this.carryOut(action, subject)),
      );
      const failed = results.find((result) => result.status === "rejected");
      if (failed) throw failed.reason;
    }
  }
}
