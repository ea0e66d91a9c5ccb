// A pod's status as upstream's kubelet words it. What others have written there is kept.
import { timestamp } from "../../model/clock.ts";
import { findCondition, withCondition, withoutCondition } from "../../model/conditions.ts";
import type { ContainerState, ContainerStatus, Pod, PodCondition, PodStatus } from "../../model/generated/core-v1.ts";
import { isPodFinished, qosClassOf, UNMOUNT_FORCED } from "../../model/pod.ts";
import type { Run } from "../runtime/runtime.ts";
import type { Verdict } from "./facts.ts";
import { isOutOfSize } from "./resize.ts";
import { containerIdOf, type ContainerView, hasStopped, type PodView } from "./view.ts";

export interface Findings {
  readonly heldBack: ReadonlyMap<string, Verdict>;
  readonly pendingResize?: Verdict;
  readonly hostIP: string;
}

export function statusOf(view: PodView, findings: Findings): PodStatus {
  const { pod, record, containers } = view;
  const phase = phaseOf(view);
  const common = {
    ...pod.status,
    ...record.ending?.verdict,
    observedGeneration: pod.metadata.generation,
    phase,
    startTime: pod.status?.startTime ?? timestamp(record.admittedAtMs),
    qosClass: pod.status?.qosClass ?? qosClassOf(pod.spec),
  };
  if (record.isRejected) return common;
  const { hostIP } = findings;
  const podIP = pod.spec.hostNetwork ? hostIP : record.address;
  const statusesOf = (...roles: ContainerView["role"][]): ContainerStatus[] | undefined => {
    const chosen = containers.filter(({ role }) => roles.includes(role));
    return chosen.length > 0 ? chosen.map((container) => containerStatus(view, container, findings)) : undefined;
  };
  return {
    ...common,
    conditions: conditionsOf(view, phase, findings),
    hostIP,
    hostIPs: [{ ip: hostIP }],
    podIP,
    podIPs: podIP ? [{ ip: podIP }] : undefined,
    initContainerStatuses: statusesOf("init", "sidecar"),
    containerStatuses: statusesOf("app"),
    ephemeralContainerStatuses: statusesOf("ephemeral"),
  };
}

function phaseOf(view: PodView): PodStatus["phase"] {
  const { pod, record, containers } = view;
  const apps = containers.filter(({ role }) => role === "app");
  // No phase leads back from a final one.
  if (isPodFinished(pod)) return pod.status?.phase;
  if (hasStopped(view)) {
    return !record.ending?.verdict && apps.every(({ latest }) => latest?.exit?.code === 0) ? "Succeeded" : "Failed";
  }
  return apps.every((container) => container.previous || (container.latest && !isInHook(container)))
    ? "Running"
    : "Pending";
}

function isInHook({ spec, running, isStarting }: ContainerView): boolean {
  return !!running && isStarting && !!spec.lifecycle?.postStart;
}

function containerStatus(view: PodView, container: ContainerView, { heldBack }: Findings): ContainerStatus {
  const { spec, role, latest, previous, running } = container;
  const held = heldBack.get(spec.name);
  const creating = { reason: view.pod.spec.initContainers?.length ? "PodInitializing" : "ContainerCreating" };
  const waiting = { waiting: held ? { reason: held.reason, message: held.message } : creating };
  const [state, last] =
    !latest || held ? [waiting, latest] : [isInHook(container) ? waiting : stateOf(latest), previous];
  const hasResources = role !== "ephemeral" && !!latest;
  return {
    name: spec.name,
    state,
    lastState: last?.exit ? stateOf(last) : {},
    ready: role === "init" ? latest?.exit?.code === 0 : role !== "ephemeral" && container.isReady,
    restartCount: latest?.restartCount ?? 0,
    image: latest?.imageName ?? spec.image ?? "",
    imageID: latest?.imageId ?? "",
    containerID: latest && containerIdOf(latest),
    started: role === "ephemeral" ? undefined : container.hasStarted,
    allocatedResources: hasResources ? spec.resources?.requests : undefined,
    resources: hasResources ? ((running ? running.resources : spec.resources) ?? {}) : undefined,
    volumeMounts: spec.volumeMounts?.map(({ name, mountPath, readOnly, recursiveReadOnly = "Disabled" }) => ({
      name,
      mountPath,
      ...(readOnly && { readOnly, recursiveReadOnly: recursiveReadOnly === "Disabled" ? "Disabled" : "Enabled" }),
    })),
    user: latest && {
      linux: { uid: latest.user.uid, gid: latest.user.gid, supplementalGroups: [...latest.user.groups] },
    },
  };
}

