// The marks of idling, for the controller that keeps them and the nodes that act on them.
import { durationMs } from "./duration.ts";
import type { Pod, Service } from "./generated/core-v1.ts";
import { isJsonObject } from "./json.ts";
import type { KubeObject } from "./object.ts";
import { matchesSelector } from "./selectors.ts";
import type { Index, ReadonlyTable } from "./table.ts";

/** The mark. While a Service has it, nodes hold its new connections. */
export const IDLED_AT = "idling.alpha.openshift.io/idled-at";
export const UNIDLE_TARGETS = "idling.alpha.openshift.io/unidle-targets";
/** `oc idle` leaves this, and the mark, on a DeploymentConfig or a ReplicationController. */
export const PREVIOUS_SCALE = "idling.alpha.openshift.io/previous-scale";
/** The reason of the Event that asks for a Service to be woken. */
export const NEED_PODS = "NeedPods";

/** Set by a Service's owner: the quiet period after which it is idled. */
export const IDLE_AFTER = "idling.underway.dev/idle-after";
/** When a Service's latest waking began. */
export const WOKEN_AT = "idling.underway.dev/woken-at";
/** On a Node: the `quietToken`s, joined by commas, of the Services that it has carried no traffic to for their period. */
export const QUIET_SERVICES = "idling.underway.dev/quiet-services";

export interface IdledTarget {
  readonly kind: string;
  readonly name: string;
  readonly group?: string;
  readonly replicas: number;
}

export function idledAt({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[IDLED_AT];
}

export function isIdled(object: KubeObject): boolean {
  return idledAt(object) !== undefined;
}

const idledByNamespace: Index<Service> = (service) => (isIdled(service) ? [service.metadata.namespace ?? ""] : []);

export function isBehindIdledService({ metadata }: Pod, services: ReadonlyTable<Service>): boolean {
  return services
    .lookup(idledByNamespace, metadata.namespace ?? "")
    .some(({ spec: { selector } }) => selector && matchesSelector({ matchLabels: selector }, metadata.labels));
}

/** Undefined unless the text is a JSON list of targets. */
export function parseTargets(text: string): IdledTarget[] | undefined {
  try {
    const list: unknown = JSON.parse(text);
    return Array.isArray(list) && list.every(isTarget) ? list : undefined;
  } catch {
    return undefined;
  }
}

export function isTarget(value: unknown): value is IdledTarget {
  if (!isJsonObject(value)) return false;
  const { kind, name, group = "", replicas } = value;
  const isCount = typeof replicas === "number" && Number.isInteger(replicas) && replicas >= 0;
  return isCount && [kind, name, group].every((each) => typeof each === "string");
}

/** Whether nodes see the connections to its address, and so can count and hold them. */
export function hasClusterIp({ spec }: Service): boolean {
  return spec.type !== "ExternalName" && spec.clusterIP !== "None";
}

/** Undefined if the Service is not to be idled automatically, or cannot be. */
export function quietPeriodMs(service: Service): number | undefined {
  const text = service.metadata.annotations?.[IDLE_AFTER];
  const periodMs = text !== undefined && hasClusterIp(service) ? durationMs(text) : undefined;
  return periodMs !== undefined && periodMs >= 1000 ? periodMs : undefined;
}

/** Names one waking and one period, so that a node's report cannot answer for a later one. */
export function quietToken(service: Service): string {
  const { uid, annotations } = service.metadata;
  return `${uid}/${quietPeriodMs(service)}/${annotations?.[WOKEN_AT] ?? ""}`;
}

export function idlingWarnings(service: Service): string[] {
  const { [IDLE_AFTER]: period, [UNIDLE_TARGETS]: targets } = service.metadata.annotations ?? {};
  const warnings: string[] = [];
  const ignore = (name: string, why: string): unknown =>
    warnings.push(`metadata.annotations[${name}]: is ignored, because ${why}`);
  if (period !== undefined && !hasClusterIp(service))
    ignore(IDLE_AFTER, "traffic to a Service without a cluster IP cannot be seen");
  else if (period !== undefined && quietPeriodMs(service) === undefined)
    ignore(IDLE_AFTER, `${JSON.stringify(period)} is not a duration of at least 1s, such as 30m or 1h30m`);
  if (targets !== undefined && !parseTargets(targets))
    ignore(UNIDLE_TARGETS, "it is not a JSON list of objects with kind, name, group and replicas");
  return warnings;
}
