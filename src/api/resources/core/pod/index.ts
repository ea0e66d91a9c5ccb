import { timestamp } from "../../../../model/clock.ts";
import { Field } from "../../../../model/field.ts";
import { Node, Pod, type PodAffinityTerm, type PodStatus } from "../../../../model/generated/core-v1.ts";
import { equal, getOwn } from "../../../../model/json.ts";
import { apiVersionOf } from "../../../../model/object.ts";
import { allContainers, isPodFinished, qosClassOf } from "../../../../model/pod.ts";
import type { Kind } from "../../../kind.ts";
import { podAttach, podExec, podLog, podPortForward, podProxy } from "../../../streams/index.ts";
import { optional, trimmed } from "../../rules.ts";
import { podBinding } from "./binding.ts";
import { ephemeralContainers, resize, validateSpecChange } from "./changes.ts";
import { podColumns } from "./columns.ts";
import { eachContainer } from "./containers.ts";
import { defaultPod, dropGatedFields } from "./defaults.ts";
import { podEviction } from "./eviction.ts";
import { eachPodTerm } from "./placement.ts";
import {
  APPARMOR_ANNOTATION,
  appArmorProfileOf,
  MIRROR_ANNOTATION,
  validatePodAnnotations,
  validatePodSpec,
} from "./spec.ts";
import { podStatus } from "./status.ts";
import { hostNameWarnings } from "./template.ts";
import { podWarnings } from "./warnings.ts";

function firstStatus({ spec }: Pod, nowMs: number): PodStatus {
  const status: PodStatus = { phase: "Pending", qosClass: qosClassOf(spec) };
  if (!spec.schedulingGates) return status;
  const message = "Scheduling is blocked due to non-empty scheduling gates";
  const gated = { type: "PodScheduled", status: "False", reason: "SchedulingGated", message };
  return { ...status, conditions: [{ ...gated, lastTransitionTime: timestamp(nowMs) }] };
}

/** Turns the label keys that a term names into requirements on the pod's own values for them. */
function resolveLabelKeys({ metadata, spec }: Pod): void {
  const resolve = (term: Omit<PodAffinityTerm, "topologyKey">): void => {
    for (const [list, operator] of [
      ["matchLabelKeys", "In"],
      ["mismatchLabelKeys", "NotIn"],
    ] as const) {
      for (const key of term[list] ?? []) {
        const value = getOwn(metadata.labels, key);
        if (term.labelSelector && value !== undefined)
          (term.labelSelector.matchExpressions ??= []).push({ key, operator, values: [value] });
      }
    }
  };
  eachPodTerm(spec, new Field(), resolve);
  spec.topologySpreadConstraints?.forEach(resolve);
}

/** A container's AppArmor annotation also sets the field that has replaced it. */
function copyAppArmorAnnotations({ metadata, spec }: Pod): void {
  for (const container of allContainers(spec)) {
    const profile = appArmorProfileOf(metadata.annotations?.[APPARMOR_ANNOTATION + container.name]);
    if (profile && !equal(profile, spec.securityContext?.appArmorProfile))
      (container.securityContext ??= {}).appArmorProfile ??= profile;
  }
}

function validateNew({ spec }: Pod, at: Field): void {
  if (spec.ephemeralContainers)
    at.child("ephemeralContainers").forbidden("cannot be set on create; use the ephemeralcontainers updates instead");
  if (spec.nodeName && spec.schedulingGates)
    at.child("nodeName").forbidden("cannot be set until all schedulingGates have been cleared");
  at.child("volumes").each(spec.volumes, ({ projected }, volume) =>
    volume.child("projected", "sources").each(projected?.sources, ({ serviceAccountToken }, source) => {
      if (serviceAccountToken && !spec.serviceAccountName)
        source.child("serviceAccountToken").forbidden("must not be specified when serviceAccountName is not set");
    }),
  );
}

export const podKind: Kind<Pod> = {
  resource: Pod,
  shortNames: ["po"],
  categories: ["all"],

  defaults: defaultPod,
  prepare(pod, old, { context }) {
    dropGatedFields(pod.spec);
    if (old) return;
    resolveLabelKeys(pod);
    copyAppArmorAnnotations(pod);
    pod.status = firstStatus(pod, context.clock.nowMs());
  },
  validate(pod, at, old) {
    const { metadata, spec } = pod;
    const annotations = at.child("metadata", "annotations");
    validatePodAnnotations(metadata.annotations, annotations, spec);
    validatePodSpec(spec, at.child("spec"));
    eachContainer(spec, at.child("spec"), ({ image }, container) => optional(container.child("image"), image, trimmed));
    if (!old) return validateNew(pod, at.child("spec"));
    validateSpecChange(spec, at.child("spec"), old.spec);
    if (metadata.annotations?.[MIRROR_ANNOTATION] !== old.metadata.annotations?.[MIRROR_ANNOTATION])
      annotations.index(MIRROR_ANNOTATION).forbidden("may not add, remove or update mirror pod annotation");
  },
  warnings: (pod, old) => (old ? [] : [...hostNameWarnings(pod, old), ...podWarnings(pod)]),
  generationOf: ({ spec }) => spec,

  deletion: {
    gracePeriod(pod, requestedSeconds) {
      // With nothing running there is nothing to wait for.
      if (!pod.spec.nodeName || isPodFinished(pod)) return 0;
      const seconds = requestedSeconds ?? pod.spec.terminationGracePeriodSeconds ?? 0;
      return seconds < 0 ? 1 : seconds;
    },
    endedBy({ spec: { nodeName }, status: { phase, reason, message = "" } = {} }) {
      if (phase !== "Failed" || !reason || !nodeName) return undefined;
      return { reason, message, causedBy: { apiVersion: apiVersionOf(Node), kind: Node.kind, name: nodeName } };
    },
    answersWithObject: true,
  },
  columns: podColumns,
  fields: {
    "spec.nodeName": ({ spec }) => spec.nodeName,
    "spec.restartPolicy": ({ spec }) => spec.restartPolicy,
    "spec.schedulerName": ({ spec }) => spec.schedulerName,
    "spec.serviceAccountName": ({ spec }) => spec.serviceAccountName,
    "spec.hostNetwork": ({ spec }) => String(spec.hostNetwork ?? false),
    "status.phase": ({ status }) => status?.phase,
    "status.podIP": ({ status }) => status?.podIP,
    "status.nominatedNodeName": ({ status }) => status?.nominatedNodeName,
  },
  indexedField: "spec.nodeName",
  subresources: {
    attach: podAttach,
    binding: podBinding,
    ephemeralcontainers: ephemeralContainers,
    eviction: podEviction,
    exec: podExec,
    log: podLog,
    portforward: podPortForward,
    proxy: podProxy,
    resize,
    status: podStatus,
  },
};
