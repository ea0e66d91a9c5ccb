// A marked Service: it sleeps until it is asked for, its targets are scaled up, and the mark goes once a pod is ready.
import { timestamp } from "../../model/clock.ts";
import { Event, Pod, type Service } from "../../model/generated/core-v1.ts";
import {
  IDLED_AT,
  idledAt,
  type IdledTarget,
  isIdled,
  NEED_PODS,
  parseTargets,
  PREVIOUS_SCALE,
  UNIDLE_TARGETS,
  WOKEN_AT,
} from "../../model/idling.ts";
import { isSoleWriter } from "../../model/nodes.ts";
import { isBeingDeleted, keyOf } from "../../model/object.ts";
import type { Index } from "../../model/table.ts";
import { event, patch } from "../../reconcile/actions.ts";
import type { Action, Decision, Notice } from "../../reconcile/controller.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { nameOf } from "../kinds.ts";
import { annotate, PROGRESS, type Progress, progressOf } from "./marks.ts";
import { findTarget, hasStayingEndpoint, ownersOf, podsOf, scale, type Workload } from "./workloads.ts";

/** `oc idle` marks first and scales afterwards. To clear the mark between the two would leave nothing to wake by. */
const SCALE_DOWN_WITHIN_MS = 30_000;

type Found = Workload & { readonly target: IdledTarget };

const byServiceInNeed: Index<Event> = ({ reason, metadata: { namespace }, involvedObject: { name } }) =>
  reason === NEED_PODS && name ? [keyOf({ namespace, name })] : [];

export function decideMarked(service: Service, world: World): Decision<Service> {
  const listed = service.metadata.annotations?.[UNIDLE_TARGETS];
  const progress = progressOf(service);
  const targets = listed === undefined ? progress?.woken : parseTargets(listed);
  if (!targets) return giveUp(service, `${UNIDLE_TARGETS} is not a list of workloads`);
  const found = targets.flatMap((target): Found[] => {
    const workload = findTarget(service, target, world);
    return workload ? [{ ...workload, target }] : [];
  });
  if (listed === undefined) return decideWaking(service, found, world);
  if (progress && !progress.woken) return decideAsleep(service, found, progress, world);

  const running = found.filter(({ replicas }) => replicas > 0).map(({ object }) => object.metadata);
  const pending = Object.fromEntries(running.map(({ uid, generation }) => [uid, generation]));
  const noticed: Progress = { mark: idledAt(service) ?? "", noticedAtMs: world.nowMs, pending };
  return { actions: [annotate(service, { [PROGRESS]: JSON.stringify(noticed) })] };
}

function decideAsleep(service: Service, found: Found[], progress: Progress, world: World): Decision<Service> {
  const running = found.filter(({ replicas }) => replicas > 0);
  const deadlineMs = progress.noticedAtMs + SCALE_DOWN_WITHIN_MS;
  const pending = running.find(({ object: { metadata } }) => progress.pending[metadata.uid] === metadata.generation);
  if (pending && world.nowMs < deadlineMs) {
    const message = `The Service is marked as idled, but ${nameOf(pending)} has not been scaled to zero. Unless it is by ${timestamp(deadlineMs)}, the mark is removed`;
    const on = [awaiting(pending.resource, pending.object.metadata)];
    return { wait: { reason: "ScaleDownPending", message, on, deadlineMs } };
  }
  if (!running[0] && !isAskedFor(service, world)) return {};

  const asleep = found.filter(({ replicas }) => replicas === 0);
  const writer = lastWriter(service, asleep, world);
  if (writer) {
    const message = `Idled at ${progress.mark}, and needed again. Pod ${writer.metadata.name} has to stop first, because its successor would share its volume`;
    return { wait: { reason: "PodStopping", message, on: [awaiting(Pod, writer.metadata)] } };
  }
  const cause = running[0] ? `${nameOf(running[0])} is not scaled to zero` : "traffic has come";
  const woken: Progress = { ...progress, woken: found.map(({ target }) => target) };
  const marks = { [UNIDLE_TARGETS]: null, [PROGRESS]: JSON.stringify(woken), [WOKEN_AT]: timestamp(world.nowMs) };
  return {
    actions: [
      ...asleep.map((each) => scale(each, each.target.replicas)),
      annotate(service, marks),
      event({ type: "Normal", reason: "Waking", message: `Waking, because ${cause}` }),
    ],
  };
}

/** A node's Event names the mark that it answers. Anyone else's counts by its time, as on OpenShift. */
function isAskedFor(service: Service, world: World): boolean {
  const mark = idledAt(service) ?? "";
  const answersMark = (asking: Event): boolean => {
    if (isIdled(asking)) return idledAt(asking) === mark && asking.involvedObject.uid === service.metadata.uid;
    const askedAt = asking.lastTimestamp ?? asking.eventTime ?? asking.metadata.creationTimestamp ?? "";
    return !(Date.parse(askedAt) < Date.parse(mark));
  };
  return world.lookup(Event, byServiceInNeed, keyOf(service.metadata), answersMark).length > 0;
}

/** A ReadWriteOnce volume keeps other nodes out, but not a new pod on the same one. */
function lastWriter(service: Service, asleep: readonly Workload[], world: World): Pod | undefined {
  const uids = new Set(asleep.map(({ object }) => object.metadata.uid));
  return podsOf(service, world).find(
    (pod) => isSoleWriter(pod) && ownersOf(pod, world).some(({ object }) => uids.has(object.metadata.uid)),
  );
}

function decideWaking(service: Service, found: readonly Found[], world: World): Decision<Service> {
  const unmarking = found
    .filter(({ object }) => isIdled(object))
    .map(({ resource, object }) =>
      patch(resource, object, { metadata: { annotations: { [IDLED_AT]: null, [PREVIOUS_SCALE]: null } } }),
    );
  if (unmarking.length > 0) return { actions: unmarking };
  if (hasStayingEndpoint(service, world))
    return { actions: unmark(service, { type: "Normal", reason: "Woken", message: "A pod is ready" }) };
  const running = found.find(({ replicas }) => replicas > 0);
  if (!running) return giveUp(service, "its workloads have been deleted, or scaled to zero since it was woken");

  const pod = podsOf(service, world).find((each) => !isBeingDeleted(each));
  const story = `Idled at ${idledAt(service)}, woken at ${service.metadata.annotations?.[WOKEN_AT]}`;
  const [message, awaited] = pod
    ? [`${story}. Pod ${pod.metadata.name} is not ready`, awaiting(Pod, pod.metadata)]
    : [`${story}. ${nameOf(running)} has no pod yet`, awaiting(running.resource, running.object.metadata)];
  return { wait: { reason: "PodNotReady", message, on: [awaited] } };
}

function giveUp(service: Service, why: string): Decision<Service> {
  const message = `The Service is no longer marked as idled: ${why}`;
  return { actions: unmark(service, { type: "Warning", reason: "NothingToWake", message }) };
}

function unmark(service: Service, notice: Notice): Action[] {
  return [annotate(service, { [IDLED_AT]: null, [PROGRESS]: null }), event(notice)];
}
