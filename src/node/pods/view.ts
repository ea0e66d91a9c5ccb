// One pod as the node sees it: its object and the node's facts, put together container by container.
import type { Container, ContainerStatus, Pod } from "../../model/generated/core-v1.ts";
import { backOffMs } from "../../model/clock.ts";
import { getOwn } from "../../model/json.ts";
import { containerStatusesOf, isSidecar } from "../../model/pod.ts";
import type { World } from "../../reconcile/world.ts";
import { type Run, runsByPod, type Sandbox } from "../runtime/runtime.ts";
import { type Facts, type Health, type PodRecord, type Task, taskName, tasksByPod } from "./facts.ts";

export const FIRST_BACK_OFF_MS = 10_000;
export const LONGEST_BACK_OFF_MS = 300_000;
/** A run that lasts this long wipes out the crashes before it. */
const STABLE_RUN_MS = 600_000;

export interface ContainerView {
  readonly spec: Container;
  readonly role: "init" | "sidecar" | "app" | "ephemeral";
  readonly latest?: Run;
  readonly previous?: Run;
  /** Of the latest run. */
  readonly health: Health;
  /** The latest run, unless that has ended. */
  readonly running?: Run;
  /** Whether it is being created, or its postStart hook is going on. */
  readonly isStarting: boolean;
  readonly hasStarted: boolean;
  readonly isReady: boolean;
  /** Set if it is to run, now or after a back-off, once the containers before it let it. */
  readonly next?: NextRun;
}

export interface NextRun {
  readonly restartCount: number;
  readonly crashStreak: number;
  readonly backOff?: { readonly delayMs: number; readonly untilMs: number };
}

export interface PodView {
  /** With the resources that the node has allocated, in place of those that are asked for. */
  readonly pod: Pod;
  readonly record: PodRecord;
  readonly nowMs: number;
  readonly sandbox?: Sandbox;
  readonly tasks: ReadonlyMap<string, Task>;
  /** Init containers and sidecars in their order, then the ordinary ones, then the ephemeral. */
  readonly containers: readonly ContainerView[];
  /** The init container or sidecar for which all those after it wait. */
  readonly awaitedInit?: ContainerView;
}

export function observe(subject: Pod, record: PodRecord, facts: Facts, world: World): PodView {
  const pod = withAllocation(subject, record);
  const { uid } = pod.metadata;
  const tasks = new Map(world.search(facts.tasks, tasksByPod, uid).map((task) => [task.name, task]));
  const sandbox = world.read(facts.sandboxes, uid);
  const runs = world.search(facts.runs, runsByPod, uid).toSorted((a, b) => b.restartCount - a.restartCount);
  const isCurrent = (run: Run | undefined): boolean => !!run && (!sandbox || run.sandboxId === sandbox.id);

  const viewOf = (spec: Container, role: ContainerView["role"]): ContainerView => {
    const [latest, previous] = runs.filter(({ name }) => name === spec.name);
    const health = (latest && world.read(facts.health, latest.id)) ?? {};
    const running = latest?.exit ? undefined : latest;
    const isStarting = tasks.get(taskName("start", spec))?.deadlineMs !== undefined;
    // A new agent goes by what the last one published until its own probes have spoken, so nothing flaps.
    const published = running && publishedStatus(pod, running);
    const isHooked = isStarting && !!spec.lifecycle?.postStart;
    const hasStarted = !!running && !isHooked && (!spec.startupProbe || (health.started ?? !!published?.started));
    const isReady = hasStarted && !health.failure && (!spec.readinessProbe || (health.ready ?? !!published?.ready));
    const container = { spec, role, latest, previous, health, running, isStarting, hasStarted, isReady };
    return { ...container, next: record.ending ? undefined : nextRun(pod, container, isCurrent(latest)) };
  };
  const inits = (pod.spec.initContainers ?? []).map((spec) => viewOf(spec, isSidecar(spec) ? "sidecar" : "init"));
  const apps = pod.spec.containers.map((spec) => viewOf(spec, "app"));
  const ephemerals = (pod.spec.ephemeralContainers ?? []).map((spec) => viewOf(spec, "ephemeral"));

  // A container that has run in this sandbox shows that all before it had their turn, even if a sidecar is down now.
  const reached = [...inits, ...apps].findLastIndex(({ latest }) => isCurrent(latest));
  const isDone = ({ role, latest, hasStarted }: ContainerView): boolean =>
    isCurrent(latest) && (role === "sidecar" ? hasStarted : latest?.exit?.code === 0);
  const awaitedInit = inits.find((container, position) => position >= reached && !isDone(container));
  const containers = [...inits, ...apps, ...ephemerals];
  return { pod, record, nowMs: world.nowMs, sandbox, tasks, containers, awaitedInit };
}

