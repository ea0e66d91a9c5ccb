// Bringing a pod up and keeping it up: its volumes, its sandbox, then its containers in their order.
import { timestamp } from "../../model/clock.ts";
import { findCondition } from "../../model/conditions.ts";
import { type Container, type EphemeralContainer, type Pod, Secret } from "../../model/generated/core-v1.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { isLoading } from "../environment/inputs.ts";
import { planHostname } from "../environment/names.ts";
import { planProcess } from "../environment/process.ts";
import type { Image } from "../images/images.ts";
import { planMounts, planVolumes } from "../volumes/plan.ts";
import type { VolumeInputs } from "../volumes/volumes.ts";
import { graceSecondsOf, planStop } from "./ending.ts";
import { type Facts, taskName } from "./facts.ts";
import { containerLimits, oomScoreAdjustment } from "./limits.ts";
import type { Plan } from "./plan.ts";
import { isOutOfSize, planLimits, restartsToResize } from "./resize.ts";
import { waitOnReturn } from "./returning.ts";
import type { ContainerView, NextRun, PodView } from "./view.ts";

/** How long a failed pull shows as ErrImagePull before it shows as ImagePullBackOff. Tools wait for either. */
const PULL_ERROR_SHOWN_MS = 5000;

interface Context {
  readonly view: PodView;
  readonly plan: Plan;
  readonly facts: Facts;
  readonly world: World;
  readonly inputs: VolumeInputs;
}

export function planRunning(view: PodView, plan: Plan, facts: Facts, world: World): void {
  const { pod, sandbox, containers, awaitedInit } = view;
  const address = pod.spec.hostNetwork ? facts.node.address : sandbox?.address;
  const context = { view, plan, facts, world, inputs: facts.inputs(pod, world, address ? [address] : []) };
  for (const container of containers) tend(context, container);
  const away = !sandbox || containers.some(({ next }) => next) ? waitOnReturn(view, facts, world) : undefined;
  if (away) return plan.trouble(away);
  const hasVolumes = planPodVolumes(context);
  if (!sandbox) return void (hasVolumes && planSandbox(context));
  if (planLimits(view, plan) || !hasVolumes) return;

  const reached = awaitedInit ? containers.indexOf(awaitedInit) : Infinity;
  // One at a time, as upstream: some pods hold their other containers back with the postStart hook of the first.
  let isBusy = false;
  for (const [position, container] of containers.entries()) {
    // A pod that is stuck can still be debugged.
    const hasItsTurn = container.role === "ephemeral" || (position <= reached && !isBusy);
    const steps = plan.steps.length;
    if (container.next && hasItsTurn) planStart(context, container, container.next);
    isBusy ||= container.isStarting || plan.steps.length > steps || isFirstPull(view, container);
  }
  for (const { conditionType } of pod.spec.readinessGates ?? []) {
    if (findCondition(pod.status?.conditions, conditionType)?.status === "True") continue;
    plan.waitFor("ReadinessGateClosed", `The pod's condition ${conditionType}, a readiness gate, is not True.`);
  }
}

function isFirstPull({ tasks }: PodView, { spec }: ContainerView): boolean {
  const task = tasks.get(taskName("image", spec));
  return !!task && !task.failure;
}

/** Keeps the volumes up to date. Returns whether containers can start on them. */
function planPodVolumes({ view: { pod, sandbox }, plan, facts, world, inputs }: Context): boolean {
  const volumes = planVolumes(pod, inputs);
  const isApplied = world.read(facts.appliedVolumes, pod.metadata.uid) === volumes.plan.digest;
  if (volumes.wait && !isLoading(volumes.wait)) {
    plan.notices.push({ type: "Warning", reason: "FailedMount", message: volumes.wait.message });
  }
  // A pod that has had all of its volumes once goes on with their last content.
  if (volumes.wait && !sandbox) return (blocked(plan, volumes.wait), false);
  if (!isApplied) {
    const step = { type: "volumes", pod, plan: volumes.plan, notices: volumes.notices } as const;
    plan.attempt(step, "MountingVolumes", "Setting up the pod's volumes");
  }
  return isApplied;
}

