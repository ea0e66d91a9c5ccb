import type { DeletionCause } from "../model/deletion.ts";
import type { Field } from "../model/field.ts";
import type { DeleteOptions, ObjectMeta } from "../model/generated/meta-v1.ts";
import type { NameRule } from "../model/names.ts";
import type { Draft, KubeObject, ObjectKey, Resource } from "../model/object.ts";
import type { Schema } from "../model/schema.ts";
import type { ApiContext } from "./context.ts";
import type { ApiRequest, ApiResponse } from "./exchange.ts";
import type { User } from "./user.ts";
import type { Operation } from "./pipeline/operation.ts";

export type Verb = "create" | "delete" | "deletecollection" | "get" | "list" | "patch" | "update" | "watch";
type Maybe<V> = V | Promise<V>;

/** One request, as a kind's hooks see it. */
export interface Call {
  readonly context: ApiContext;
  readonly request: ApiRequest;
  readonly namespace?: string;
  readonly name?: string;
  readonly dryRun: boolean;
}

/**
 * All that sets one kind apart. The pipeline does the rest, the same for built-in, OpenShift and custom kinds. A write goes:
 *
 *     schema -> defaults -> managed fields -> mutating admission -> prepare -> reserve -> validate -> validating admission -> store
 *
 * The hooks that take `object` may change it in place; `old` is frozen, and undefined on creation. By the time that any
 * hook runs, the schema has dropped unknown fields and nulls, checked JSON types and applied each field's `presence`. It
 * has not checked enums. The pipeline validates metadata.
 */
export interface Kind<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  /** The kind in lower case, unless given. */
  readonly singular?: string;
  readonly listKind?: string;
  readonly shortNames?: readonly string[];
  readonly categories?: readonly string[];
  /** All eight, unless given. */
  readonly verbs?: readonly Verb[];
  /** A warning that every request for this version gets. */
  readonly deprecation?: string;
  /** From the generated table, unless given. A kind that gives one takes no strategic merge patches. */
  readonly schema?: Schema;
  /** A custom kind's `openAPIV3Schema`, which `/openapi` publishes in place of `schema`. */
  readonly openApi?: Readonly<Record<string, unknown>>;
  /** Replaces the schema's pass over a body. Returns a fresh object and the paths of the fields that it dropped. */
  normalize?(value: unknown): { value: T; unknownFields: string[] };
  /** A DNS subdomain, unless given. */
  readonly nameRule?: NameRule;

  /** Its finalizers need no domain, as a custom kind's do not. */
  readonly takesBareFinalizers?: boolean;

  /** Idempotent: it runs again after admission has changed the object. */
  defaults?(object: T): void;
  /** Sets what the server decides. With a `status` subresource, status has already been cleared, or copied from `old`. */
  prepare?(object: T, old: T | undefined, call: Call): void;
  /** Allocates what must be unique, such as a Service's address. The function returned runs once the write has settled. */
  reserve?(object: T, old: T | undefined, call: Call): (() => void) | undefined;
  /** `at` is the object's root. It may also throw, for a refusal that is no 422. */
  validate?(object: T, at: Field, old: T | undefined, call: Call): Maybe<void>;
  /** Upstream's warnings, and one for each field that is set and has no effect here. */
  warnings?(object: T, old: T | undefined): readonly string[];
  /** The part of the object whose change raises `metadata.generation`. Without it, the kind has no generation. */
  generationOf?(object: T): unknown;
  /** The object as a write other than an apply counts as having sent it, where that decides who owns a field. */
  asWritten?(object: T): T;
  /** Top-level fields that have no owners, since no update can change them. */
  readonly unownedFields?: readonly string[];
  /** By `apiVersion`, the same object in each version that has other fields. Owners there are released and conflicted too. */
  readonly inOtherVersions?: Readonly<Record<string, { of(object: T): KubeObject }["of"]>>;
  /** A PUT creates the object if it is missing. */
  readonly createsOnUpdate?: boolean;
  /** A PUT without a resource version is refused. */
  readonly needsResourceVersion?: boolean;
  /** Status is taken as sent on creation, as a Node's is. */
  readonly createsWithStatus?: boolean;
  /** Status is taken as sent by an update of the whole object too, as a Build's is. */
  readonly updatesWithStatus?: boolean;

  readonly deletion?: Deletion<T>;
  /** Those after Name. Without any, the table has Name and Created At. */
  readonly columns?: readonly Column<T>[];
  /** Field selectors beyond `metadata.name` and `metadata.namespace`. */
  readonly fields?: Readonly<Record<string, { of(object: T): string | undefined }["of"]>>;
  /** One of the `fields`, of a kind that is stored as it is, by which very many clients each select a few objects. */
  readonly indexedField?: string;
  readonly subresources?: Readonly<Record<string, Subresource<T>>>;

  /** For a kind that is another view of what a different group or version stores. */
  readonly storedAs?: Conversion<T>;
  /** For a kind that is never stored. `answer` serves create, as reviews do, and `list` serves get and list. */
  readonly computed?: { answer?(object: T, call: Call): Maybe<unknown>; list?(call: Call): Maybe<readonly T[]> };
  /** For a kind whose objects are parts of other objects, as a tag is of its image stream. It cannot be watched. */
  readonly derived?: Derived<T>;
  /** Runs before a get or a list, to complete what is made only once somebody looks. */
  beforeRead?(call: Call): Maybe<void>;
  /** What a get answers for a name that stands for something else, as `~` does for the caller. */
  alias?(call: Call): T | undefined;
  /** A stored object for which this is false does not exist for that user, to get, list, watch or delete. */
  isShownTo?(object: T, user: User): boolean;
  /** The pipeline asks an authenticated user for no right: the kind does, once it has seen the body. */
  readonly authorizesItself?: boolean;
  /** Serve these verbs in place of the pipeline, once the request is authorized. */
  readonly handlers?: Readonly<Partial<Record<Verb, (operation: Operation) => Maybe<ApiResponse>>>>;
  /** Objects that the server creates at each start if they are missing. */
  seeds?(context: ApiContext): readonly Draft<T>[];
  /** Runs once before the server takes requests, after every kind's seeds are stored. */
  start?(context: ApiContext): Maybe<void>;
}

