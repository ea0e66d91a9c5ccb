// Finds or pulls the image for each run of a container, as its pull policy says.
import type { Clock } from "../../model/clock.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { allContainers } from "../../model/pod.ts";
import type { Profile } from "../../model/profile.ts";
import { REGISTRY_HOSTS } from "../../model/registry.ts";
import { Table } from "../../model/table.ts";
import { InvalidImageName, parseReference } from "../../model/image-reference.ts";
import type { Image, Images } from "../images/images.ts";
import { runsByPod, type Runtime } from "../runtime/runtime.ts";
import { type ChosenImage, inputOf, type StepOf, taskName, type Tell } from "./facts.ts";
import type { PodMeter } from "./meter.ts";
import type { Roster } from "./roster.ts";
import type { Tasks } from "./tasks.ts";
import { FIRST_BACK_OFF_MS, LONGEST_BACK_OFF_MS } from "./view.ts";

/** A pull that stalls fails long before this. */
const PULL_TIMEOUT_MS = 3_600_000;

interface PullerParts {
  readonly images: Images;
  readonly runtime: Pick<Runtime, "runs">;
  readonly roster: Roster;
  readonly tasks: Tasks;
  readonly meter: PodMeter;
  readonly profile: Profile;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly tell: Tell;
}

class ImageAbsent extends Error {}

function isIntegrated(image: string): boolean {
  return REGISTRY_HOSTS.includes(parseReference(image).registry);
}

export class Puller {
  /** By `<pod UID>/<container>`. */
  readonly chosen = new Table<ChosenImage>();
  readonly #parts: PullerParts;

  constructor(parts: PullerParts) {
    this.#parts = parts;
    parts.signal.addEventListener(
      "abort",
      parts.images.subscribe(() => this.#retryPresent()),
    );
  }

  get(step: StepOf<"image">): void {
    const { pod, container, restartCount } = step;
    const name = container.image ?? "";
    this.#parts.tasks.start({
      podUid: pod.metadata.uid,
      name: taskName("image", container),
      input: inputOf(step),
      timeoutMs: PULL_TIMEOUT_MS,
      retryMs: [FIRST_BACK_OFF_MS, LONGEST_BACK_OFF_MS],
      work: async (signal) => {
        const image = await this.#findOrPull(step, name, signal);
        this.chosen.set(`${pod.metadata.uid}/${container.name}`, { name, restartCount, image });
      },
      failed: (error) => {
        const [reason, eventReason, message] =
          error instanceof InvalidImageName
            ? ["InvalidImageName", "InspectFailed", error.message]
            : error instanceof ImageAbsent
              ? ["ErrImageNeverPull", "ErrImageNeverPull", error.message]
              : ["ErrImagePull", "Failed", `Failed to pull image "${name}": ${messageOf(error)}`];
        this.#parts.tell(pod, container, "Warning", eventReason, message);
        this.#parts.tell(pod, container, "Warning", "Failed", `Error: ${reason}`);
        return reason;
      },
    });
  }

  forget({ metadata, spec }: Pod): void {
    for (const { name } of allContainers(spec)) this.chosen.set(`${metadata.uid}/${name}`, undefined);
  }

  async #findOrPull(
    { pod, container, pullSecrets }: StepOf<"image">,
    name: string,
    signal: AbortSignal,
  ): Promise<Image> {
    const { images, runtime, meter, clock, profile, tell } = this.#parts;
    const present = images.find(name);
    const hasRun = runtime.runs.lookup(runsByPod, pod.metadata.uid).some((run) => run.imageId === present?.repoDigest);
    // The node's copy of a project's image is no licence to run it: the registry must admit each pod once.
    const isGuarded = !hasRun && isIntegrated(name);
    if (present && !isGuarded && container.imagePullPolicy !== "Always") {
      tell(pod, container, "Normal", "Pulled", `Container image "${name}" already present on machine`);
      return present;
    }
    if (!present && container.imagePullPolicy === "Never") {
      throw new ImageAbsent(`Container image "${name}" is not present with pull policy of Never`);
    }
    tell(pod, container, "Normal", "Pulling", `Pulling image "${name}"`);
    const beganAtMs = clock.nowMs();
    try {
      const image = await meter.time("pull_image", () => images.pull(name, { pullSecrets, signal }));
      const outcome = `in ${(clock.nowMs() - beganAtMs) / 1000}s. Image size: ${image.sizeBytes} bytes.`;
      tell(pod, container, "Normal", "Pulled", `Successfully pulled image "${name}" ${outcome}`);
      return image;
    } catch (error) {
      // An outage of the registry is no reason to leave down a pod that has run from this very image.
      if (!present || !hasRun || signal.aborted || profile === "upstream") throw error;
      const message = `Failed to pull image "${name}", so the node's copy is used: ${messageOf(error)}`;
      tell(pod, container, "Warning", "Failed", message);
      return present;
    }
  }

  /** An image that has come by other means, such as `image load`, ends the back-off of the pods that wait for it. */
  #retryPresent(): void {
    const { roster, images, tasks } = this.#parts;
    for (const { metadata, spec } of roster.records.all().map(({ pod }) => pod)) {
      for (const container of allContainers(spec)) {
        const name = taskName("image", container);
        const { failure, deadlineMs } = tasks.get(metadata.uid, name) ?? {};
        const isResting = failure && failure.reason !== "InvalidImageName" && deadlineMs === undefined;
        if (isResting && images.find(container.image ?? "") && !isIntegrated(container.image ?? ""))
          tasks.cancel(metadata.uid, name);
      }
    }
  }
}
