// The Source strategy, the step `sti-build`: a Dockerfile is generated that runs the builder image's `assemble`.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join, posix } from "node:path";
import { type BuildOrder, BuildPaths } from "../model/builds.ts";
import { messageOf } from "../model/log.ts";
import { Buildah, type ImageConfig } from "./buildah.ts";
import { assignments, shellWord, userWord } from "./dockerfile.ts";
import { contextDirOf, copyKeys, inputVolumesOf, inside, readText, write } from "./files.ts";
import { buildVariables, imageLabels, strategyVariables } from "./metadata.ts";
import type { Progress } from "./progress.ts";
import { parseEnvironment, parseIgnore } from "./s2i-files.ts";

const CONTEXT = join(BuildPaths.work, "s2i");
const SOURCE = join(CONTEXT, "upload/src");
const SCRIPTS = join(CONTEXT, "upload/scripts");
const DOWNLOAD_TIMEOUT_MS = 60_000;

type ScriptName = "assemble" | "run" | "save-artifacts";

interface Recipe {
  readonly from: string;
  readonly imageUser: string;
  readonly assembleUser: string;
  /** The folder that gets `src`, `scripts` and `artifacts`. */
  readonly destination: string;
  /** Where each is in the image. */
  readonly scripts: Readonly<Record<ScriptName, string>>;
  /** For an incremental build, the last image that was built. */
  readonly previous?: string;
}

export async function buildFromSource(order: BuildOrder, progress: Progress): Promise<void> {
  const { strategy, output } = order.spec;
  const { from: { name: from = "" } = {}, scripts: scriptsUrl, incremental } = strategy.sourceStrategy ?? {};
  const buildah = await Buildah.open(order, progress);
  mkdirSync(SCRIPTS, { recursive: true });
  renameSync(contextDirOf(order), SOURCE);

  const [config, previous] = await progress.stage("PullImages", "PullBuilderImageFailed", async () => {
    const builder = await buildah.configOf(await buildah.pull(from));
    const last = incremental ? output?.to?.name : undefined;
    const noneYet = (): undefined => void progress.say("There is no earlier image, so this build is a clean one");
    return [builder, last ? await buildah.pull(last).catch(noneYet) : undefined] as const;
  });
  const destination = posix.resolve("/", labelOf(config, "destination") ?? "/tmp");
  const scripts = await progress.stage("FetchInputs", "FetchScriptsFailed", async () => {
    const urls = [scriptsUrl, "file://.s2i/bin", labelOf(config, "scripts-url") ?? "image:///usr/libexec/s2i"];
    const find = (name: ScriptName): Promise<string> => findScript(name, urls, destination);
    return {
      assemble: await find("assemble"),
      run: await find("run"),
      "save-artifacts": previous ? await find("save-artifacts") : "",
    };
  });
  const imageUser = config.User || "0";
  const assembleUser = labelOf(config, "assemble-user") ?? imageUser;

  await progress.stage("Build", "AssembleFailed", async () => {
    const lines = dockerfileOf(order, { from, imageUser, assembleUser, destination, scripts, previous });
    const ignored = readText(inside(SOURCE, ".s2iignore"));
    if (ignored) removeIgnored("", parseIgnore(ignored));
    progress.say("Generating dockerfile with builder image " + from);
    await buildah.build(write(join(CONTEXT, "Dockerfile"), `${lines.join("\n")}\n`), CONTEXT);
  });
  await buildah.deliver();
}

function labelOf({ Labels }: ImageConfig, name: string): string | undefined {
  return Labels?.[`io.openshift.s2i.${name}`] || Labels?.[`io.s2i.${name}`] || undefined;
}

/** Takes it from the first place that has it. One that is not in the image already is put among the uploads. */
async function findScript(
  name: ScriptName,
  urls: readonly (string | undefined)[],
  destination: string,
): Promise<string> {
  for (const url of urls) {
    if (!url) continue;
    if (url.startsWith("image://")) return posix.join("/", url.slice("image://".length), name);
    const content = url.startsWith("file://")
      ? readScript(join(url.slice("file://".length), name))
      : await download(`${url.replace(/\/$/, "")}/${name}`);
    if (!content) continue;
    write(join(SCRIPTS, name), content, 0o755);
    return posix.join(destination, "scripts", name);
  }
  if (name === "save-artifacts") return "";
  throw new Error(`the script ${name} is at none of ${urls.filter(Boolean).join(", ")}`);
}