/** Stands in for the store, at the end of the usual pipeline. A write must honour `call.dryRun`. */
export interface Derived<T> {
  get(key: ObjectKey, call: Call): T | undefined;
  list?(call: Call): readonly T[];
  /** Resolves to the object as it now is, or to undefined if `old` is not what is there. */
  put?(object: T, old: T | undefined, call: Call): Promise<T | undefined>;
  /** Resolves to the revision of the removal. */
  remove?(old: T, call: Call): Promise<number>;
}

export interface Deletion<T> {
  /** The seconds that the object stays after it is deleted. Without this, none. */
  gracePeriod?(object: T, requestedSeconds: number | undefined): number;
  /** Changes the object in the write that sets its deletion timestamp, such as by adding a finalizer. */
  begin?(object: T): void;
  /** Marking it sets the timestamp, but no grace period and no new generation. */
  readonly setsOnlyTimestamp?: boolean;
  /** Whether something other than `metadata.finalizers` still keeps it. */
  isHeld?(object: T): boolean;
  /** `Background`, unless given. */
  readonly propagation?: DeleteOptions["propagationPolicy"];
  /** The garbage collector does not watch it, so it takes no finalizer for a propagation policy. */
  readonly ownsNothing?: boolean;
  /** A DELETE answers with the object even when it is gone, not with a Status. */
  readonly answersWithObject?: boolean;
  /** For its record: what had already ended it, which whoever clears it away later may not say. */
  endedBy?(object: T): DeletionCause | undefined;
  /** It leaves no deletion record. */
  readonly unrecorded?: boolean;
  /** The server deletes it this long after its last write. */
  readonly expiresAfterMs?: number;
}

export interface Column<T> {
  /** In upstream's spelling, such as `Nominated Node`. */
  readonly name: string;
  /** `string`, unless given. */
  readonly type?: "string" | "integer" | "number" | "boolean" | "date";
  readonly format?: string;
  readonly description?: string;
  /** Above 0, it is shown only with `-o wide`. */
  readonly priority?: number;
  cell(object: T, nowMs: number): unknown;
}

