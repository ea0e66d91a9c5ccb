// Promise 1: every wait is explained, and ends when its cause does.
import { type Checker, conditionsOf, find, isFinished, isLeaving, isReady, nameOf, outlasting } from "./view.ts";

const hasReplicas = ({ spec, status }) => (status?.readyReplicas ?? 0) >= spec.replicas;
const hasEnded = (job) => conditionsOf(job).some(({ type }) => type === "Complete" || type === "Failed");

/** By collection, whether an object that is not being deleted has reached its spec. */
export const HAS_ARRIVED = {
  pods: (pod) => isReady(pod) || isFinished(pod),
  // One that no pod wants yet waits too, and has to say so.
  persistentvolumeclaims: ({ status }) => status?.phase === "Bound",
  namespaces: () => true,
  "deployments.apps": hasReplicas,
  "statefulsets.apps": hasReplicas,
  "jobs.batch": (job) => hasEnded(job) || job.status?.ready > 0,
};

/** The conditions by which an object says what it waits for. */
export function waitsOf(object) {
  return conditionsOf(object).filter(
    ({ type, status, message }) =>
      message &&
      (type === "PodScheduled" ? status === "False" : /(Waiting|Remaining)$/.test(type) && status === "True"),
  );
}

function* suspects(view) {
  for (const [collection, hasArrived] of Object.entries(HAS_ARRIVED)) {
    for (const object of view.list(collection)) {
      if ((!isLeaving(object) && hasArrived(object)) || waitsOf(object).length > 0) continue;
      const complaint = `${nameOf(object)} has waited without saying for what`;
      yield { key: object.metadata.uid, limitMs: 5000, node: object.spec?.nodeName, complaint };
    }
  }
  for (const pod of view.list("pods")) {
    const { namespace, uid } = pod.metadata;
    const wait = waitsOf(pod).find(({ reason }) => reason === "ConfigMapMissing");
    const name = wait && /"([^"]+)" not found/.exec(wait.message)?.[1];
    if (!name || !find(view, "configmaps", name, namespace)) continue;
    const complaint = `${nameOf(pod)} has waited for the ConfigMap ${name}, which exists`;
    yield { key: `${uid}/${name}`, limitMs: 1000, node: pod.spec.nodeName, complaint };
  }
}

export const everyWaitIsExplained = (): Checker => ({ promise: "1", look: outlasting(suspects) });
