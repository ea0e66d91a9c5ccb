// The defaults and rules of what Builds and BuildConfigs have in common.
import { posix } from "node:path";
import { baseImageOf, inputImagesOf, type CommonSpec } from "../../../../model/build-configs.ts";
import type { Field } from "../../../../model/field.ts";
import type { EnvVar, ObjectReference } from "../../../../model/generated/core-v1.ts";
import type { BuildSource, BuildStrategy, BuildVolume } from "../../../../model/generated/openshift-build-v1.ts";
import { parseReference } from "../../../../model/image-reference.ts";
import { messageOf } from "../../../../model/log.ts";
import { dnsLabel, dnsSubdomain, labelValue, qualifiedKey } from "../../../../model/names.ts";
import { validateEnvironment } from "../../core/pod/environment.ts";
import { validateRequirements } from "../../core/resource-lists.ts";
import { must, oneMemberOf, optional, positive, required, requiredChoice, setFields, uniqueness } from "../../rules.ts";

const STRATEGY_TYPES = {
  sourceStrategy: "Source",
  dockerStrategy: "Docker",
  customStrategy: "Custom",
  jenkinsPipelineStrategy: "JenkinsPipeline",
} as const;
const STRATEGIES = Object.keys(STRATEGY_TYPES) as (keyof typeof STRATEGY_TYPES)[];
const LONGEST_DOCKERFILE = 60_000;
/** These leave room for what is named after them: `<config>-<number>`, and `<build>-sys-config`. */
export const LONGEST_CONFIG_NAME = 230;
export const LONGEST_BUILD_NAME = 242;

const insideFolder = must<string>(
  (path) => !posix.isAbsolute(path) && posix.normalize(path).split("/")[0] !== "..",
  "must be a relative path that stays inside the source",
);
const absolutePath = must<string>((path) => posix.isAbsolute(path), "must be an absolute path");
const noOption = must<string>((text) => !/^-|[\s\p{Cc}]/u.test(text), "must not start with '-' or contain whitespace");
const proxyUrl = must<string>((url) => /^(https?:\/\/\S+)?$/.test(url), "must be an http or https URL");

const IMAGE_NAMES: Readonly<Record<string, (name: string) => readonly string[]>> = {
  ImageStreamTag: must(
    (name) => /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*:\w[\w.-]{0,127}$/.test(name),
    "must be of the form <stream>:<tag>",
  ),
  ImageStreamImage: must((name) => /^[^\s:@/]+@[^\s@/]+$/.test(name), "must be of the form <stream>@<digest>"),
  DockerImage: pullSpec,
};

function pullSpec(name: string): string[] {
  try {
    parseReference(name);
    return [];
  } catch (error) {
    return [`is not a valid Docker pull specification: ${messageOf(error)}`];
  }
}

export function validateNameLength(name: string, longest: number, root: Field): void {
  if (name.length > longest) root.child("metadata", "name").tooLong(longest);
}

function sourceTypeOf({ git, binary, dockerfile, images }: BuildSource): string {
  if (git) return "Git";
  if (binary) return "Binary";
  if (dockerfile !== undefined) return "Dockerfile";
  return images?.length ? "Image" : "None";
}

export function defaultCommonSpec(spec: CommonSpec): void {
  const { strategy, output } = spec;
  const source = (spec.source ??= {});
  if (source.type === "Binary") source.binary ??= {};
  if (strategy.type === "Docker" && setFields(strategy, STRATEGIES).length === 0) strategy.dockerStrategy = {};
  // The types only repeat which members are set.
  source.type = sourceTypeOf(source);
  const [member] = setFields(strategy, STRATEGIES);
  if (member) strategy.type = STRATEGY_TYPES[member];
  if (spec.revision) spec.revision.type = "Git";
  for (const image of inputImagesOf(spec)) image.kind ||= "ImageStreamTag";
  const to = output?.to;
  if (to && (!to.kind || to.kind === "ImageStream")) to.kind = "ImageStreamTag";
  if (to?.kind === "ImageStreamTag" && to.name && !to.name.includes(":")) to.name += ":latest";
}

