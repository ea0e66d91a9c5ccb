// Carries out the steps that decisions return. None of them is awaited, so no pod holds up another.
import type { Client } from "../../client/client.ts";
import { type Clock, sleep, unlessAborted } from "../../model/clock.ts";
import { type Container, Node, type Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted, keyOf } from "../../model/object.ts";
import { type Log, messageOf } from "../../model/log.ts";
import { hostPortsOf } from "../../model/placement.ts";
import { claimsOf, UNMOUNT_FORCED } from "../../model/pod.ts";
import type { Notice } from "../../reconcile/controller.ts";
import { EventRecorder } from "../../reconcile/events.ts";
import type { NodeStorage } from "../claims/index.ts";
import { hostsFile, resolvConf } from "../environment/names.ts";
import type { Images } from "../images/images.ts";
import type { PodNetwork } from "../network/network.ts";
import type { Gauge } from "../pressure/gauge.ts";
import { ConfigError, type Runtime } from "../runtime/runtime.ts";
import type { NodeSettings } from "../settings.ts";
import type { Volumes } from "../volumes/volumes.ts";
import { allocationOf, dependsOnNodeObject, occupants, rejectionOf } from "./admission.ts";
import type { PodStep } from "./decide.ts";
import { inputOf, type NodeFacts, type Step, type StepOf, taskName } from "./facts.ts";
import { podLimits } from "./limits.ts";
import type { PodMeter } from "./meter.ts";
import { Minder } from "./minder.ts";
import { Puller } from "./puller.ts";
import type { Roster } from "./roster.ts";
import { fieldPathOf } from "./running.ts";
import { Tasks } from "./tasks.ts";

/** The name under which tools look for a node's Events. */
export const COMPONENT = "kubelet";

const STEP_TIMEOUT_MS = 120_000;
const POST_START_TIMEOUT_MS = 600_000;
const EVICTION_GRACE_MS = 1000;
const UNMOUNT_PATIENCE_MS = 20_000;
const CUT_OFF_RETRY_MS = 2000;
const RETRY_MS = [250, 30_000] as const;

export interface PerformerParts {
  readonly settings: Pick<NodeSettings, "name" | "profile">;
  readonly node: NodeFacts;
  readonly roster: Roster;
  readonly meter: PodMeter;
  readonly runtime: Runtime;
  readonly images: Images;
  readonly volumes: Volumes;
  readonly storage: NodeStorage;
  readonly network: PodNetwork;
  readonly gauge: Pick<Gauge, "pressures" | "look">;
  readonly client: Client;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
}

export class Performer {
  readonly tasks: Tasks;
  readonly minder: Minder;
  readonly puller: Puller;
  readonly #parts: PerformerParts;
  readonly #events: EventRecorder;
  /** By pod UID, the notices of the latest decision. */
  readonly #noticed = new Map<string, string[]>();

