// Idles a Service once every node says that it has carried no traffic to it for its quiet period.
import { timestamp } from "../../model/clock.ts";
import { type Node, Pod, Service } from "../../model/generated/core-v1.ts";
import {
  hasClusterIp,
  IDLE_AFTER,
  IDLED_AT,
  isIdled,
  QUIET_SERVICES,
  quietToken,
  UNIDLE_TARGETS,
} from "../../model/idling.ts";
import { isNodeReady } from "../../model/nodes.ts";
import { controllerOf } from "../../model/object.ts";
import { event } from "../../reconcile/actions.ts";
import type { Decision } from "../../reconcile/controller.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { nameOf } from "../kinds.ts";
import { realNodes } from "../node-health.ts";
import { annotate } from "./marks.ts";
import { isStaying, ownersOf, podsOf, scale, type Workload } from "./workloads.ts";

export function decideAwake(service: Service, world: World): Decision<Service> {
  const pods = podsOf(service, world);
  // A rollout, or a pod in trouble, is left to run its course.
  if (pods.length === 0 || !isQuiet(service, pods, world) || !pods.every((pod) => isStaying(pod, world))) return {};

  const workloads = new Map<string, Workload>();
  for (const pod of pods) {
    const top = ownersOf(pod, world).at(-1);
    if (!top || controllerOf(top.object)) return cannotIdle(pod, controllerOf(top?.object ?? pod)?.kind);
    workloads.set(top.object.metadata.uid, top);
  }
  const targets = [...workloads.values()];
  const listed = targets.map(({ resource: { kind, group }, object, replicas }) => {
    return { kind, name: object.metadata.name, group, replicas };
  });
  const marks = { [IDLED_AT]: timestamp(world.nowMs), [UNIDLE_TARGETS]: JSON.stringify(listed) };
  // The pods' other Services have to be able to wake them too.
  const siblings = world
    .list(Service, service.metadata.namespace, (other) => hasClusterIp(other) && !isIdled(other))
    .filter((other) => other.metadata.uid !== service.metadata.uid)
    .filter((other) => selectsOnly(other, workloads, world));
  const message = `No traffic for ${service.metadata.annotations?.[IDLE_AFTER]}: scaled ${targets.map(nameOf).join(", ")} to zero`;
  return {
    actions: [
      ...[service, ...siblings].map((each) => annotate(each, marks)),
      ...targets.map((target) => scale(target, 0, { isForced: true })),
      event({ type: "Normal", reason: "Idled", message }),
    ],
  };
}

/** The pods' own nodes must say so even if they are not ready, so that an outage idles nothing. */
function isQuiet(service: Service, pods: readonly Pod[], world: World): boolean {
  const hosts = new Set(pods.map(({ spec }) => spec.nodeName));
  const counts = (node: Node): boolean => hosts.has(node.metadata.name) || isNodeReady(node);
  const token = quietToken(service);
  const saysQuiet = (node: Node): boolean =>
    isNodeReady(node) && !!node.metadata.annotations?.[QUIET_SERVICES]?.split(",").includes(token);
  const nodes = realNodes(world).filter(counts);
  return nodes.length > 0 && nodes.every(saysQuiet);
}

function selectsOnly(service: Service, workloads: ReadonlyMap<string, Workload>, world: World): boolean {
  const pods = podsOf(service, world);
  const isTheirs = (pod: Pod): boolean => ownersOf(pod, world).some(({ object }) => workloads.has(object.metadata.uid));
  return pods.length > 0 && pods.every(isTheirs);
}

function cannotIdle(pod: Pod, ownerKind: string | undefined): Decision<Service> {
  const owner = ownerKind ? `belongs to a ${ownerKind}` : "has no controller";
  const message = `The Service is quiet, but Pod ${pod.metadata.name} ${owner}. Only Deployments, DeploymentConfigs, ReplicaSets and ReplicationControllers are idled automatically`;
  return { wait: { reason: "CannotIdle", message, on: [awaiting(Pod, pod.metadata)] } };
}