export function validateImage(
  { kind, name, namespace }: ObjectReference,
  at: Field,
  kinds = Object.keys(IMAGE_NAMES),
): void {
  requiredChoice(at.child("kind"), kind, kinds);
  required(at.child("name"), name, kind && kinds.includes(kind) ? IMAGE_NAMES[kind] : undefined);
  if (kind === "DockerImage" && namespace)
    at.child("namespace").invalid(namespace, "namespace is not valid when used with a 'DockerImage'");
  else optional(at.child("namespace"), namespace, dnsLabel);
}

function validateSource(source: BuildSource, at: Field): void {
  const { git, binary, dockerfile, contextDir, sourceSecret } = source;
  if (git && binary) at.child("binary").invalid("", "may not be set when git is also set");
  if (git) {
    required(at.child("git", "uri"), git.uri, noOption);
    optional(at.child("git", "ref"), git.ref, noOption);
    for (const proxy of ["httpProxy", "httpsProxy"] as const) optional(at.child("git", proxy), git[proxy], proxyUrl);
  }
  if (binary?.asFile && /[/\\]|^\.\.?$/.test(binary.asFile))
    at.child("binary", "asFile").invalid(binary.asFile, "file name may not contain slashes or relative path segments");
  if ((dockerfile?.length ?? 0) > LONGEST_DOCKERFILE) at.child("dockerfile").tooLong(LONGEST_DOCKERFILE);
  // A leading slash means the root of the source.
  optional(at.child("contextDir"), contextDir?.replace(/^\/+/, ""), insideFolder);
  if (sourceSecret) required(at.child("sourceSecret", "name"), sourceSecret.name, dnsSubdomain);

  at.child("images").each(source.images, ({ from, as, paths, pullSecret }, image) => {
    validateImage(from, image.child("from"));
    if (pullSecret) required(image.child("pullSecret", "name"), pullSecret.name, dnsSubdomain);
    if (!as?.length) required(image.child("paths"), paths);
    image.child("paths").each(paths, ({ sourcePath, destinationDir }, path) => {
      required(path.child("sourcePath"), sourcePath, absolutePath);
      required(path.child("destinationDir"), destinationDir, insideFolder);
    });
  });
}

/** The Secrets and ConfigMaps whose files are put beside the source. Only S2I can put them elsewhere in the image. */
function validateInputs({ source, strategy }: CommonSpec, at: Field): void {
  const check = <I extends { destinationDir?: string }>(
    list: string,
    field: string,
    inputs: I[] | undefined,
    nameOf: (input: I) => string | undefined,
  ): void => {
    const unique = uniqueness();
    at.child(list).each(inputs, (input, item) => {
      required(item.child(field, "name"), nameOf(input), dnsSubdomain);
      unique(item.child(field, "name"), nameOf(input) ?? "");
      if (strategy.dockerStrategy) optional(item.child("destinationDir"), input.destinationDir, insideFolder);
    });
  };
  check("secrets", "secret", source?.secrets, ({ secret }) => secret.name);
  check("configMaps", "configMap", source?.configMaps, ({ configMap }) => configMap.name);
}

function validateVolumes(volumes: BuildVolume[] | undefined, at: Field): void {
  const [uniqueName, uniquePath] = [uniqueness(), uniqueness()];
  at.each(volumes, ({ name, source, mounts }, volume) => {
    required(volume.child("name"), name, dnsLabel);
    uniqueName(volume.child("name"), name);
    requiredChoice(volume.child("source", "type"), source.type, ["Secret", "ConfigMap", "CSI"]);
    oneMemberOf(volume.child("source"), source, ["secret", "configMap", "csi"], "volume source");
    required(volume.child("mounts"), mounts);
    volume.child("mounts").each(mounts, ({ destinationPath }, mount) => {
      const path = mount.child("destinationPath");
      required(path, destinationPath, absolutePath);
      if (/\.\.|:/.test(destinationPath)) path.invalid(destinationPath, "must not contain '..' or ':'");
      uniquePath(path, destinationPath);
    });
  });
}