function planSandbox({ view: { pod, containers }, plan, facts }: Context): void {
  const { value: hostname, wait } = planHostname(pod, facts.node);
  if (wait) {
    plan.notices.push({ type: "Warning", reason: "FailedCreatePodSandBox", message: wait.message });
    return plan.trouble(wait);
  }
  if (containers.some(({ running }) => running)) return;
  plan.attempt({ type: "sandbox", pod, hostname }, "CreatingSandbox", "Setting up the pod's network");
}

function blocked(plan: Plan, wait: Wait): void {
  if (isLoading(wait)) plan.waitFor(wait.reason, wait.message);
  else plan.trouble(wait);
}

/** Looks after a container that runs. */
function tend({ view, plan }: Context, container: ContainerView): void {
  const { pod, sandbox, nowMs } = view;
  const { spec, role, running, health, isStarting, hasStarted, isReady } = container;
  if (!running) return;
  const { name } = spec;
  const killAtMs = nowMs + (health.failure?.graceSeconds ?? graceSecondsOf(pod)) * 1000;
  const restart = (message: string): void => planStop(view, container, plan, { cause: "changed", message, killAtMs });
  if (health.failure)
    return planStop(view, container, plan, { cause: "unhealthy", message: health.failure.message, killAtMs });
  if (running.sandboxId !== sandbox?.id) return restart("Pod sandbox changed, it will be killed and re-created.");
  if (running.image !== spec.image) return restart(`Container ${name} definition changed, will be restarted`);
  if (isOutOfSize(container) && restartsToResize(container))
    return restart(`Container ${name} resize requires restart`);

  if (isStarting && spec.lifecycle?.postStart) {
    const deadline = timestamp(view.tasks.get(taskName("start", spec))?.deadlineMs ?? nowMs);
    return plan.waitFor(
      "PostStartHookRunning",
      `The postStart hook of container ${name} has not finished. It has until ${deadline}.`,
    );
  }
  if (!health.isProbed && (spec.startupProbe ?? spec.livenessProbe ?? spec.readinessProbe)) {
    plan.steps.push({ type: "probe", pod, container: spec, run: running, hasStarted });
  }
  const probe = hasStarted ? "Readiness" : "Startup";
  const subject = `The ${probe.toLowerCase()} probe of container ${name}`;
  if (role === "init") plan.waitFor("InitContainerRunning", `Init container ${name} has not finished.`);
  else if (!isReady && health.complaint === undefined)
    plan.waitFor(`${probe}ProbePending`, `${subject} has not passed yet.`);
  else if (!isReady)
    plan.trouble({ reason: `${probe}ProbeFailing`, message: `${subject} fails: ${health.complaint}`, on: [] });
}

function planStart(context: Context, container: ContainerView, next: NextRun): void {
  const { view, plan, facts, world } = context;
  const { spec, latest } = container;
  if (next.backOff && next.backOff.untilMs > view.nowMs) {
    const { delayMs, untilMs } = next.backOff;
    const pod = describe(view.pod);
    const ended = `Container ${spec.name} exited with code ${latest?.exit?.code} (${latest?.exit?.reason})`;
    const backOff = `back-off ${duration(delayMs)} restarting failed container=${spec.name} pod=${pod}`;
    plan.heldBack.set(spec.name, { reason: "CrashLoopBackOff", message: backOff });
    warn(context, spec, "BackOff", `Back-off restarting failed container ${spec.name} in pod ${pod}`);
    const message = `${ended}. It is started again at ${timestamp(untilMs)}.`;
    return plan.trouble({ reason: "CrashLoopBackOff", message, on: [], deadlineMs: untilMs });
  }
  const chosen = world.read(facts.images, `${view.pod.metadata.uid}/${spec.name}`);
  if (chosen && chosen.name === spec.image && chosen.restartCount === next.restartCount) {
    planCreation(context, spec, next, chosen.image);
  } else planImage(context, spec, next);
}