function readScript(path: string): Buffer | undefined {
  const file = inside(SOURCE, path);
  return existsSync(file) ? readFileSync(file) : undefined;
}

async function download(url: string): Promise<Buffer | undefined> {
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) }).catch((error: Error) => {
    throw new Error(`cannot download ${url}: ${messageOf(error.cause ?? error)}`, { cause: error });
  });
  if (response.status === 404) return undefined;
  if (!response.ok) throw new Error(`cannot download ${url}: the server answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

function removeIgnored(dir: string, isIgnored: (path: string) => boolean): void {
  for (const entry of readdirSync(join(SOURCE, dir), { withFileTypes: true })) {
    const path = join(dir, entry.name);
    if (isIgnored(path)) rmSync(join(SOURCE, path), { recursive: true });
    else if (entry.isDirectory()) removeIgnored(path, isIgnored);
  }
}

/** It also puts the input Secrets and ConfigMaps among the uploads. All becomes one layer, which no Secret is left in. */
function dockerfileOf(order: BuildOrder, recipe: Recipe): string[] {
  const { from, destination, scripts, previous } = recipe;
  const [imageUser, assembleUser] = [userWord(recipe.imageUser), userWord(recipe.assembleUser)];
  const owner = `--chown=${assembleUser.includes(":") ? assembleUser : `${assembleUser}:0`}`;
  const copy = (source: string, to: string): string => `COPY ${owner} ${JSON.stringify([source, to])}`;
  const inputs = inputVolumesOf(order).flatMap(({ volume, destinationDir, isSecret }, at) => {
    const keys = copyKeys(volume, CONTEXT, `upload/injections/${at}`);
    const secrets = isSecret ? keys.map((key) => posix.join(destinationDir, key)) : [];
    return keys.length > 0 ? [{ line: copy(`upload/injections/${at}`, `${destinationDir}/`), secrets }] : [];
  });
  const secrets = inputs.flatMap((input) => input.secrets);
  const [saved, artifacts, save] = [
    "/tmp/artifacts.tar",
    shellWord(posix.join(destination, "artifacts")),
    scripts["save-artifacts"] && shellWord(scripts["save-artifacts"]),
  ];
  const isIncremental = previous && save;
  const variables = [...parseEnvironment(readText(inside(SOURCE, ".s2i/environment"))), ...strategyVariables(order)];
  return [
    ...(isIncremental
      ? [`FROM ${previous} AS cached`, `RUN if [ -s ${save} ]; then ${save} > ${saved}; else : > ${saved}; fi`]
      : []),
    `FROM ${from}`,
    ...assignments("LABEL", imageLabels(order)),
    ...assignments("ENV", [...buildVariables(order), ...variables]),
    ...(readdirSync(SCRIPTS).length > 0 ? [copy("upload/scripts", posix.join(destination, "scripts"))] : []),
    copy("upload/src", posix.join(destination, "src")),
    ...inputs.map(({ line }) => line),
    `USER ${assembleUser}`,
    ...(isIncremental
      ? [
          `COPY --from=cached ${owner} ${saved} ${saved}`,
          `RUN if [ -s ${saved} ]; then mkdir -p ${artifacts} && tar -xf ${saved} -C ${artifacts}; fi && rm ${saved}`,
        ]
      : []),
    `RUN ${shellWord(scripts.assemble)}`,
    ...(secrets.length > 0 ? ["USER 0", `RUN ${JSON.stringify(["rm", "-f", "--", ...secrets])}`] : []),
    ...(secrets.length > 0 || assembleUser !== imageUser ? [`USER ${imageUser}`] : []),
    `CMD ${shellWord(scripts.run)}`,
  ];
}
