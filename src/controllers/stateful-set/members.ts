// A member's identity: its ordinal, and the name, host name and claims that follow from that.
import type { ControllerRevision, StatefulSet } from "../../model/generated/apps-v1.ts";
import type { PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import type { Draft, ObjectKey } from "../../model/object.ts";
import { REVISION_LABEL, templateOf } from "../workloads/history.ts";
import { podFromTemplate } from "../workloads/pods.ts";

export function memberKey({ metadata }: StatefulSet, ordinal: number): ObjectKey {
  return { namespace: metadata.namespace, name: `${metadata.name}-${ordinal}` };
}

export function claimKey(set: StatefulSet, template: PersistentVolumeClaim, ordinal: number): ObjectKey {
  const { namespace, name } = memberKey(set, ordinal);
  return { namespace, name: `${template.metadata.name}-${name}` };
}

/** NaN if the pod's name does not end in one. */
export function ordinalOf({ metadata }: Pod): number {
  return Number(/-(\d+)$/.exec(metadata.name)?.[1]);
}

export function hasMemberName(pod: Pod, set: StatefulSet): boolean {
  return ordinalOf(pod) >= 0 && pod.metadata.name === memberKey(set, ordinalOf(pod)).name;
}

/** The ordinals that the set asks for: from `start`, and below `end`. */
export function ordinalsOf({ spec }: StatefulSet): { start: number; end: number } {
  const start = spec.ordinals?.start ?? 0;
  return { start, end: start + (spec.replicas ?? 1) };
}

export function isWanted(pod: Pod, set: StatefulSet): boolean {
  const { start, end } = ordinalsOf(set);
  return start <= ordinalOf(pod) && ordinalOf(pod) < end;
}

export function identityLabels(set: StatefulSet, ordinal: number): Record<string, string> {
  return {
    "statefulset.kubernetes.io/pod-name": memberKey(set, ordinal).name,
    "apps.kubernetes.io/pod-index": String(ordinal),
  };
}

export function podFor(set: StatefulSet, ordinal: number, revision: ControllerRevision): Draft<Pod> {
  const { metadata, spec } = podFromTemplate(set, templateOf(revision));
  const { name } = memberKey(set, ordinal);
  const labels = { ...metadata.labels, ...identityLabels(set, ordinal), [REVISION_LABEL]: revision.metadata.name };
  const claimed = (set.spec.volumeClaimTemplates ?? []).map((template) => ({
    name: template.metadata.name,
    persistentVolumeClaim: { claimName: claimKey(set, template, ordinal).name },
  }));
  const others = (spec.volumes ?? []).filter((volume) => !claimed.some((each) => each.name === volume.name));
  return {
    metadata: { ...metadata, name, labels },
    spec: { ...spec, hostname: name, subdomain: set.spec.serviceName, volumes: [...claimed, ...others] },
  };
}
