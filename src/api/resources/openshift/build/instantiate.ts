// How a request becomes the next Build of a BuildConfig.
import {
  BUILD_NUMBER,
  CONFIG_NAME,
  imageTriggersOf,
  inputImagesOf,
  isPaused,
  POD_NAME,
  RUN_POLICY,
  tagKeyOf,
  triggerStatusAfter,
  UPLOAD_AWAITED,
} from "../../../../model/build-configs.ts";
import type { EnvVar } from "../../../../model/generated/core-v1.ts";
import {
  Build,
  BuildConfig,
  type BuildRequest,
  type BuildSpec,
} from "../../../../model/generated/openshift-build-v1.ts";
import { clone, isJsonObject } from "../../../../model/json.ts";
import { controlledBy, controllerOf, keyOf, type Draft } from "../../../../model/object.ts";
import { badRequest, conflict, isStatus, notFound } from "../../../../model/status.ts";
import type { ActionSubresource, Call } from "../../../kind.ts";
import { currentImage } from "./images.ts";
import { BUILDER_ACCOUNT, requireAccount, requirePull, requireStrategy } from "./rights.ts";

const CLONE_OF = "openshift.io/build.clone-of";
/** The image that each of the config's triggers stood for, as JSON by `tagKeyOf`. */
const TRIGGER_IMAGES = "underway.dev/trigger-images";
/** Each lost race is another request's build, so this many can be started at once. */
const MOST_ATTEMPTS = 200;

const BUILD_REQUEST = { group: Build.group, version: Build.version, kind: "BuildRequest" };

export type Request = Draft<BuildRequest>;

export const instantiateConfig: ActionSubresource<BuildConfig> = {
  type: "action",
  body: BUILD_REQUEST,
  run(request, config, call) {
    requireStrategy(config.spec, call);
    return instantiate(config, request, call);
  },
};

export const cloneBuild: ActionSubresource<Build> = {
  type: "action",
  body: BUILD_REQUEST,
  run(request, original, call) {
    requireStrategy(original.spec, call);
    requireAccount(original.spec, call);
    if (original.spec.source?.binary)
      throw badRequest(`build ${original.metadata.name} had a binary input, which is not kept: upload it again`);
    const { namespace, name, labels, ownerReferences } = original.metadata;
    const {
      [POD_NAME]: _pod,
      [TRIGGER_IMAGES]: _images,
      [BUILD_NUMBER]: _number,
      ...annotations
    } = original.metadata.annotations ?? {};
    const draft = {
      metadata: { namespace, labels, ownerReferences, annotations: { ...annotations, [CLONE_OF]: name } },
      spec: withOverrides(clone(original.spec), request),
      status: { phase: "New", config: original.status?.config },
    };
    const config = call.context.table(BuildConfig).get(keyOf({ namespace, name: original.status?.config?.name ?? "" }));
    if (config) return createNext(config, call, () => draft);
    return store({ ...draft, metadata: { ...draft.metadata, generateName: `${name}-` } }, call);
  },
};

/** The caller has checked that the request may be made. */
export function instantiate(target: BuildConfig, request: Request, call: Call): Promise<Build> {
  return createNext(target, call, (config) => {
    const { namespace, name, labels } = config.metadata;
    const { lastVersion } = config.status;
    if (request.lastVersion !== undefined && request.lastVersion !== lastVersion)
      throw conflict(
        BuildConfig,
        name,
        `its lastVersion is ${lastVersion}, and the request is for ${request.lastVersion}`,
      );
    const images = triggerImages(config, request, call);
    const label = name.slice(0, 63).replace(/[-.]+$/, "");
    return {
      metadata: {
        namespace,
        labels: { ...request.metadata.labels, ...labels, buildconfig: label, [CONFIG_NAME]: label },
        annotations: {
          ...request.metadata.annotations,
          [CONFIG_NAME]: name,
          ...(request.binary && { [UPLOAD_AWAITED]: "true" }),
          ...(Object.keys(images).length > 0 && { [TRIGGER_IMAGES]: JSON.stringify(images) }),
        },
      },
      spec: withOverrides(specFrom(config, request, images, call), request),
    };
  });
}

function triggerImages(config: BuildConfig, request: Request, call: Call): Record<string, string> {
  const { namespace, name } = config.metadata;
  const images: Record<string, string> = {};
  for (const { from, lastImage } of imageTriggersOf(config)) {
    requirePull(from, config.spec, call);
    const isCause = request.from && tagKeyOf(request.from, namespace) === tagKeyOf(from);
    const cause = isCause ? request.triggeredByImage?.name : undefined;
    if (cause && cause === lastImage)
      throw conflict(BuildConfig, name, `a build has already been started for ${cause}`);
    const image = cause ?? currentImage(from, call);
    if (image) images[tagKeyOf(from)] = image;
  }
  return images;
}

