import type { Client, PatchOptions, RemoveOptions } from "../client/client.ts";
import type { DeletionCause } from "../model/deletion.ts";
import type { Draft, KubeObject, Resource } from "../model/object.ts";
import type { ReadonlyTable } from "../model/table.ts";
import type { Wait } from "./wait.ts";
import type { World } from "./world.ts";

/**
 * A controller is a pure function from one object, and the world around it, to a decision. It is never told what
 * happened and has no event handlers: the loop notes what each decision read, and decides again when any of that changes.
 */
export interface Controller<T extends KubeObject, Step = never> {
  /** Shown as the source of its events. */
  readonly name: string;
  readonly resource: Resource<T>;
  /** The objects that it decides about, if not all of them. */
  selects?(subject: T): boolean;
  /** `foreseen` has the `outcome` of each earlier decision whose actions are in flight. The world may show some already. */
  decide(subject: T, world: World, foreseen?: readonly T[]): Decision<T, Step>;

  /** Carries out a step that is no plain API write. The next decision about this subject waits for it. */
  perform?(step: Step, context: StepContext<T>): Promise<void>;
  /** The condition under which its waits are published: `Waiting`, unless another controller has that for this kind. */
  readonly waitCondition?: string;
  /** The status is another party's for now, so its waits are published as if the kind had no conditions. */
  readonly leavesStatusAlone?: boolean;
  /** How many subjects may have actions in flight. With 1, each decision sees the writes of all before it. */
  readonly concurrency?: number;
  /** Subjects with a higher number are taken from the queue first. */
  priority?(subject: T): number;
  /** Where its subjects come from, by `keyOf`, if not from the shared informer of `resource`. */
  readonly subjects?: ReadonlyTable<T>;
  /** Lets decisions go on while a status write is in flight, so that an unreachable API holds up no local work. */
  readonly publishesInBackground?: boolean;
}

export interface StepContext<T> {
  readonly subject: T;
  readonly client: Client;
  /** Aborts when the loop stops. */
  readonly signal: AbortSignal;
}

export interface Decision<T extends KubeObject, Step = never> {
  /** Carried out in order, stopping at the first that fails. The next decision about the subject sees their results. */
  readonly actions?: readonly Action<Step>[];
  /**
   * The subject as the actions will leave it, if that is all that later decisions need to know. Those then do not wait for
   * the actions, whatever the concurrency. A decision without an outcome only counts if nothing was foreseen.
   */
  readonly outcome?: KubeObject;
  /** The subject's whole status, written after the actions if it differs. Absent: it is left as it is. */
  readonly status?: T extends { status?: infer Status } ? Status : never;
  /** What keeps the subject from its spec. The loop publishes it, withdraws it, and wakes on what it names. */
  readonly wait?: Wait;
  /** When to decide again although nothing has changed, if the subject is not waiting: a schedule, an expiry. */
  readonly revisitAtMs?: number;
}

export type Action<Step = never> =
  | {
      readonly type: "create";
      readonly resource: Resource;
      readonly draft: Draft<KubeObject>;
      readonly event?: (created: KubeObject) => Notice;
    }
  | { readonly type: "update"; readonly resource: Resource; readonly object: KubeObject; readonly subresource?: string }
  | {
      readonly type: "patch";
      readonly resource: Resource;
      readonly object: KubeObject;
      readonly patch: unknown;
      readonly options?: PatchOptions;
    }
  | {
      readonly type: "delete";
      readonly resource: Resource;
      readonly object: KubeObject;
      readonly options: RemoveOptions;
    }
  | {
      readonly type: "post";
      readonly resource: Resource;
      readonly object: KubeObject;
      readonly subresource: string;
      readonly body: unknown;
      readonly cause?: DeletionCause;
    }
  | { readonly type: "event"; readonly notice: Notice }
  | { readonly type: "together"; readonly actions: readonly Action<Step>[] }
  | { readonly type: "step"; readonly step: Step };

/** An Event to record. */
export interface Notice {
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
  /** The subject, unless given. */
  readonly about?: KubeObject;
  /** The part of the object, such as `spec.containers{web}`. */
  readonly fieldPath?: string;
}