function validateVariables(env: EnvVar[] | undefined, at: Field): void {
  validateEnvironment({ name: "", env }, at);
  at.child("env").each(env, ({ valueFrom }, variable) => {
    if (valueFrom?.resourceFieldRef)
      variable.child("valueFrom", "resourceFieldRef").forbidden("is not supported in a build");
  });
}

function validateStrategy(strategy: BuildStrategy, root: Field): void {
  const member = oneMemberOf(root, strategy, STRATEGIES, "strategy");
  if (!member) return;
  const at = root.child(member);
  const { sourceStrategy, dockerStrategy, customStrategy } = strategy;
  const from = baseImageOf(strategy);
  if (from) validateImage(from, at.child("from"));
  const { pullSecret } = sourceStrategy ?? dockerStrategy ?? customStrategy ?? {};
  if (pullSecret) required(at.child("pullSecret", "name"), pullSecret.name, dnsSubdomain);
  validateVariables(strategy[member]?.env, at);
  validateVolumes((sourceStrategy ?? dockerStrategy)?.volumes, at.child("volumes"));
  optional(at.child("dockerfilePath"), dockerStrategy?.dockerfilePath, insideFolder);
  at.child("imageOptimizationPolicy").oneOf(dockerStrategy?.imageOptimizationPolicy, [
    "None",
    "SkipLayers",
    "SkipLayersAndWarn",
  ]);
  at.child("buildArgs").each(dockerStrategy?.buildArgs, ({ name }, argument) => required(argument.child("name"), name));
}

export function validateCommonSpec(spec: CommonSpec, at: Field): void {
  const { source = {}, strategy, output = {}, postCommit } = spec;
  validateSource(source, at.child("source"));
  validateInputs(spec, at.child("source"));
  // `oc start-build` knows this refusal, and suggests its --from-* flags.
  if (strategy.dockerStrategy && sourceTypeOf(source) === "None")
    at.child("source").invalid(
      "",
      "must provide a value for at least one source input (git, binary, dockerfile, images)",
    );
  validateStrategy(strategy, at.child("strategy"));
  optional(at.child("serviceAccount"), spec.serviceAccount, dnsSubdomain);
  optional(at.child("completionDeadlineSeconds"), spec.completionDeadlineSeconds, positive);
  validateRequirements(spec.resources ?? {}, at.child("resources"));
  for (const [key, value] of Object.entries(spec.nodeSelector ?? {})) {
    at.child("nodeSelector").check(key, qualifiedKey);
    at.child("nodeSelector").check(value, labelValue);
  }
  if (postCommit?.script && postCommit.command?.length)
    at.child("postCommit").invalid(postCommit, "cannot use command and script together");

  if (output.to) validateImage(output.to, at.child("output", "to"), ["ImageStreamTag", "DockerImage"]);
  if (output.pushSecret) required(at.child("output", "pushSecret", "name"), output.pushSecret.name, dnsSubdomain);
  const unique = uniqueness();
  at.child("output", "imageLabels").each(output.imageLabels, ({ name }, label) => {
    required(label.child("name"), name);
    unique(label.child("name"), name);
  });
}

export function commonWarnings({ strategy }: CommonSpec): string[] {
  const unsupported = setFields(strategy, ["customStrategy", "jenkinsPipelineStrategy"]).map(
    (member) => `spec.strategy.${member}: Underway runs only Docker and Source builds, so these builds will fail`,
  );
  const unmountable = (["dockerStrategy", "sourceStrategy"] as const)
    .filter((member) => strategy[member]?.volumes?.some(({ source }) => source?.csi))
    .map((member) => `spec.strategy.${member}.volumes: Underway's nodes cannot mount a csi volume`);
  return [...unsupported, ...unmountable];
}

/** The From column of both kinds. */
export function sourceCell({ source = {}, revision }: CommonSpec): string {
  const { git, binary, dockerfile } = source;
  const version = revision?.git?.commit?.slice(0, 7) || git?.ref;
  const origin = git ? "Git" : binary ? "Binary" : undefined;
  const parts = [
    dockerfile === undefined ? undefined : "Dockerfile",
    origin && version ? `${origin}@${version}` : origin,
  ];
  return parts.filter(Boolean).join(",");
}
