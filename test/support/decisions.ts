// For asking a controller what it would decide about some objects, with no API.
import { timestamp } from "../../src/model/clock.ts";
import { Node, Pod } from "../../src/model/generated/core-v1.ts";
import { freeze } from "../../src/model/json.ts";
import { apiVersionOf } from "../../src/model/object.ts";
import { worldOf } from "../../src/reconcile/snapshot.ts";

export const NOW_MS = Date.UTC(2026, 0, 1);

export const secondsAgo = (seconds) => timestamp(NOW_MS - seconds * 1000);

/** An object as the API would have stored it an hour ago, in the namespace `ns`. */
export function stored(resource, name, { metadata, ...rest } = {}) {
  const namespace = resource.namespaced ? "ns" : undefined;
  const stamps = { uid: `uid-${name}`, resourceVersion: "1", generation: 1, creationTimestamp: secondsAgo(3600) };
  return freeze({
    apiVersion: apiVersionOf(resource),
    kind: resource.kind,
    metadata: { namespace, name, ...stamps, ...metadata },
    ...rest,
  });
}

export function storedPod(name, { cpu, spec, ...rest } = {}) {
  const containers = [{ name: "main", resources: { requests: cpu ? { cpu } : {} } }];
  return stored(Pod, name, { spec: { containers, ...spec }, ...rest });
}

export function storedNode(name, { labels, spec = {}, status } = {}) {
  const metadata = { labels: { "kubernetes.io/hostname": name, ...labels } };
  return stored(Node, name, {
    metadata,
    spec,
    status: { allocatable: { cpu: "2", memory: "2Gi", pods: "10" }, ...status },
  });
}

/** The status of a pod that has been ready for this long. */
export function readyFor(seconds) {
  return { phase: "Running", conditions: [{ type: "Ready", status: "True", lastTransitionTime: secondsAgo(seconds) }] };
}

/** The decision, with its actions in one flat list, and `of(type)` to pick among them. */
export function decide(controller, subject, others = [], { nowMs = NOW_MS, foreseen, ...options } = {}) {
  const decision = controller.decide(subject, worldOf([subject, ...others], nowMs, options), foreseen);
  const flatten = (action) => (action.type === "together" ? action.actions.flatMap(flatten) : [action]);
  const actions = (decision.actions ?? []).flatMap(flatten);
  const of = (type) => actions.filter((action) => action.type === type);
  return { ...decision, actions, of, deleted: of("delete").map(({ object }) => object.metadata.name) };
}
