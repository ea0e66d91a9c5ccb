// What the controller writes on a Service.
import { Service } from "../../model/generated/core-v1.ts";
import { idledAt, type IdledTarget, isTarget } from "../../model/idling.ts";
import { isJsonObject } from "../../model/json.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";

export const PROGRESS = "idling.underway.dev/progress";

/** The controller's memory of one idling. */
export interface Progress {
  /** The value of the mark that this is about. */
  readonly mark: string;
  /** By the server's clock. The mark is by the client's. */
  readonly noticedAtMs: number;
  /** By uid, the generations of the targets that had not been scaled down then. */
  readonly pending: Readonly<Record<string, unknown>>;
  /** Set once the targets have been scaled up. */
  readonly woken?: readonly IdledTarget[];
}

export function progressOf(service: Service): Progress | undefined {
  try {
    const { mark, noticedAtMs, pending, woken } = JSON.parse(service.metadata.annotations?.[PROGRESS] ?? "{}");
    const isSound = typeof noticedAtMs === "number" && isJsonObject(pending) && (woken ?? []).every(isTarget);
    return isSound && mark === idledAt(service) ? { mark, noticedAtMs, pending, woken } : undefined;
  } catch {
    return undefined;
  }
}

/** Sets annotations, or with null removes them. It never undoes a mark that came after the Service was read. */
export function annotate(service: Service, annotations: Readonly<Record<string, string | null>>): Action {
  return patch(Service, service, { metadata: { resourceVersion: service.metadata.resourceVersion, annotations } });
}