/** Input images are pinned where their streams have them. The build waits for the others. */
function specFrom(config: BuildConfig, request: Request, images: Record<string, string>, call: Call): BuildSpec {
  const {
    triggers: _triggers,
    runPolicy: _policy,
    successfulBuildsHistoryLimit: _good,
    failedBuildsHistoryLimit: _bad,
    ...spec
  } = clone(config.spec);
  const { binary, revision } = request;
  const source = { ...spec.source, type: undefined, binary };
  if (binary) delete source.git;
  if (binary?.asFile === "Dockerfile") delete source.dockerfile;
  for (const from of inputImagesOf(spec).filter(({ kind }) => kind !== "DockerImage")) {
    requirePull(from, spec, call);
    const image = images[tagKeyOf(from, call.namespace)] ?? currentImage(from, call);
    if (image) Object.assign(from, { kind: "DockerImage", name: image, namespace: undefined });
  }
  return { ...spec, serviceAccount: spec.serviceAccount ?? BUILDER_ACCOUNT, source, revision };
}

function merged(old: EnvVar[] = [], added: EnvVar[] = []): EnvVar[] {
  return [...old.filter(({ name }) => !added.some((variable) => variable.name === name)), ...added];
}

/** Changes the strategy in place. */
function withOverrides(spec: BuildSpec, request: Request): BuildSpec {
  const { dockerStrategy: docker, sourceStrategy: source, customStrategy, jenkinsPipelineStrategy } = spec.strategy;
  const { buildArgs, noCache } = request.dockerStrategyOptions ?? {};
  const { incremental } = request.sourceStrategyOptions ?? {};
  if (!docker && (buildArgs?.length || noCache !== undefined))
    throw badRequest("Cannot specify Docker build specific options: this is not a Docker build");
  if (!source && incremental !== undefined)
    throw badRequest("Cannot specify Source build specific options: this is not a Source build");
  const strategy = docker ?? source ?? customStrategy ?? jenkinsPipelineStrategy;
  if (strategy) strategy.env = merged(strategy.env, request.env);
  if (docker)
    Object.assign(docker, { buildArgs: merged(docker.buildArgs, buildArgs), noCache: noCache ?? docker.noCache });
  if (source) source.incremental = incremental ?? source.incremental;
  return { ...spec, triggeredBy: request.triggeredBy };
}

function store(draft: Draft<Build>, { context, dryRun }: Call): Promise<Build> {
  return context.client.create(Build, draft, { dryRun: dryRun ? "All" : undefined });
}

/**
 * The Build is stored first, and its name is the claim on its number. The config is brought up to date afterwards, by
 * this request or, after a crash or in a race, by the next, which then drafts again. So no build is lost or made twice.
 */
async function createNext(
  { metadata: key }: BuildConfig,
  call: Call,
  draftFor: (config: BuildConfig) => Draft<Build>,
): Promise<Build> {
  const { context } = call;
  const buildNumbered = (number: number): Build | undefined => context.table(Build).get(`${keyOf(key)}-${number}`);
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const config = context.table(BuildConfig).get(keyOf(key));
    if (config?.metadata.uid !== key.uid) throw notFound(BuildConfig, key.name);
    if (isPaused(config)) throw badRequest(`can't instantiate from BuildConfig ${keyOf(key)}: BuildConfig is paused`);

    let number = config.status.lastVersion + 1;
    let holder = buildNumbered(number);
    // The builds of an earlier config of this name may still be there.
    while (holder && controllerOf(holder)?.uid !== key.uid) holder = buildNumbered(++number);
    if (holder) {
      await record(config, holder, number, { ...call, dryRun: false });
      continue;
    }
    try {
      const build = await store(numbered(draftFor(config), config, number), call);
      await record(config, build, number, call);
      return build;
    } catch (error) {
      if (!isStatus(error, "AlreadyExists")) throw error;
      await context.catchUp();
    }
  }
  throw conflict(BuildConfig, key.name, "too many builds are being started at once");
}

function numbered({ metadata, spec }: Draft<Build>, config: BuildConfig, number: number): Draft<Build> {
  const { namespace, name } = config.metadata;
  return {
    metadata: {
      ...metadata,
      name: `${name}-${number}`,
      labels: { ...metadata.labels, [RUN_POLICY]: config.spec.runPolicy ?? "Serial" },
      annotations: { ...metadata.annotations, [BUILD_NUMBER]: String(number) },
      ownerReferences: [controlledBy(config)],
    },
    spec,
    status: { phase: "New", config: { kind: BuildConfig.kind, namespace, name } },
  };
}

async function record(
  { metadata }: BuildConfig,
  build: Build,
  number: number,
  { context, dryRun }: Call,
): Promise<void> {
  const note = (config: BuildConfig): void => {
    if (config.status.lastVersion >= number) return;
    const imageChangeTriggers = triggerStatusAfter(config, imagesNotedOn(build), context.clock.nowMs());
    config.status = { lastVersion: number, imageChangeTriggers };
    config.metadata.generation = (config.metadata.generation ?? 0) + 1;
  };
  await context.change(BuildConfig, metadata, note, dryRun);
}

function imagesNotedOn({ metadata }: Build): Record<string, unknown> {
  try {
    const images: unknown = JSON.parse(metadata.annotations?.[TRIGGER_IMAGES] ?? "{}");
    return isJsonObject(images) ? images : {};
  } catch {
    return {};
  }
}
