// Objects of whatever kind: which kinds can be collected and watched, and what a message calls an object.
import type { ServedResource } from "../client/discovery.ts";
import { keyOf, type KubeObject, type Resource } from "../model/object.ts";

/** An object, and where the API serves it. */
export interface Served {
  readonly resource: Resource;
  readonly object: KubeObject;
}

function isEventKind({ group, plural }: Resource): boolean {
  return plural === "events" && (group === "" || group === "events.k8s.io");
}

export function isDeletable({ verbs }: ServedResource): boolean {
  return verbs.includes("list") && verbs.includes("delete");
}

/** Events are many, own nothing and expire by themselves, so they are not worth a watch. */
export function isWatched(resource: ServedResource): boolean {
  return isDeletable(resource) && resource.verbs.includes("watch") && !isEventKind(resource);
}

/** `Pod web-1`, or for a custom kind `Certificate.cert-manager.io web`. */
export function nameOf({ resource: { group, kind }, object }: Served): string {
  return `${kind}${group.includes(".") ? `.${group}` : ""} ${object.metadata.name}`;
}

const MOST_NAMED = 5;

/** The first few names. Each new wording costs a write, so the rest are not counted. */
export function someNames(objects: readonly KubeObject[]): string {
  const names = objects.slice(0, MOST_NAMED).map(({ metadata }) => keyOf(metadata));
  return `${names.join(", ")}${objects.length > MOST_NAMED ? " and more" : ""}`;
}
