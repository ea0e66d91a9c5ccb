// Carries out the steps that decisions return. None of them is awaited, so no pod holds up another.
import type { Client } from "../../client/client.ts";
import type { Clock } from "../../model/clock.ts";
import { type Container, Node, type Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted, keyOf } from "../../model/object.ts";
import { type Log, messageOf } from "../../model/log.ts";
import { allContainers } from "../../model/pod.ts";
import { Table } from "../../model/table.ts";
import type { Notice } from "../../reconcile/controller.ts";
import { EventRecorder } from "../../reconcile/events.ts";
import { hostsFile, resolvConf } from "../environment/names.ts";
import { type Image, type Images, InvalidImageName } from "../images/images.ts";
import type { PodNetwork } from "../network/network.ts";
import { ConfigError, type Runtime } from "../runtime/runtime.ts";
import type { NodeSettings } from "../settings.ts";
import type { Volumes } from "../volumes/volumes.ts";
import { allocationOf, dependsOnNodeObject, hostPortsOf, occupants, rejectionOf } from "./admission.ts";
import type { PodStep } from "./decide.ts";
import { type ChosenImage, inputOf, type NodeFacts, type Step, taskName } from "./facts.ts";
import { podLimits } from "./limits.ts";
import { Minder } from "./minder.ts";
import type { Roster } from "./roster.ts";
import { fieldPathOf } from "./running.ts";
import { Tasks } from "./tasks.ts";
import { FIRST_BACK_OFF_MS, LONGEST_BACK_OFF_MS } from "./view.ts";

/** The name under which tools look for a node's Events. */
export const COMPONENT = "kubelet";

const STEP_TIMEOUT_MS = 120_000;
const POST_START_TIMEOUT_MS = 600_000;
/** A pull that stalls fails long before this. */
const PULL_TIMEOUT_MS = 3_600_000;
const RETRY_MS = [250, 30_000] as const;

export interface PerformerParts {
  readonly settings: Pick<NodeSettings, "name" | "profile">;
  readonly node: NodeFacts;
  readonly roster: Roster;
  readonly runtime: Runtime;
  readonly images: Images;
  readonly volumes: Volumes;
  readonly network: PodNetwork;
  readonly client: Client;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
}

type StepOf<Type extends Step["type"]> = Extract<Step, { type: Type }>;

class ImageAbsent extends Error {}

export class Performer {
  readonly tasks: Tasks;
  readonly minder: Minder;
  readonly chosenImages = new Table<ChosenImage>();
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
    signal.addEventListener(
      "abort",
      parts.images.subscribe(() => this.#retryPresentImages()),
    );
  }

  perform(step: PodStep): void {
    const { pod } = step;
    const { runtime, roster } = this.#parts;
    switch (step.type) {
      case "notify":
        return this.#notify(pod, step.notices);
      case "record":
        if (step.change.ending?.verdict) this.#events.record(pod, { type: "Normal", ...step.change.ending.verdict });
        return roster.update(pod, step.change);
      case "probe":
        return this.minder.probe(step);
      case "stop":
        return this.minder.stop(step);
      case "cancel":
        return this.tasks.cancel(pod.metadata.uid, ({ name }) => name !== "tearDown" && name !== "forget");
      case "image":
        return this.#getImage(step);
      case "start":
        return this.#start(step);
      case "admit":
        return this.#run(step, "FailedAdmission", () => this.#admit(pod));
      case "volumes":
        for (const notice of step.notices) this.#events.record(pod, notice);
        return this.#run(step, "FailedMount", () => this.#parts.volumes.apply(step.plan));
      case "sandbox":
        return this.#run(step, "FailedCreatePodSandBox", () => this.#createSandbox(step));
      case "resize":
        return this.#run(step, "ResizeError", () => runtime.resize(pod.metadata.uid, podLimits(pod), step.runs));
      case "tearDown":
        return this.#run(step, "FailedKillPod", () => this.#tearDown(pod));
      case "forget":
        return this.#run(step, "FailedRemovePod", () => this.#forget(pod));
    }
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

  #run(step: Step, reason: string, work: () => Promise<void>): void {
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

  async #admit(pod: Pod): Promise<void> {
    const { client, clock, roster, node, settings } = this.#parts;
    // Read afresh, because the scheduler may have seen a label that no watch has brought here yet.
    const object = dependsOnNodeObject(pod) ? await client.get(Node, { name: settings.name }) : undefined;
    if (roster.records.get(keyOf(pod.metadata))) return;
    const allocatable = { ...object?.status?.allocatable, ...node.allocatable };
    const room = { name: settings.name, labels: object?.metadata.labels, allocatable };
    const rejection = isBeingDeleted(pod) ? undefined : rejectionOf(pod, room, occupants(roster.records.all(), pod));
    const record = { pod, admittedAtMs: clock.nowMs(), allocated: allocationOf(pod) };
    if (!rejection) return roster.add(record);
    const verdict = { ...rejection, message: `Pod was rejected: ${rejection.message}` };
    roster.add({ ...record, ending: { sinceMs: clock.nowMs(), verdict }, isRejected: true, isTornDown: true });
    this.#events.record(pod, { type: "Warning", ...rejection });
  }