  constructor(parts: PerformerParts) {
    const { client, clock, settings, node, signal } = parts;
    this.#parts = parts;
    this.#events = new EventRecorder(client, clock, { component: COMPONENT, host: settings.name });
    this.tasks = new Tasks(clock, signal);
    this.minder = new Minder({ ...parts, nodeAddress: node.address, profile: settings.profile, tell: this.#tell });
    this.puller = new Puller({ ...parts, profile: settings.profile, tasks: this.tasks, tell: this.#tell });
  }

  perform(step: PodStep): void {
    const { pod } = step;
    const { runtime, roster, meter } = this.#parts;
    switch (step.type) {
      case "notify":
        return this.#notify(pod, step.notices);
      case "record":
        if (step.change.ending?.verdict) this.#events.record(pod, { type: "Normal", ...step.change.ending.verdict });
        if (step.change.forcedUnmount)
          this.#events.record(pod, { type: "Warning", reason: UNMOUNT_FORCED, message: step.change.forcedUnmount });
        return roster.update(pod, step.change);
      case "probe":
        return this.minder.probe(step);
      case "stop":
        return this.minder.stop(step);
      case "cancel":
        return this.tasks.cancel(pod.metadata.uid, step.task);
      case "image":
        return this.puller.get(step);
      case "start":
        return this.#start(step);
      case "admit":
        return this.#run(step, "FailedAdmission", (signal) => this.#admit(pod, signal));
      case "volumes":
        for (const notice of step.notices) this.#events.record(pod, notice);
        return this.#run(step, "FailedMount", (signal) => this.#parts.volumes.apply(step.plan, signal));
      case "sandbox":
        return this.#run(step, "FailedCreatePodSandBox", (signal) =>
          meter.time("run_podsandbox", () => this.#createSandbox(step, signal)),
        );
      case "resize":
        return this.#run(step, "ResizeError", () =>
          meter.time("update_container", () => runtime.resize(pod.metadata.uid, podLimits(pod), step.runs)),
        );
      case "cutOff":
        return this.#run(step, "FailedKillPod", (signal) => this.#cutOff(pod, signal));
      case "tearDown":
        return this.#run(step, "FailedKillPod", () => this.#tearDown(pod));
      case "forget":
        return this.#run(step, "FailedRemovePod", () => this.#forget(pod));
    }
  }

  /** A pod that is ending anyway is only hurried, and keeps its outcome. */
  evict(pod: Pod, message: string, { isDisruption }: { isDisruption: boolean }): void {
    const { roster, clock, log } = this.#parts;
    const record = roster.records.get(keyOf(pod.metadata));
    if (record?.pod.metadata.uid !== pod.metadata.uid || record.isTornDown) return;
    const verdict = { reason: "Evicted", message };
    const ending = record.ending ?? { sinceMs: clock.nowMs(), verdict, isDisruption };
    log.warn("evicting a pod", { pod: keyOf(pod.metadata), cause: message });
    this.#events.record(pod, { type: "Warning", ...verdict });
    roster.updateUrgently(pod, { ending: { ...ending, killAtMs: clock.nowMs() + EVICTION_GRACE_MS } });
  }

  /** Removes what belongs to no pod that the node has a record of. A power cut can leave that behind. */
  async removeLeftovers(): Promise<void> {
    const { roster, runtime, volumes, network, log } = this.#parts;
    const known = new Set(roster.records.all().map(({ pod }) => pod.metadata.uid));
    await network.adopt(new Set([...runtime.sandboxes.keys()].filter((uid) => known.has(uid))));
    for (const uid of new Set([...runtime.podUids(), ...(await volumes.podUids())])) {
      if (known.has(uid)) continue;
      await runtime
        .removePod(uid)
        .then(() => volumes.tearDown(uid))
        .catch((error: unknown) => log.warn("cannot remove what is left of a pod", { uid, error: messageOf(error) }));
    }
  }

  #run(step: Step, reason: string, work: (signal: AbortSignal) => Promise<void>): void {
    const { pod } = step;
    const failed = (error: unknown): string => {
      this.#parts.log.warn("a pod's step failed", {
        pod: keyOf(pod.metadata),
        step: step.type,
        error: messageOf(error),
      });
      this.#events.record(pod, { type: "Warning", reason, message: messageOf(error) });
      return reason;
    };
    const task = { podUid: pod.metadata.uid, name: step.type, input: inputOf(step) };
    this.tasks.start({ ...task, timeoutMs: STEP_TIMEOUT_MS, retryMs: RETRY_MS, work, failed });
  }

