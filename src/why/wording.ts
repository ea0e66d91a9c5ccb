// Phrases and commands that many explainers need.
import { controllerOf, type KubeObject, type ObjectKey, type Reference, referenceTo } from "../model/object.ts";
import { shell } from "../model/shell.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Cause, Unknown, Waiting } from "./trouble.ts";

export const WILL_NOT_HELP: Waiting = { helps: "no" };

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

/** `a, b, c and 4 more`. */
export function someOf(names: readonly string[], most: number = 3): string {
  const shown = names.length > most + 1 ? [...names.slice(0, most), `${names.length - most} more`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : (shown[0] ?? "");
}

export function msOf(time: string | undefined): number | undefined {
  return Date.parse(time ?? "") || undefined;
}

/** How long before the capture something happened. What has no time is taken to be old. */
export function ageMs(time: string | undefined, { nowMs }: Snapshot): number {
  return Math.max(0, nowMs - (msOf(time) ?? -Infinity));
}

export function inNamespace({ namespace }: Pick<ObjectKey, "namespace">): string[] {
  return namespace ? ["-n", namespace] : [];
}

/** The words that name an object to kubectl. */
export function target(reference: Reference): string[] {
  return [...inNamespace(reference), `${reference.kind.toLowerCase()}/${reference.name}`];
}

/** The object that a person made, and would edit: a pod's Deployment, or else the pod. */
export function topOwnerOf(object: KubeObject, snapshot: Snapshot): Reference {
  let top = referenceTo(object);
  const seen = new Set<KubeObject>();
  for (let at: KubeObject | undefined = object; at && !seen.has(at); at = snapshot.follow(top)) {
    seen.add(at);
    const owner = controllerOf(at);
    if (owner && owner.kind !== "Node")
      top = { ...top, apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid };
  }
  return top;
}

/** How to change a workload's pods. Those of a bare Pod and of a Job cannot be edited. */
export function editCommand(workload: Reference): string {
  const isFixed = workload.kind === "Pod" || workload.kind === "Job";
  return isFixed ? "kubectl replace --force -f EDITED_MANIFEST" : shell`kubectl edit ${target(workload)}`;
}

/** An object on its ordinary way to being healthy. */
export function settling(object: KubeObject, reason: string, says: string): Cause {
  return { about: referenceTo(object), reason, says, evidence: [], verdict: "settling", waiting: { helps: "yes" } };
}

/** The chain leads to something that was not captured. `what` is as `kubectl get` takes it. */
export function notCaptured(about: Reference, says: string, what: string, namespace?: string): Unknown {
  const collect = [shell`kubectl get ${inNamespace({ namespace })} ${what} -o yaml`];
  return { about, reason: "NotCaptured", says, evidence: [], collect, shared: collect[0] };
}