export interface Conversion<T> {
  readonly resource: Resource;
  toStored(object: T, context: ApiContext): Maybe<KubeObject>;
  /** Keeps the order. Neither function may change its argument. */
  fromStored(objects: readonly KubeObject[], context: ApiContext): Maybe<readonly T[]>;
  /** Whether an update that changes nothing should still be written, to bring the stored form up to date. */
  isOutdated?(stored: KubeObject): boolean;
}

export type Subresource<T extends KubeObject> =
  | PartSubresource<T>
  | ScaleSubresource<T>
  | ActionSubresource<T>
  | ConnectSubresource<T>;

/** Gets, updates and patches the object itself, but lets only a part of it change: `status`, `resize`, `finalize`. */
export interface PartSubresource<T> {
  readonly type: "part";
  /** Get, patch and update, unless given. */
  readonly verbs?: readonly Verb[];
  /** The metadata that is put back as it was, before the write comes to own any of it. */
  readonly fixedMetadata?: readonly (keyof ObjectMeta)[];
  /** Returns the object to store: `old`, with the part taken from `sent`. */
  merge(sent: T, old: T, call: Call): T;
  /** Stands in for the kind's own `validate`. */
  validate?(object: T, at: Field, old: T, call: Call): Maybe<void>;
}

export interface ScaleSubresource<T> {
  readonly type: "scale";
  /** The path of the wanted number of replicas, such as `["spec", "replicas"]`. */
  readonly replicasPath: readonly string[];
  observe(object: T): { replicas: number; selector?: string };
}

/** Takes a POST of another kind: `binding`, `eviction`, `token`. The body has passed its schema and admission. */
export interface ActionSubresource<T> {
  readonly type: "action";
  readonly body: Pick<Resource, "group" | "version" | "kind">;
  /** What it returns is the answer, with code 201. */
  run(body: KubeObject, target: T, call: Call): Maybe<unknown>;
}

/** Hands the request over: `log`, `exec`, `proxy`. */
export interface ConnectSubresource<T> {
  readonly type: "connect";
  /** The kind that discovery names for it, such as `PodExecOptions`. */
  readonly kind: string;
  readonly verbs: readonly Verb[];
  /** The options that admission is shown. Without this, the request is a plain read and is not admitted. */
  options?(request: ApiRequest, rest: string): Readonly<Record<string, unknown>>;
  /** The object that the name in the path stands for, where it can hold more, as `https:web:8443` does. */
  objectName?(segment: string): string;
  /** `rest` is what follows the subresource in the path, still escaped: empty, or starting with a slash. */
  connect(target: T, rest: string, call: Call): Maybe<ApiResponse>;
}

export function kindKey({ group, version, plural }: Pick<Resource, "group" | "version" | "plural">): string {
  return `${group}/${version}/${plural}`;
}

/** All that a client can otherwise change. */
export const ALL_METADATA = [
  "labels",
  "annotations",
  "finalizers",
  "ownerReferences",
  "generateName",
  "deletionTimestamp",
  "deletionGracePeriodSeconds",
] as const;

/** The usual merge of a write to `status`: the status and the metadata may change, and nothing else. */
export function withStatusOf<T extends KubeObject & { status?: unknown }>({ metadata, status }: T, old: T): T {
  return { ...old, metadata, status };
}

export function statusSubresource<T extends KubeObject & { status?: unknown }>(
  validate?: PartSubresource<T>["validate"],
  fixedMetadata?: PartSubresource<T>["fixedMetadata"],
): PartSubresource<T> {
  return { type: "part", fixedMetadata, merge: withStatusOf, validate };
}

const ALL_VERBS: readonly Verb[] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

export function verbsOf({ verbs, computed }: Kind): readonly Verb[] {
  return verbs ?? (computed ? (computed.list ? ["get", "list"] : ["create"]) : ALL_VERBS);
}

export function verbsOfSubresource(subresource: Subresource<KubeObject>): readonly Verb[] {
  if (subresource.type === "action") return ["create"];
  return (subresource.type !== "scale" && subresource.verbs) || ["get", "patch", "update"];
}