  async #admit(pod: Pod, signal: AbortSignal): Promise<void> {
    const { client, clock, roster, node, settings, gauge } = this.#parts;
    // Read afresh, because the scheduler may have seen a label that no watch has brought here yet.
    const object = dependsOnNodeObject(pod)
      ? await unlessAborted(client.get(Node, { name: settings.name }), signal)
      : undefined;
    if (roster.records.get(keyOf(pod.metadata))) return;
    const allocatable = { ...object?.status?.allocatable, ...node.allocatable };
    // A refusal is final, so it does not go by a reading from before the last eviction took effect.
    if (gauge.pressures.size > 0) gauge.look();
    const room = { node: object, allocatable, pressures: [...gauge.pressures.keys()].toSorted() };
    const rejection = isBeingDeleted(pod) ? undefined : rejectionOf(pod, room, occupants(roster.records.all(), pod));
    const record = { pod, admittedAtMs: clock.nowMs(), allocated: allocationOf(pod) };
    if (!rejection) return roster.add(record);
    const verdict = { ...rejection, message: `Pod was rejected: ${rejection.message}` };
    roster.add({ ...record, ending: { sinceMs: clock.nowMs(), verdict }, isRejected: true, isTornDown: true });
    this.#events.record(pod, { type: "Warning", ...rejection });
  }

  #createSandbox({ pod, hostname }: StepOf<"sandbox">, signal: AbortSignal): Promise<void> {
    const { runtime, network, node } = this.#parts;
    const { hostNetwork = false, hostIPC: hostIpc = false, hostPID, shareProcessNamespace } = pod.spec;
    const podUid = pod.metadata.uid;
    const processes = hostPID ? "node" : shareProcessNamespace ? "pod" : "container";
    const ownUsers = pod.spec.hostUsers === false;
    const spec = { podUid, hostname, hostNetwork, hostIpc, ownUsers, processes, limits: podLimits(pod) } as const;
    const hostPorts = hostPortsOf(pod).map(({ protocol = "TCP", hostIP, hostPort, containerPort }) => ({
      protocol,
      hostIP,
      hostPort,
      containerPort,
    }));
    return runtime.createSandbox(spec, async (namespacePath) => {
      const { address } = namespacePath ? await network.attach(podUid, namespacePath, hostPorts, signal) : {};
      return { address, hosts: hostsFile(pod, address ? [address] : [], node), resolvConf: resolvConf(pod, node) };
    });
  }

  #start(step: StepOf<"start">): void {
    const { pod, container, spec } = step;
    const { runtime, volumes, meter } = this.#parts;
    this.tasks.start({
      podUid: pod.metadata.uid,
      name: taskName("start", container),
      input: inputOf(step),
      timeoutMs: container.lifecycle?.postStart ? POST_START_TIMEOUT_MS : STEP_TIMEOUT_MS,
      retryMs: RETRY_MS,
      work: async (signal) => {
        const mounts = await volumes.mounts(pod.metadata.uid, container.name, step.mounts);
        const run = await meter.time(
          "start_container",
          () => runtime.start({ ...spec, mounts }, signal),
          ({ exit }) => exit?.reason === "StartError",
        );
        this.#tell(pod, container, "Normal", "Created", `Created container: ${container.name}`);
        if (run.exit) return this.#tell(pod, container, "Warning", "Failed", `Error: ${run.exit.message}`);
        this.#tell(pod, container, "Normal", "Started", `Started container ${container.name}`);
        await this.minder.postStart({ pod, container, run }, signal);
      },
      failed: (error) => {
        this.#tell(pod, container, "Warning", "Failed", `Error: ${messageOf(error)}`);
        return error instanceof ConfigError ? "CreateContainerConfigError" : "CreateContainerError";
      },
    });
  }

  async #cutOff(pod: Pod, signal: AbortSignal): Promise<void> {
    const names = await this.#parts.storage.stager.cutOff(pod.metadata.uid, signal);
    if (names.length === 0) return sleep(this.#parts.clock, CUT_OFF_RETRY_MS, signal);
    const forcedUnmount = `Its containers outlived SIGKILL, so volume ${names.join(", ")} was unmounted from under them.`;
    this.perform({ type: "record", pod, change: { forcedUnmount } });
  }

  /** In this order: no address is reused while a link has it, and no volume is released while a process could write to it. */
  async #tearDown(pod: Pod): Promise<void> {
    const { runtime, network, volumes, roster, meter, clock } = this.#parts;
    const { uid } = pod.metadata;
    await meter.time("stop_podsandbox", () => runtime.removeSandbox(uid));
    await network.detach(uid);
    // Its address may be what another pod has found none of.
    this.tasks.retryNow("sandbox");
    await volumes.tearDown(uid);
    roster.update(
      pod,
      claimsOf(pod).length > 0 ? { unmountByMs: clock.nowMs() + UNMOUNT_PATIENCE_MS } : { isTornDown: true },
    );
  }

  async #forget(pod: Pod): Promise<void> {
    const { uid } = pod.metadata;
    await this.#parts.meter.time("remove_podsandbox", () => this.#parts.runtime.removePod(uid));
    this.puller.forget(pod);
    this.tasks.spans.delete(uid);
    this.#parts.roster.remove(pod);
  }

  #notify(pod: Pod, notices: readonly Notice[]): void {
    const earlier = this.#noticed.get(pod.metadata.uid) ?? [];
    const texts = notices.map((notice) => JSON.stringify(notice));
    for (const notice of notices) if (!earlier.includes(JSON.stringify(notice))) this.#events.record(pod, notice);
    if (texts.length > 0) this.#noticed.set(pod.metadata.uid, texts);
    else this.#noticed.delete(pod.metadata.uid);
  }

  readonly #tell = (pod: Pod, container: Container, type: Notice["type"], reason: string, message: string): void => {
    this.#events.record(pod, { type, reason, message, fieldPath: fieldPathOf(pod, container) });
  };
}
