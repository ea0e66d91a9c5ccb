// One decision covers all of a BuildConfig's triggers, so that causes which come together make one build.
import {
  buildsByConfig,
  imageTriggersOf,
  inputImagesOf,
  isBuildFinished,
  isPaused,
  numberOf,
  phaseOf,
  POD_NAME,
  tagKeyOf,
  triggerStatusAfter,
  type ImageTrigger,
} from "../../model/build-configs.ts";
import { Build, BuildConfig, type BuildRequest } from "../../model/generated/openshift-build-v1.ts";
import { isBeingDeleted, keyOf, referenceTo } from "../../model/object.ts";
import { SHARED_NAMESPACE } from "../../model/projects.ts";
import { post, remove, update } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision } from "../../reconcile/controller.ts";
import { obstacleOf } from "../../reconcile/obstacles.ts";
import type { World } from "../../reconcile/world.ts";
import { earliestFirst } from "../build/run-policy.ts";
import { resolveImage, type Resolution } from "../image-triggers/resolve.ts";
import { waitForRuns } from "../workloads/waits.ts";

const HISTORIES = [
  ["successfulBuildsHistoryLimit", ["Complete"]],
  ["failedBuildsHistoryLimit", ["Failed", "Error", "Cancelled"]],
] as const;

export const buildConfigController: Controller<BuildConfig> = {
  name: "buildconfig-controller",
  resource: BuildConfig,
  selects: (config) => !isBeingDeleted(config),

  decide(config, world) {
    const builds = world.lookup(Build, buildsByConfig, keyOf(config.metadata)).toSorted(earliestFirst);
    const { actions = [], wait } = isPaused(config) ? {} : trigger(config, builds, world);
    const { failure } = world;
    if (failure?.action.type === "post") {
      const message = `No build can be started: ${failure.message}`;
      const on = obstacleOf(failure, config, world)?.on ?? [];
      return { wait: { reason: "BuildConfigInstantiateFailed", message, on } };
    }
    const unfinished = failure ? [] : builds.filter((build) => !isBuildFinished(build));
    return { actions: [...prune(config, builds), ...actions], wait: wait ?? waitForRuns(Build, unfinished) };
  },
};

function prune(config: BuildConfig, builds: readonly Build[]): Action[] {
  return HISTORIES.flatMap(([field, phases]) => {
    const limit = config.spec[field] ?? Infinity;
    const kept = builds.filter((build) => phases.some((phase) => phase === phaseOf(build)) && !isBeingDeleted(build));
    const message = `The ${field} of BuildConfig ${config.metadata.name} is ${limit}`;
    const cause = { reason: "HistoryLimit", message, causedBy: referenceTo(config) };
    return kept.slice(0, Math.max(0, kept.length - limit)).map((build) => remove(Build, build, cause));
  });
}

function trigger(config: BuildConfig, builds: readonly Build[], world: World): Decision<BuildConfig> {
  const { spec, status } = config;
  // The API refuses a request for another `lastVersion`, so a decision on an old view of the config builds nothing.
  const start = (request: Partial<BuildRequest>): Decision<BuildConfig> => ({
    actions: [post(BuildConfig, config, "instantiate", { ...request, lastVersion: status.lastVersion })],
  });
  const latest = builds.find((build) => numberOf(build) === status.lastVersion);
  const triggers = imageTriggersOf(config)
    .filter((each) => !each.paused || takesFirstImage(latest, each))
    .map((each) => ({ ...each, now: resolve(each.from, config, world) }));

  for (const { now, ...each } of triggers) {
    if (!("image" in now) || now.image === each.lastImage) continue;
    if (takesFirstImage(latest, each)) return { actions: [note(config, each, now.image, world)] };
    return start({
      from: each.from,
      triggeredByImage: { kind: "DockerImage", name: now.image },
      triggeredBy: [{ message: "Image change", imageChangeBuild: { imageID: now.image, fromRef: each.from } }],
    });
  }
  if (status.lastVersion === 0 && spec.triggers?.some(({ type }) => type === "ConfigChange"))
    return start({ triggeredBy: [{ message: "Build configuration change" }] });

  const missing = triggers.flatMap(({ now }) => ("wait" in now ? now : []));
  // Once there is a build, it is the build that says what it waits for.
  return {
    actions: missing.flatMap(({ actions = [] }) => actions).slice(0, 1),
    wait: status.lastVersion === 0 ? missing[0]?.wait : undefined,
  };
}

/** The config's users may have no right to another project's stream, so a wait says nothing of its state. */
function resolve(from: ImageTrigger["from"], { metadata: { namespace } }: BuildConfig, world: World): Resolution {
  const resolution = resolveImage(from, namespace, world);
  if ("image" in resolution || from.namespace === namespace || from.namespace === SHARED_NAMESPACE) return resolution;
  const message = `ImageStreamTag ${tagKeyOf(from)} has no image`;
  return { ...resolution, wait: { ...resolution.wait, reason: "ImageStreamTagMissing", message } };
}

/** A build that was started before the tag had an image waits for it. That image then needs no build of its own. */
function takesFirstImage(build: Build | undefined, { from, lastImage }: ImageTrigger): boolean {
  if (!build || lastImage) return false;
  const neverRan = (isBuildFinished(build) || build.status?.cancelled) && !build.metadata.annotations?.[POD_NAME];
  const { namespace } = build.metadata;
  return (
    !neverRan &&
    inputImagesOf(build.spec).some((input) => input.kind === from.kind && tagKeyOf(input, namespace) === tagKeyOf(from))
  );
}

function note(config: BuildConfig, { from }: ImageTrigger, image: string, { nowMs }: World): Action {
  const known = Object.fromEntries(imageTriggersOf(config).map((each) => [tagKeyOf(each.from), each.lastImage]));
  const imageChangeTriggers = triggerStatusAfter(config, { ...known, [tagKeyOf(from)]: image }, nowMs);
  return update(BuildConfig, { ...config, status: { ...config.status, imageChangeTriggers } });
}
