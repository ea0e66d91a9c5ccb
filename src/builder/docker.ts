// The Docker strategy: the steps `manage-dockerfile` and `docker-build`.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type BuildOrder, BuildPaths } from "../model/builds.ts";
import { Buildah } from "./buildah.ts";
import { assignments, edit, imagesOf } from "./dockerfile.ts";
import { contextDirOf, copyKeys, INPUTS, inputVolumesOf, inside, readText, write } from "./files.ts";
import { buildArguments, buildVariables, imageLabels, strategyVariables } from "./metadata.ts";
import type { Progress } from "./progress.ts";

/** Outside the context, so that `COPY . .` does not put the build's variables into the image. */
const EDITED = join(BuildPaths.work, "Dockerfile");

export function manageDockerfile(order: BuildOrder, progress: Progress): Promise<void> {
  const { source = {}, strategy } = order.spec;
  return progress.stage("FetchInputs", "ManageDockerfileFailed", async () => {
    if (source.dockerfile !== undefined)
      write(inside(INPUTS, join(source.contextDir ?? "", "Dockerfile")), source.dockerfile);
    if (!strategy.dockerStrategy) return;
    const { from, dockerfilePath } = strategy.dockerStrategy;
    const given = source.dockerfile === undefined ? dockerfilePath : undefined;
    const names = given ? [given] : ["Dockerfile", "Containerfile"];
    contextDirOf(order);
    const file = names
      .map((name) => inside(INPUTS, join(source.contextDir ?? "", name)))
      .find((path) => existsSync(path));
    if (!file) throw new Error(`the source has no ${join(source.contextDir ?? "", names[0] ?? "")}`);
    if (from) progress.say(`Replaced Dockerfile FROM image with ${from.name}`);
    const aliases = (source.images ?? []).flatMap((image) =>
      (image.as ?? []).map((name) => [name, image.from.name ?? ""] as const),
    );
    const appended = [...assignments("ENV", buildVariables(order)), ...assignments("LABEL", imageLabels(order))];
    write(
      EDITED,
      edit(readText(file), { from: from?.name, aliases: new Map(aliases), env: strategyVariables(order), appended }),
    );
  });
}

export async function buildWithDockerfile(order: BuildOrder, progress: Progress): Promise<void> {
  const buildah = await Buildah.open(order, progress);
  const context = contextDirOf(order);
  const given = buildArguments(order);
  await progress.stage("PullImages", "PullBuilderImageFailed", async () => {
    for (const image of imagesOf(readText(EDITED), given)) await buildah.pull(image);
  });
  await progress.stage("Build", "DockerBuildFailed", async () => {
    for (const { volume, destinationDir } of inputVolumesOf(order)) copyKeys(volume, context, destinationDir);
    await buildah.build(EDITED, context, given);
  });
  await buildah.deliver();
}