  #createSandbox({ pod, hostname }: StepOf<"sandbox">): Promise<void> {
    const { runtime, network, node } = this.#parts;
    const { hostNetwork = false, hostIPC: hostIpc = false, hostPID, shareProcessNamespace } = pod.spec;
    const podUid = pod.metadata.uid;
    const processes = hostPID ? "node" : shareProcessNamespace ? "pod" : "container";
    const spec = { podUid, hostname, hostNetwork, hostIpc, processes, limits: podLimits(pod) } as const;
    return runtime.createSandbox(spec, async (namespacePath) => {
      const { address } = namespacePath ? await network.attach(podUid, namespacePath, hostPortsOf(pod)) : {};
      return { address, hosts: hostsFile(pod, address ? [address] : [], node), resolvConf: resolvConf(pod, node) };
    });
  }

  #getImage(step: StepOf<"image">): void {
    const { pod, container, restartCount } = step;
    const name = container.image ?? "";
    this.tasks.start({
      podUid: pod.metadata.uid,
      name: taskName("image", container),
      input: inputOf(step),
      timeoutMs: PULL_TIMEOUT_MS,
      retryMs: [FIRST_BACK_OFF_MS, LONGEST_BACK_OFF_MS],
      work: async (signal) => {
        const image = await this.#findOrPull(step, name, signal);
        this.chosenImages.set(`${pod.metadata.uid}/${container.name}`, { name, restartCount, image });
      },
      failed: (error) => {
        const reason =
          error instanceof InvalidImageName
            ? "InvalidImageName"
            : error instanceof ImageAbsent
              ? "ErrImageNeverPull"
              : "ErrImagePull";
        if (reason === "ErrImagePull")
          this.#tell(pod, container, "Warning", "Failed", `Failed to pull image "${name}": ${messageOf(error)}`);
        else
          this.#tell(
            pod,
            container,
            "Warning",
            reason === "InvalidImageName" ? "InspectFailed" : reason,
            messageOf(error),
          );
        this.#tell(pod, container, "Warning", "Failed", `Error: ${reason}`);
        return reason;
      },
    });
  }

  async #findOrPull(
    { pod, container, restartCount, pullSecrets }: StepOf<"image">,
    name: string,
    signal: AbortSignal,
  ): Promise<Image> {
    const { images, clock, settings } = this.#parts;
    const tell = (reason: string, message: string): void => this.#tell(pod, container, "Normal", reason, message);
    const present = images.find(name);
    if (present && container.imagePullPolicy !== "Always") {
      tell("Pulled", `Container image "${name}" already present on machine`);
      return present;
    }
    if (container.imagePullPolicy === "Never") {
      throw new ImageAbsent(`Container image "${name}" is not present with pull policy of Never`);
    }
    tell("Pulling", `Pulling image "${name}"`);
    const beganAtMs = clock.nowMs();
    try {
      const image = await images.pull(name, { pullSecrets, signal });
      const took = `${(clock.nowMs() - beganAtMs) / 1000}s`;
      tell("Pulled", `Successfully pulled image "${name}" in ${took}. Image size: ${image.sizeBytes} bytes.`);
      return image;
    } catch (error) {
      // An outage of the registry is no reason to leave down a container that has run from this very image.
      const hasRun = this.#parts.runtime.runs
        .all()
        .some((run) => run.podUid === pod.metadata.uid && run.imageId === present?.repoDigest);
      if (!present || restartCount === 0 || !hasRun || signal.aborted || settings.profile === "upstream") throw error;
      this.#tell(
        pod,
        container,
        "Warning",
        "Failed",
        `Failed to pull image "${name}", so the node's copy is used: ${messageOf(error)}`,
      );
      return present;
    }
  }

  /** An image that has come by other means, such as `image load`, ends the back-off of the pods that wait for it. */
  #retryPresentImages(): void {
    const { roster, images } = this.#parts;
    for (const { pod } of roster.records.all()) {
      for (const container of allContainers(pod.spec)) {
        this.tasks.cancel(pod.metadata.uid, ({ name, failure, deadlineMs }) => {
          const isResting = name === taskName("image", container) && failure && deadlineMs === undefined;
          return !!isResting && failure.reason !== "InvalidImageName" && !!images.find(container.image ?? "");
        });
      }
    }
  }

  #start(step: StepOf<"start">): void {
    const { pod, container, spec } = step;
    const { runtime, volumes } = this.#parts;
    this.tasks.start({
      podUid: pod.metadata.uid,
      name: taskName("start", container),
      input: inputOf(step),
      timeoutMs: container.lifecycle?.postStart ? POST_START_TIMEOUT_MS : STEP_TIMEOUT_MS,
      retryMs: RETRY_MS,
      work: async (signal) => {
        const mounts = await volumes.mounts(pod.metadata.uid, container.name, step.mounts);
        const run = await runtime.start({ ...spec, mounts }, signal);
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

  /** In this order: no address is reused while a link has it, and no volume is released while a process could write to it. */
  async #tearDown(pod: Pod): Promise<void> {
    const { runtime, network, volumes, roster } = this.#parts;
    const { uid } = pod.metadata;
    await runtime.removeSandbox(uid);
    await network.detach(uid);
    await volumes.tearDown(uid);
    roster.update(pod, { isTornDown: true });
  }

  async #forget(pod: Pod): Promise<void> {
    const { uid } = pod.metadata;
    await this.#parts.runtime.removePod(uid);
    for (const { name } of allContainers(pod.spec)) this.chosenImages.set(`${uid}/${name}`, undefined);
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
