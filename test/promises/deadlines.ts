// Promise 2: whatever hangs, a deleted pod goes and a node's heart beats.
import { type Checker, claimsOf, isFinished, isLeaving, nameOf, outlasting } from "./view.ts";

const FORCED_WITHIN_MS = 30_000;
const HEARTBEAT_WITHIN_MS = 12_000;

/** A hung volume is not taken from under a pod that stays. One that has an address has had its volumes. */
const keepsVolumeOf = (pod, other) =>
  !isLeaving(other) &&
  !isFinished(other) &&
  other.status.podIP &&
  other.spec.nodeName === pod.spec.nodeName &&
  other.metadata.namespace === pod.metadata.namespace &&
  claimsOf(other).some((name) => claimsOf(pod).includes(name));

function* suspects(view) {
  for (const pod of view.list("pods")) {
    const { uid, deletionGracePeriodSeconds, finalizers } = pod.metadata;
    if (!isLeaving(pod) || (deletionGracePeriodSeconds === 0 && finalizers?.length > 0)) continue;
    if (view.list("pods").some((other) => keepsVolumeOf(pod, other))) continue;
    const limitMs = pod.spec.terminationGracePeriodSeconds * 1000 + FORCED_WITHIN_MS;
    yield { key: uid, limitMs, node: pod.spec.nodeName, complaint: `${nameOf(pod)} has been Terminating` };
  }
  for (const { metadata, spec } of view.list("leases.coordination.k8s.io")) {
    if (metadata.namespace !== "kube-node-lease") continue;
    const { name: node } = metadata;
    yield { key: node + spec.renewTime, limitMs: HEARTBEAT_WITHIN_MS, node, complaint: `${node} has had no heartbeat` };
  }
}

export const everyStepHasADeadline = (): Checker => ({ promise: "2", look: outlasting(suspects) });
