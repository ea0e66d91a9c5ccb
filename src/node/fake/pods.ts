// A fake node's pods: each is reported to run, with an address, until it is deleted.
import { timestamp } from "../../model/clock.ts";
import { withCondition } from "../../model/conditions.ts";
import { type Container, type ContainerStatus, Pod, type PodStatus } from "../../model/generated/core-v1.ts";
import { addressIn, parseCidr } from "../../model/ip.ts";
import { isBeingDeleted, keyOf } from "../../model/object.ts";
import { isPodFinished, isSidecar } from "../../model/pod.ts";
import { type ReadonlyTable, Table } from "../../model/table.ts";
import { remove, step } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";

const CONDITIONS = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
const STOPPED = { reason: "Stopped", message: "Its node is fake, and had nothing to stop" };

export function fakePodController(
  subjects: ReadonlyTable<Pod>,
  node: { readonly address: string; readonly podCidr: string },
): Controller<Pod, "address"> {
  /** By `keyOf`, the addresses that were given and may not be in a status yet. */
  const given = new Table<string>();
  subjects.subscribe((key, pod) => pod ?? given.set(key, undefined));
  return {
    name: "kubelet",
    resource: Pod,
    subjects,

    decide(pod, world) {
      if (isBeingDeleted(pod)) {
        const isDone = pod.metadata.deletionGracePeriodSeconds === 0;
        return isDone ? {} : { actions: [remove(Pod, pod, STOPPED, { gracePeriodSeconds: 0 })] };
      }
      if (isPodFinished(pod)) return {};
      const podIP = pod.spec.hostNetwork ? node.address : (pod.status?.podIP ?? world.read(given, keyOf(pod.metadata)));
      return podIP ? { status: runningStatus(pod, node.address, podIP, world.nowMs) } : { actions: [step("address")] };
    },

    async perform(_step, { subject }) {
      const taken = new Set([...given.all(), ...subjects.all().map(({ status }) => status?.podIP)]);
      const range = parseCidr(node.podCidr);
      const all = Array.from({ length: 2 ** (32 - range.prefixLength) - 3 }, (_, offset) => offset + 2);
      const free = all.find((offset) => !taken.has(addressIn(range, offset)));
      if (free === undefined) throw new Error(`no address is left in ${node.podCidr}`);
      given.set(keyOf(subject.metadata), addressIn(range, free));
    },
  };
}

function runningStatus({ metadata, spec, status }: Pod, hostIP: string, podIP: string, nowMs: number): PodStatus {
  const startedAt = status?.startTime ?? timestamp(nowMs);
  const report = ({ name, image = "" }: Container, runs: boolean): ContainerStatus => ({
    name,
    image,
    imageID: "",
    containerID: `fake://${metadata.uid}-${name}`,
    ready: true,
    started: runs,
    restartCount: 0,
    lastState: {},
    state: runs
      ? { running: { startedAt } }
      : { terminated: { exitCode: 0, reason: "Completed", startedAt, finishedAt: startedAt } },
  });
  return {
    ...status,
    phase: "Running",
    observedGeneration: metadata.generation,
    startTime: startedAt,
    conditions: CONDITIONS.reduce(
      (all, type) => withCondition(all, { type, status: "True" }, nowMs),
      status?.conditions,
    ),
    hostIP,
    hostIPs: [{ ip: hostIP }],
    podIP,
    podIPs: [{ ip: podIP }],
    initContainerStatuses: spec.initContainers?.map((container) => report(container, isSidecar(container))),
    containerStatuses: spec.containers.map((container) => report(container, true)),
  };
}
