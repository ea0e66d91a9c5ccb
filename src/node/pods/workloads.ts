// Finds the container that a request for logs or a stream means. The refusals are worded as upstream's.
import type { Pod } from "../../model/generated/core-v1.ts";
import { keyOf } from "../../model/object.ts";
import { allContainers } from "../../model/pod.ts";
import { badRequest, statusError } from "../../model/status.ts";
import type { ReadonlyTable } from "../../model/table.ts";
import { type Run, runsByPod, type Runtime, untilEnded } from "../runtime/runtime.ts";
import type { ContainerName, PodName, Workloads } from "../streams/workloads.ts";

export function workloadsOf(pods: ReadonlyTable<Pod>, runtime: Runtime): Workloads {
  const podOf = ({ namespace, pod: name }: PodName): Pod => {
    const pod = pods.get(keyOf({ namespace, name }));
    if (!pod) throw statusError("NotFound", `pod "${name}" does not exist`);
    return pod;
  };
  /** The latest first. */
  const runsOf = (target: ContainerName): Run[] =>
    runtime.runs
      .lookup(runsByPod, podOf(target).metadata.uid)
      .filter(({ name }) => name === target.container)
      .toSorted((a, b) => b.restartCount - a.restartCount);
  const runningOf = (target: ContainerName): Run => {
    const [run] = runsOf(target);
    if (!run || run.exit) throw statusError("NotFound", `container not found ("${target.container}")`);
    return run;
  };
  /** One promise a run, however often its log is read. */
  const ends = new Map<string, Promise<void>>();
  const endOf = ({ id }: Run): Promise<void> => {
    const end = ends.get(id) ?? untilEnded(runtime, id).finally(() => ends.delete(id));
    ends.set(id, end);
    return end;
  };

  return {
    exec: async (target, command, console) => runtime.exec(runningOf(target).id, command, console),
    attach: async (target, console) => runtime.attach(runningOf(target).id, console),
    async connect(target, port) {
      const { uid } = podOf(target).metadata;
      if (!runtime.sandboxes.get(uid)) throw statusError("NotFound", `pod "${target.pod}" is not running`);
      return runtime.connect(uid, port);
    },
    log(target, previous) {
      const { spec, status } = podOf(target);
      const named = `container "${target.container}" in pod "${target.pod}"`;
      if (!allContainers(spec).some(({ name }) => name === target.container))
        throw badRequest(`${named} is not available`);
      const statuses = [
        status?.initContainerStatuses,
        status?.containerStatuses,
        status?.ephemeralContainerStatuses,
      ].flat();
      const waiting = statuses.find((other) => other?.name === target.container)?.state?.waiting;
      const [latest, before] = runsOf(target);
      // While a container waits to run again, its status gives its latest run as the previous one.
      const run = previous && !(waiting && latest?.exit) ? before : latest;
      if (!run && previous) throw badRequest(`previous terminated ${named} not found`);
      if (!run) throw badRequest(`${named} is waiting to start: ${causeOf(waiting?.reason)}`);
      return { path: runtime.logPath(run.id), ended: endOf(run) };
    },
  };
}

function causeOf(reason = "ContainerCreating"): string {
  if (reason === "ErrImagePull") return "image can't be pulled";
  return reason === "ImagePullBackOff" ? "trying and failing to pull image" : reason;
}
