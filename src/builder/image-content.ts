// The step `extract-image-content`: files of other images become part of the source.
import { existsSync, mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import type { BuildOrder } from "../model/builds.ts";
import { Buildah } from "./buildah.ts";
import { INPUTS, inside } from "./files.ts";
import type { Progress } from "./progress.ts";

export function extractImageContent(order: BuildOrder, progress: Progress): Promise<void> {
  return progress.stage("FetchInputs", "FetchImageContentFailed", async () => {
    const buildah = await Buildah.open(order, progress);
    for (const { from, paths = [] } of order.spec.source?.images ?? []) {
      if (paths.length === 0) continue;
      const root = await buildah.mount(await buildah.pull(from.name ?? ""));
      for (const { sourcePath, destinationDir } of paths) {
        const source = inside(root, sourcePath);
        if (!existsSync(source)) throw new Error(`${sourcePath} does not exist in ${from.name}`);
        mkdirSync(inside(INPUTS, destinationDir), { recursive: true });
        // A path that ends in `/.` has the name `.`, and so stands for the folder's contents.
        const destination = inside(INPUTS, join(destinationDir, basename(sourcePath)));
        await progress.run("cp", ["-aT", source, destination]);
      }
    }
  });
}