export function withAllocation(pod: Pod, { allocated }: PodRecord): Pod {
  const allocate = (container: Container): Container => ({
    ...container,
    resources: getOwn(allocated, container.name),
  });
  const { initContainers, containers } = pod.spec;
  const spec = { ...pod.spec, initContainers: initContainers?.map(allocate), containers: containers.map(allocate) };
  return { ...pod, spec };
}

export function containerIdOf(run: Run): string {
  return `underway://${run.id}`;
}

function publishedStatus(pod: Pod, run: Run): ContainerStatus | undefined {
  return containerStatusesOf(pod).find(({ containerID }) => containerID === containerIdOf(run));
}

function nextRun(pod: Pod, container: ContainerView, isInThisSandbox: boolean): NextRun | undefined {
  const { spec, latest, health } = container;
  if (!latest) return { restartCount: 0, crashStreak: 0 };
  if (!latest.exit || !runsAgain(pod, container, isInThisSandbox)) return undefined;
  const restartCount = latest.restartCount + 1;
  // Neither a change to its spec nor a restart of the node is the container's fault.
  if (!isInThisSandbox || latest.image !== spec.image || health.stopping?.cause === "changed") {
    return { restartCount, crashStreak: 0 };
  }
  const crashes = latest.exit.finishedAtMs - latest.startedAtMs >= STABLE_RUN_MS ? 0 : latest.crashStreak;
  if (crashes === 0) return { restartCount, crashStreak: 1 };
  const delayMs = backOffMs(crashes, FIRST_BACK_OFF_MS, LONGEST_BACK_OFF_MS);
  return { restartCount, crashStreak: crashes + 1, backOff: { delayMs, untilMs: latest.exit.finishedAtMs + delayMs } };
}

function runsAgain({ spec }: Pod, { role, latest, health }: ContainerView, isInThisSandbox: boolean): boolean {
  const policy = spec.restartPolicy ?? "Always";
  const hasFailed = latest?.exit?.code !== 0;
  switch (role) {
    case "ephemeral":
      return false;
    case "sidecar":
      return true;
    case "init":
      // What an init container did to the sandbox has to be done again in a new one.
      return health.stopping?.cause === "changed" || (hasFailed ? policy !== "Never" : !isInThisSandbox);
    case "app":
      if (policy === "Always" || health.stopping?.cause === "changed") return true;
      return policy === "OnFailure" && (hasFailed || health.stopping?.cause === "unhealthy");
  }
}

/** Whether the pod has done all that it ever will, sidecars aside. */
export function hasRunItsCourse({ containers }: PodView): boolean {
  const isOver = ({ latest, next }: ContainerView): boolean => !!latest?.exit && !next;
  return (
    containers.some(
      (container) => container.role === "init" && isOver(container) && container.latest?.exit?.code !== 0,
    ) || containers.filter(({ role }) => role === "app").every(isOver)
  );
}

/** Whether an ending pod has nothing running, and nothing that might still come to run. */
export function hasStopped({ record, containers }: PodView): boolean {
  return !!record.ending && containers.every(({ running, isStarting }) => !running && !isStarting);
}
