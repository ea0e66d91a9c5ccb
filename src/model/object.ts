import type { ObjectMeta, OwnerReference } from "./generated/meta-v1.ts";

/** The metadata of an object that the API has stored. */
export interface Metadata extends ObjectMeta {
  name: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

/** An object that is yet to be created. */
export type Draft<T extends KubeObject> = Omit<T, keyof KubeObject> & { metadata: ObjectMeta };

/** Where the API serves one kind. Each generated kind exports one under its type's name: `client.get(Pod, key)`. */
export interface Resource<T extends KubeObject = KubeObject> {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set. It carries the object's type. */
  readonly type?: T;
}

/** Names one object of a kind. An object's metadata is its key. */
export interface ObjectKey {
  readonly namespace?: string;
  readonly name: string;
}

export interface List<T> {
  apiVersion: string;
  kind: string;
  metadata: { resourceVersion: string; continue?: string; remainingItemCount?: number };
  items: T[];
}

/** A bookmark's object has only a resource version, and annotations that mark the end of the initial events. */
export interface WatchEvent<T> {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: T;
}

/** `namespace/name`, or the name alone for an object outside any namespace. */
export function keyOf({ namespace, name }: ObjectKey): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function apiVersionOf({ group, version }: Pick<Resource, "group" | "version">): string {
  return group ? `${group}/${version}` : version;
}

export function parseApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf("/");
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

/** `pods` or `deployments.apps`: the same for every version of a resource. */
export function qualifiedName({ group, plural }: Pick<Resource, "group" | "plural">): string {
  return group ? `${plural}.${group}` : plural;
}

/** Whether an object belongs to a resource, in any version. */
export function isKind<T extends KubeObject>(object: KubeObject | undefined, resource: Resource<T>): object is T {
  return object?.kind === resource.kind && parseApiVersion(object.apiVersion).group === resource.group;
}

export function controllerOf(object: { metadata: ObjectMeta }): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((reference) => reference.controller);
}

/** The owner reference that a controller puts on what it creates for `owner`. */
export function controlledBy({ apiVersion, kind, metadata: { name, uid } }: KubeObject): OwnerReference {
  return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
}

export function isBeingDeleted(object: { metadata: ObjectMeta }): boolean {
  return object.metadata.deletionTimestamp !== undefined;
}

/** Points at an object of any kind, as events, waits and deletion records do. */
export interface Reference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  readonly uid?: string;
}

export function referenceTo({ apiVersion, kind, metadata: { namespace, name, uid } }: KubeObject): Reference {
  return { apiVersion, kind, namespace, name, uid };
}
