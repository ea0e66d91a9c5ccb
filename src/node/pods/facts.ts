// What a node knows about its pods beyond their objects, and the steps that it can take. Decisions read the first and
// return the second.
import type { Informer, InformerState } from "../../client/informer.ts";
import type { Container, Node, Pod, ResourceRequirements, Secret } from "../../model/generated/core-v1.ts";
import type { ResourceList } from "../../model/pod.ts";
import type { Index, ReadonlyTable } from "../../model/table.ts";
import type { Notice } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import type { Staged } from "../claims/claims.ts";
import type { NodeNames } from "../environment/names.ts";
import type { Image } from "../images/images.ts";
import type { Resize, Run, RunSpec, Sandbox } from "../runtime/runtime.ts";
import type { MountRequest, VolumeInputs, VolumePlan } from "../volumes/volumes.ts";

export interface Verdict {
  readonly reason: string;
  readonly message: string;
}

/** A pod that the node has accepted or rejected. It is on disk from then until nothing else is left of the pod. */
export interface PodRecord {
  /** With its latest spec, so that the node can keep it running without the API. */
  readonly pod: Pod;
  readonly admittedAtMs: number;
  /** By container, what the node has set aside. It trails the spec while a resize does not fit. */
  readonly allocated: Readonly<Record<string, ResourceRequirements | undefined>>;
  /** Its latest address, which a finished pod goes on showing. */
  readonly address?: string;
  /** Once set, no container starts again. With a verdict the pod fails, however its containers exit. */
  readonly ending?: {
    readonly sinceMs: number;
    readonly verdict?: Verdict;
    /** Its containers are left alone until then, and its grace period begins then. */
    readonly drainsUntilMs?: number;
    /** Set by an eviction, which cuts the grace period short. */
    readonly killAtMs?: number;
    /** The verdict is the node's fault, not the pod's. */
    readonly isDisruption?: boolean;
  };
  readonly isRejected?: boolean;
  /** Set when all that is left of it is the unmounting of its persistent volumes: the time at which it stops waiting. */
  readonly unmountByMs?: number;
  /** Says which unmount was forced, or was not waited for. */
  readonly forcedUnmount?: string;
  /** Its sandbox, address and volumes are gone. Its logs stay for as long as its object. */
  readonly isTornDown?: boolean;
  /** The API no longer has it. */
  readonly hasVanished?: boolean;
  /** It vanished while the node was out of touch. */
  readonly isStray?: boolean;
}

export const everyRecord: Index<PodRecord> = () => [""];

/** A step that is going on in the background, or whose latest try has failed. One that has succeeded leaves no trace. */
export interface Task {
  readonly podUid: string;
  readonly name: string;
  /** Sums up what it was given. Once that differs, a failed task is tried again at once. */
  readonly input?: string;
  /** Set while it runs. */
  readonly deadlineMs?: number;
  /** It stays during the next try. */
  readonly failure?: Verdict & { readonly atMs: number; readonly count: number; readonly retryAtMs: number };
}

export const tasksByPod: Index<Task> = (task) => [task.podUid];

/** The image that the next run of a container is to use. */
export interface ChosenImage {
  readonly name: string;
  readonly restartCount: number;
  readonly image: Image;
}

/** `changed`: its spec has. `unhealthy`: a probe or hook has failed. `ending`: the whole pod is. */
export type StopCause = "changed" | "unhealthy" | "ending";

/** What the node has found out about a run, and is doing to it. It is lost with the agent. */
export interface Health {
  readonly isProbed?: boolean;
  /** Each is absent until its probe has given a verdict. */
  readonly started?: boolean;
  readonly ready?: boolean;
  /** What the probe that holds it back has said. */
  readonly complaint?: string;
  /** Why it has to be stopped. */
  readonly failure?: { readonly message: string; readonly graceSeconds?: number };
  readonly stopping?: { readonly cause: StopCause; readonly killAtMs: number; readonly isInHook: boolean };
}

export interface NodeFacts extends NodeNames {
  readonly address: string;
  readonly allocatable: ResourceList;
}

export interface Facts {
  readonly node: NodeFacts;
  /** What the API says is bound to this node, and the node's records. Both by `keyOf`. */
  readonly assigned: ReadonlyTable<Pod>;
  readonly records: ReadonlyTable<PodRecord>;
  /** How far the first is to be trusted, and the node's own object. */
  readonly assignedStates: ReadonlyTable<InformerState>;
  readonly ownNode: Pick<Informer<Node>, "table" | "states">;
  readonly tasks: ReadonlyTable<Task>;
  /** By `<pod UID>/<container>`. */
  readonly images: ReadonlyTable<ChosenImage>;
  /** By run id. */
  readonly runs: ReadonlyTable<Run>;
  readonly health: ReadonlyTable<Health>;
  /** By pod UID. */
  readonly sandboxes: ReadonlyTable<Sandbox>;
  readonly appliedVolumes: ReadonlyTable<string>;
  readonly staged: ReadonlyTable<Staged>;
  /** Whether an idled Service selects it. */
  isIdled?(pod: Pod): boolean;
  inputs(pod: Pod, world: World, podIPs: readonly string[]): VolumeInputs;
}

/** Steps that take time run as the Task that `taskName` names. */
export type Step = { readonly pod: Pod } & (
  | { readonly type: "admit" }
  | { readonly type: "record"; readonly change: Partial<PodRecord> }
  | { readonly type: "volumes"; readonly plan: VolumePlan; readonly notices: readonly Notice[] }
  | { readonly type: "sandbox"; readonly hostname: string }
  | {
      readonly type: "image";
      readonly container: Container;
      readonly restartCount: number;
      readonly pullSecrets: readonly Secret[];
    }
  | {
      readonly type: "start";
      readonly container: Container;
      readonly spec: Omit<RunSpec, "mounts">;
      readonly mounts: readonly MountRequest[];
    }
  | { readonly type: "probe"; readonly container: Container; readonly run: Run; readonly hasStarted: boolean }
  | { readonly type: "resize"; readonly runs: readonly Resize[] }
  | {
      readonly type: "stop";
      readonly container: Container;
      readonly run: Run;
      readonly cause: StopCause;
      readonly message: string;
      readonly killAtMs: number;
      /** The runs that are to end before this one is signalled. */
      readonly after: readonly string[];
    }
  | { readonly type: "cancel"; readonly task: string }
  | { readonly type: "cutOff" }
  | { readonly type: "tearDown" }
  | { readonly type: "forget" }
);

export type StepOf<Type extends Step["type"]> = Extract<Step, { type: Type }>;

/** Records an Event about one of a pod's containers. */
export type Tell = (pod: Pod, container: Container, type: Notice["type"], reason: string, message: string) => void;

export function taskName(type: Step["type"], container?: Container): string {
  return container ? `${type}:${container.name}` : type;
}

/** The Task's `input` for a step. */
export function inputOf(step: Step): string | undefined {
  if (step.type === "volumes") return step.plan.digest;
  if (step.type === "resize") return JSON.stringify(step.pod.metadata.generation);
  if (step.type === "start") return step.spec.image.id;
  if (step.type !== "image") return undefined;
  return JSON.stringify([step.container.image, ...step.pullSecrets.map(({ metadata }) => metadata.resourceVersion)]);
}
