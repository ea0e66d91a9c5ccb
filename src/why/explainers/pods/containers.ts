// A pod whose sandbox stands: the first container that is not as it should be.
import { isConditionTrue } from "../../../model/conditions.ts";
import { shortDuration } from "../../../model/duration.ts";
import { Pod } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, referenceTo } from "../../../model/object.ts";
import { isPodFinished, isPodReady } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, editCommand, msOf, settling, someOf, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainPublishedWait } from "../published.ts";
import { explainExit } from "./exits.ts";
import { explainImage, IMAGE_FAILURES } from "./images.ts";
import { citeLog, type Member, membersOf } from "./members.ts";
import { explainUnready } from "./probes.ts";

/** A container that has ended this often, and has run for less than this since, is looping although it runs just now. */
const LOOPING = { restarts: 3, steadyAfterMs: 120_000, shortRunMs: 600_000 };
const LONG_STEP_MS = 300_000;
const START_MS = 60_000;

export const containersExplainer: Explainer<Pod> = {
  kind: Pod,
  explain(pod, inquiry) {
    if (isPodFinished(pod) || isBeingDeleted(pod)) return undefined;
    const troubles = membersOf(pod).flatMap((member) => explainMember(member, inquiry) ?? []);
    const fault = troubles.find((trouble) => !("verdict" in trouble) || trouble.verdict !== "settling");
    return fault ?? troubles[0] ?? (isPodReady(pod) ? undefined : explainRest(pod, inquiry));
  },
};

function explainMember(member: Member, inquiry: Inquiry): Trouble | undefined {
  const { pod, status, isStep } = member;
  const { waiting, running, terminated } = status?.state ?? {};
  const last = status?.lastState?.terminated;
  if (waiting?.reason && IMAGE_FAILURES.has(waiting.reason)) return explainImage(member, inquiry);
  if (waiting?.reason?.endsWith("Error") && waiting.reason !== "RunContainerError")
    return explainUncreated(member, inquiry);
  if (waiting) return last && !(isStep && last.exitCode === 0) ? explainExit(member, last, inquiry) : undefined;
  if (terminated) {
    const isDone = terminated.exitCode === 0 && (isStep || pod.spec.restartPolicy !== "Always");
    return isDone ? undefined : explainExit(member, terminated, inquiry);
  }
  if (!running) return undefined;
  const ranMs = ageMs(running.startedAt, inquiry.snapshot);
  const lastRunMs = (msOf(last?.finishedAt) ?? 0) - (msOf(last?.startedAt) ?? 0);
  const isLooping =
    (status?.restartCount ?? 0) >= LOOPING.restarts && ranMs < LOOPING.steadyAfterMs && lastRunMs < LOOPING.shortRunMs;
  if (last && isLooping) return explainExit(member, last, inquiry);
  if (isStep) return explainStep(member, ranMs, inquiry);
  return status?.ready ? undefined : explainUnready(member, ranMs, inquiry);
}

function explainUncreated({ pod, status, statusPath, title }: Member, { snapshot }: Inquiry): Trouble {
  const { reason = "", message = "" } = status?.state?.waiting ?? {};
  const owner = topOwnerOf(pod, snapshot);
  const isRoot = message.includes("runAsNonRoot");
  const summary = isRoot ? "Set runAsUser to a number other than 0" : "Mend the container as the message says";
  return {
    about: referenceTo(pod),
    reason: isRoot ? "ImageRunsAsRoot" : reason,
    says: `cannot have its ${title} created${isRoot ? ": it must not run as root, and its image names no other user id" : ""}`,
    evidence: [citeField(pod, `${statusPath}.state.waiting`, `${reason}: ${message}`)],
    waiting: WILL_NOT_HELP,
    fixes: [{ summary, command: editCommand(owner), risk: "low", caution: "its pods are replaced" }],
    shared: owner.uid,
  };
}

function explainStep(member: Member, ranMs: number, { snapshot }: Inquiry): Trouble {
  const { pod, spec, status, statusPath, title } = member;
  if (ranMs < LONG_STEP_MS) return settling(pod, "Initializing", `is running its ${title}`);
  const command = shell`kubectl logs ${target(referenceTo(pod))} -c ${spec.name} -f`;
  return {
    about: referenceTo(pod),
    reason: "InitContainerRunning",
    says: `waits for its ${title}, which has run for ${shortDuration(ranMs)}`,
    evidence: [citeField(pod, `${statusPath}.state`, status?.state), ...citeLog(member, snapshot, "present")],
    waiting: { helps: "perhaps", note: "Only the program knows what it waits for." },
    fixes: [{ summary: "See what it is doing", command, risk: "none" }],
    shared: topOwnerOf(pod, snapshot).uid,
  };
}

/** No container is at fault, and yet the pod is not Ready. */
function explainRest(pod: Pod, { snapshot }: Inquiry): Trouble | undefined {
  const about = referenceTo(pod);
  const { conditions } = pod.status ?? {};
  const members = membersOf(pod);
  // Its containers end one by one.
  if (members.some(({ isStep, status }) => !isStep && status?.state?.terminated)) return undefined;
  const changes = (conditions ?? []).flatMap(({ lastTransitionTime }) => lastTransitionTime ?? []);
  const since = changes.toSorted().at(-1) ?? pod.metadata.creationTimestamp;
  if (ageMs(since, snapshot) < START_MS) return settling(pod, "Starting", "is starting");
  const gates = (pod.spec.readinessGates ?? []).map((gate) => gate.conditionType);
  const closed = gates.filter((type) => !isConditionTrue(conditions, type));
  const link = { about, sinceMs: msOf(since), shared: closed.join() || pod.spec.nodeName };
  if (closed.length > 0) {
    return {
      ...link,
      reason: "ReadinessGateClosed",
      says: `waits for a controller to set its readiness gate ${someOf(closed)}`,
      evidence: [citeField(pod, "spec.readinessGates", gates)],
      waiting: { helps: "perhaps", note: "That depends on the controller." },
    };
  }
  if (members.every(({ status }) => status?.ready)) {
    const command = shell`kubectl annotate ${target(about)} --overwrite underway.dev/nudged=${snapshot.nowMs}`;
    return {
      ...link,
      reason: "StaleReadiness",
      says: `was marked not Ready while its node was silent, and ${pod.spec.nodeName} has not corrected that`,
      evidence: [
        citeField(pod, "status.conditions[Ready]", "False"),
        citeField(pod, "status.containerStatuses[*].ready", true),
      ],
      waiting: WILL_NOT_HELP,
      fixes: [{ summary: "Change the pod, so that its node looks at it again", command, risk: "none" }],
    };
  }
  const published = explainPublishedWait(pod, snapshot);
  if (published) return published;
  const collect = [
    shell`kubectl describe ${target(about)}`,
    shell`oc adm node-logs ${pod.spec.nodeName ?? ""} -u kubelet`,
  ];
  const evidence = [citeField(pod, "status.phase", pod.status?.phase)];
  return {
    ...link,
    reason: "NoReasonGiven",
    says: "has not started, and its node has not said why",
    evidence,
    collect,
  };
}