function stateOf(run: Run): ContainerState {
  const startedAt = timestamp(run.startedAtMs);
  if (!run.exit) return { running: { startedAt } };
  const { code: exitCode, reason, message, finishedAtMs } = run.exit;
  const finishedAt = timestamp(finishedAtMs);
  return { terminated: { exitCode, reason, message, startedAt, finishedAt, containerID: containerIdOf(run) } };
}

/** A condition that holds has no reason. */
type Objection = Partial<Verdict> | undefined;

function conditionsOf(view: PodView, phase: PodStatus["phase"], { pendingResize }: Findings): PodCondition[] {
  const { pod, containers, awaitedInit, sandbox, nowMs } = view;
  const named = (chosen: readonly ContainerView[]): string => `[${chosen.map(({ spec }) => spec.name).join(" ")}]`;
  const incomplete = awaitedInit && containers.slice(containers.indexOf(awaitedInit), pod.spec.initContainers?.length);
  const unready = containers.filter(({ role, isReady }) => (role === "app" || role === "sidecar") && !isReady);
  const isFinished = phase === "Succeeded" || phase === "Failed";
  const notReady: Objection = isFinished
    ? { reason: phase === "Succeeded" ? "PodCompleted" : "PodFailed" }
    : unready[0] && { reason: "ContainersNotReady", message: `containers with unready status: ${named(unready)}` };
  const objections: Record<string, Objection> = {
    PodReadyToStartContainers: sandbox && !isFinished ? undefined : {},
    Initialized: incomplete && {
      reason: "ContainersNotInitialized",
      message: `containers with incomplete status: ${named(incomplete)}`,
    },
    Ready: notReady ?? closedGates(pod),
    ContainersReady: notReady,
    PodScheduled: undefined,
  };
  const observedGeneration = pod.metadata.generation;
  let conditions = pod.status?.conditions;
  const set = (type: string, holds: boolean, words: Objection): void => {
    conditions = withCondition(
      conditions,
      { type, observedGeneration, status: holds ? "True" : "False", ...words },
      nowMs,
    );
  };
  for (const [type, objection] of Object.entries(objections)) set(type, !objection, objection);
  if (phase === "Succeeded") set("Initialized", true, { reason: "PodCompleted" });
  if (view.record.forcedUnmount) set(UNMOUNT_FORCED, true, { message: view.record.forcedUnmount });
  const { isDisruption, verdict } = view.record.ending ?? {};
  if (isDisruption) set("DisruptionTarget", true, { reason: "TerminationByKubelet", message: verdict?.message });

  const failure = view.tasks.get("resize")?.failure;
  const resizing = containers.some(isOutOfSize) && { ...(failure && { reason: "Error", message: failure.message }) };
  for (const [type, words] of Object.entries({ PodResizePending: pendingResize, PodResizeInProgress: resizing })) {
    if (words) set(type, true, words);
    else conditions = withoutCondition(conditions, type);
  }
  return conditions ?? [];
}

function closedGates({ spec, status }: Pod): Objection {
  const complaints = (spec.readinessGates ?? []).flatMap(({ conditionType }) => {
    const condition = findCondition(status?.conditions, conditionType);
    if (!condition) return `corresponding condition of pod readiness gate "${conditionType}" does not exist.`;
    return condition.status === "True"
      ? []
      : `the status of pod readiness gate "${conditionType}" is not "True", but ${condition.status}`;
  });
  return complaints.length > 0 ? { reason: "ReadinessGatesNotReady", message: complaints.join(", ") } : undefined;
}
