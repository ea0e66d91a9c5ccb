// How long each step of a pod's start took. The API's own times are whole seconds, and most starts take less than one.
import { findCondition } from "./conditions.ts";
import type { Pod } from "./generated/core-v1.ts";
import type { KubeObject, Resource } from "./object.ts";
import { isPodFinished, isSidecar } from "./pod.ts";

export interface StartStep {
  /** `init` is the run of an init container. */
  readonly step: "schedule" | "mount" | "network" | "pull" | "start" | "init" | "ready";
  readonly container?: string;
  readonly beganAt: string;
  /** Absent until it has succeeded. */
  readonly endedAt?: string;
  /** One of its times is from the pod's object, and so is rounded down to a second. */
  readonly isRounded?: boolean;
}

export interface Timeline {
  /** Those that have begun, in order. */
  readonly steps: readonly StartStep[];
  /** Why the node's steps are missing. */
  readonly note?: string;
}

export type PodTimeline = KubeObject & Timeline;

export const PodTimeline: Resource<PodTimeline> = {
  group: "underway.dev",
  version: "v1",
  kind: "PodTimeline",
  plural: "podtimelines",
  namespaced: true,
};

/** Where an agent serves the `Spans` of the pod whose `uid` the query gives. */
export const SPANS_PATH = "/podSpans";

/** By the name of an agent's task: from its first try to its first success. */
export type Spans = Record<string, { beganAtMs: number; endedAtMs?: number }>;

/** When a server saw these happen. It has none for a pod that is older than its process. */
export interface Sightings {
  readonly createdAtMs: number;
  boundAtMs?: number;
  readyAtMs?: number;
}

type Name = Pick<StartStep, "step" | "container">;

function stepOf(name: Name, beganAtMs: number | undefined, endedAtMs: number | undefined): StartStep[] {
  if (beganAtMs === undefined) return [];
  const at = (ms: number): string => new Date(ms).toISOString();
  // A server's clock can be behind a node's.
  const endedAt = endedAtMs === undefined ? undefined : at(Math.max(beganAtMs, endedAtMs));
  return [{ ...name, beganAt: at(beganAtMs), endedAt }];
}

/** A step begins when the one before it ends, so that a wait for a ConfigMap or a claim counts towards its step. */
export function startStepsOf(pod: Pod, seen: Sightings | undefined, spans: Spans): StartStep[] {
  const since = (type: string): number | undefined => {
    const { status, lastTransitionTime } = findCondition(pod.status?.conditions, type) ?? {};
    return status === "True" && lastTransitionTime ? Date.parse(lastTransitionTime) : undefined;
  };
  const rounded = (steps: StartStep[]): StartStep[] => steps.map((step) => ({ ...step, isRounded: true }));
  const createdAtMs = Date.parse(pod.metadata.creationTimestamp);
  const schedule = seen
    ? stepOf({ step: "schedule" }, seen.createdAtMs, seen.boundAtMs)
    : rounded(stepOf({ step: "schedule" }, createdAtMs, since("PodScheduled") ?? (pod.spec.nodeName ? 0 : undefined)));

  const { initContainers = [], containers } = pod.spec;
  const ofContainers = [...initContainers, ...containers].flatMap((spec, index, all) => {
    const container = spec.name;
    const [pull, start] = [spans[`image:${container}`], spans[`start:${container}`]];
    const runsToItsEnd = index < initContainers.length && !isSidecar(spec);
    const nextBeganAtMs = spans[`image:${all[index + 1]?.name}`]?.beganAtMs;
    return [
      ...stepOf({ step: "pull", container }, pull?.beganAtMs, pull?.endedAtMs),
      ...stepOf({ step: "start", container }, pull?.endedAtMs, start?.endedAtMs),
      ...(runsToItsEnd ? stepOf({ step: "init", container }, start?.endedAtMs, nextBeganAtMs) : []),
    ];
  });

  const startedAtMs = Math.max(...containers.map(({ name }) => spans[`start:${name}`]?.endedAtMs ?? Infinity));
  const readyAtMs = seen ? seen.readyAtMs : since("Ready");
  const awaitsReady = startedAtMs < Infinity && (readyAtMs !== undefined || !isPodFinished(pod));
  const ready = awaitsReady ? stepOf({ step: "ready" }, startedAtMs, readyAtMs) : [];
  return [
    ...schedule,
    ...stepOf({ step: "mount" }, spans["admit"]?.beganAtMs, spans["volumes"]?.endedAtMs),
    ...stepOf({ step: "network" }, spans["volumes"]?.endedAtMs, spans["sandbox"]?.endedAtMs),
    ...ofContainers,
    ...(seen ? ready : rounded(ready)),
  ];
}
