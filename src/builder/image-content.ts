// The step `extract-image-content`: files of other images become part of the source.
import { existsSync, lstatSync, mkdirSync, readdirSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";
import type { BuildOrder } from "../model/builds.ts";
import type { ImageSourcePath } from "../model/generated/openshift-build-v1.ts";
import { Buildah } from "./buildah.ts";
import { INPUTS, inside } from "./files.ts";
import type { Progress } from "./progress.ts";

export function extractImageContent(order: BuildOrder, progress: Progress): Promise<void> {
  return progress.stage("FetchInputs", "FetchImageContentFailed", async () => {
    const buildah = await Buildah.open(order, progress);
    for (const { from, paths = [] } of order.spec.source?.images ?? []) {
      if (paths.length === 0) continue;
      const root = await buildah.mount(await buildah.pull(from.name ?? ""));
      const cp = (args: string[]): Promise<unknown> => progress.run("cp", args);
      for (const path of paths) await copyFromImage({ name: from.name ?? "", root }, path, INPUTS, cp);
    }
  });
}

/** No link, of the image or of the source, leads the copy out of either. */
export async function copyFromImage(
  image: { readonly name: string; readonly root: string },
  { sourcePath, destinationDir }: ImageSourcePath,
  inputs: string,
  cp: (args: string[]) => Promise<unknown>,
): Promise<void> {
  const source = inside(image.root, sourcePath);
  if (!existsSync(source)) throw new Error(`${sourcePath} does not exist in ${image.name}`);
  mkdirSync(inside(inputs, destinationDir), { recursive: true });
  // A path that ends in `/.` has the name `.`, and so stands for the folder's contents.
  const destination = inside(inputs, join(destinationDir, basename(sourcePath)));
  removeLinksInTheWay(Buffer.from(source), Buffer.from(destination));
  await cp(["-aT", source, destination]);
}

/** BusyBox's cp writes through a link where a file is to go. Paths are Buffers, since a name need not be valid text. */
function removeLinksInTheWay(source: Buffer, destination: Buffer): void {
  const [coming, found] = [source, destination].map((path) => lstatSync(path, { throwIfNoEntry: false }));
  if (coming && found?.isSymbolicLink()) unlinkSync(destination);
  if (!coming?.isDirectory() || !found?.isDirectory()) return;
  for (const name of readdirSync(destination, "buffer")) {
    const below = (dir: Buffer): Buffer => Buffer.concat([dir, Buffer.from("/"), name]);
    removeLinksInTheWay(below(source), below(destination));
  }
}