function planImage(context: Context, container: Container, { restartCount }: NextRun): void {
  const {
    view: { pod, nowMs },
    plan,
    inputs,
  } = context;
  const secrets = (pod.spec.imagePullSecrets ?? []).flatMap(({ name }) => (name ? inputs.secret(name) : []));
  // A restart from the node's own copy needs no secret, and must not wait for an API that is away.
  const mayPull = restartCount === 0 || container.imagePullPolicy === "Always";
  if (mayPull && secrets.some(({ state }) => state === "loading")) {
    return plan.waitFor(`${Secret.kind}Loading`, "The pod's image pull secrets have not been read yet.");
  }
  const pullSecrets = secrets.flatMap((secret) => (secret.state === "present" ? secret.value : []));
  const step = { type: "image", pod, container, restartCount, pullSecrets } as const;
  const failure = plan.attempt(
    step,
    "PullingImage",
    `Getting image "${container.image}" for container ${container.name}`,
  );
  if (!failure) return;
  const backOffAtMs = failure.count > 1 ? 0 : failure.atMs + PULL_ERROR_SHOWN_MS;
  plan.revisitAt(backOffAtMs);
  if (failure.reason !== "ErrImagePull" || nowMs < backOffAtMs) return void plan.heldBack.set(container.name, failure);
  const message = `Back-off pulling image "${container.image}"`;
  plan.heldBack.set(container.name, {
    reason: "ImagePullBackOff",
    message: `${message}: ErrImagePull: ${failure.message}`,
  });
  plan.notices.push({ type: "Normal", reason: "BackOff", message, fieldPath: fieldPathOf(pod, container) });
  warn(context, container, "Failed", "Error: ImagePullBackOff");
}

function planCreation(
  context: Context,
  container: Container,
  { restartCount, crashStreak }: NextRun,
  image: Image,
): void {
  const { view, plan, facts, inputs } = context;
  const { pod } = view;
  const { name, resources } = container;
  const misconfigured = (wait: Wait): void => {
    blocked(plan, { ...wait, message: `Container ${name} cannot be created: ${wait.message}` });
    if (isLoading(wait)) return;
    plan.heldBack.set(name, { reason: "CreateContainerConfigError", message: wait.message });
    warn(context, container, "Failed", `Error: ${wait.message}`);
  };
  const process = planProcess(pod, container, { image: image.config, hostname: view.sandbox?.hostname ?? "" }, inputs);
  if (process.wait) return misconfigured(process.wait);
  const mounts = planMounts(pod, container, process.value.variables);
  if (mounts.wait) return misconfigured(mounts.wait);

  const { targetContainerName } = container as EphemeralContainer;
  const target = view.containers.find((other) => other.spec.name === targetContainerName)?.running?.id;
  if (targetContainerName && !target) {
    return misconfigured({
      reason: "TargetNotRunning",
      message: `its target container ${targetContainerName} is not running`,
      on: [],
    });
  }
  const given = container.image ?? "";
  const imageName = image.names.find((full) => full.includes(given)) ?? image.names[0] ?? given;
  const origin = { podUid: pod.metadata.uid, name, restartCount, crashStreak, resources };
  const spec = {
    origin: { ...origin, image: given, imageName, imageId: image.repoDigest },
    container,
    podSecurity: pod.spec.securityContext,
    image,
    process: process.value,
    limits: containerLimits(pod, container),
    oomScoreAdjustment: oomScoreAdjustment(pod, container, facts.node.allocatable["memory"]),
    target,
  };
  const step = { type: "start", pod, container, spec, mounts: mounts.value } as const;
  const failure = plan.attempt(step, "CreatingContainer", `Creating container ${name}`);
  if (failure) plan.heldBack.set(name, failure);
}

function warn({ view, plan }: Context, container: Container, reason: string, message: string): void {
  plan.notices.push({ type: "Warning", reason, message, fieldPath: fieldPathOf(view.pod, container) });
}

export function fieldPathOf({ spec }: Pod, { name }: Container): string {
  const lists = ["initContainers", "ephemeralContainers"] as const;
  return `spec.${lists.find((list) => spec[list]?.some((other) => other.name === name)) ?? "containers"}{${name}}`;
}

function describe({ metadata: { name, namespace, uid } }: Pod): string {
  return `${name}_${namespace}(${uid})`;
}

function duration(ms: number): string {
  return ms < 60_000 ? `${ms / 1000}s` : `${Math.floor(ms / 60_000)}m${(ms % 60_000) / 1000}s`;
}
