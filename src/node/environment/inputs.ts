import type { ConfigMap, Secret, Service } from "../../model/generated/core-v1.ts";
import type { KubeObject, ObjectKey, Resource } from "../../model/object.ts";
import type { ResourceList } from "../../model/pod.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";

/** What a node knows of something that it has to fetch. A value once read stays `present` while the API is away. */
export type Input<T> =
  | { readonly state: "loading" }
  | { readonly state: "absent" }
  | { readonly state: "unreadable"; readonly problem: string }
  | { readonly state: "present"; readonly value: T };

export const LOADING: Input<never> = { state: "loading" };

/** What the downward API tells a pod beyond its own object. */
export interface Placement {
  /** The node's allocatable resources, which stand in for limits that are not set. */
  readonly allocatable: ResourceList;
  readonly hostIPs: readonly string[];
  /** Empty until the pod has a sandbox. Volumes do not need it. */
  readonly podIPs: readonly string[];
}

/** All that a pod's environment depends on. Names are in the pod's namespace. */
export interface EnvironmentInputs extends Placement {
  configMap(name: string): Input<ConfigMap>;
  secret(name: string): Input<Secret>;
  services(namespace: string): readonly Service[];
}

/** A result, or the reason why there is none yet. */
export type Planned<T> =
  | { readonly value: T; readonly wait?: undefined }
  | { readonly value?: undefined; readonly wait: Wait };

/** Ends the working out of a plan. It never leaves `planned`. */
export class Blocked extends Error {
  readonly wait: Wait;

  constructor(reason: string, message: string, on: Wait["on"] = []) {
    super(message);
    this.wait = { reason, message, on };
  }
}

export function planned<T>(compute: () => T): Planned<T> {
  try {
    return { value: compute() };
  } catch (error) {
    if (error instanceof Blocked) return { wait: error.wait };
    throw error;
  }
}

/** Whether a wait is only for a first answer from the API, and so is nothing to report as a failure. */
export function isLoading(wait: Wait): boolean {
  return wait.reason.endsWith("Loading");
}

/** The object, or undefined if it is optional and known to be absent. Not knowing is never taken for absence. */
export function required<T extends KubeObject>(
  resource: Resource<T>,
  key: ObjectKey,
  input: Input<T>,
  optional: boolean | undefined,
): T | undefined {
  return optional && input.state === "absent" ? undefined : present(resource, key, input);
}

/** What the node has fetched about an object that has to exist. */
export function present<T>(resource: Resource, key: ObjectKey, input: Input<T>): T {
  if (input.state === "present") return input.value;
  const named = `${resource.kind.toLowerCase()} ${JSON.stringify(key.name)}`;
  const on = [awaiting(resource, key)];
  if (input.state === "loading") throw new Blocked(`${resource.kind}Loading`, `${named} has not been read yet`, on);
  if (input.state === "unreadable") {
    throw new Blocked(`${resource.kind}Unreadable`, `${named} cannot be read: ${input.problem}`, on);
  }
  throw new Blocked(`${resource.kind}Missing`, `${named} not found`, on);
}
