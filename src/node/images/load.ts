import { messageOf } from "../../model/log.ts";
import { removeAbandoned } from "./collect.ts";
import type { Image } from "./images.ts";
import { Layout } from "./layout.ts";

/**
 * Adds the images of a Docker or OCI archive, plain or compressed, to the store in `dir`, and resolves to them.
 * Running nodes see them at once. `onProgress` is given a line of text before each long step.
 */
export async function loadImageArchive(
  dir: string,
  file: string,
  onProgress: (message: string) => void = () => {},
): Promise<Image[]> {
  const { importArchive } = await import("./import.ts");
  const layout = new Layout(dir);
  layout.create();
  await removeAbandoned(layout);
  try {
    const names = await importArchive(layout, file, onProgress);
    return layout.imagesOf(names.flatMap((name) => layout.readRecord(name) ?? []));
  } catch (cause) {
    throw new Error(`cannot load ${file}: ${messageOf(cause)}`, { cause });
  }
}

export function listImages(dir: string): Image[] {
  const layout = new Layout(dir);
  return layout.imagesOf(layout.readRecords());
}
