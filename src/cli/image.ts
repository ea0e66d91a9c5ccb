import type { ClusterDir } from "../cluster/directory.ts";
import { requireRightsOver } from "../cluster/prerequisites.ts";
import { AGENT, readSettings, requireRole } from "../cluster/settings.ts";
import { listImages, loadImageArchive } from "../node/images/load.ts";
import { print, printTable, say } from "./output.ts";

export async function load(dir: ClusterDir, _options: unknown, file: string): Promise<void> {
  requireRightsOver(dir);
  if (readSettings(dir).machine) requireRole(dir, readSettings(dir), AGENT);
  const images = await loadImageArchive(dir.images, file, say);
  print(...images.flatMap(({ names }) => shown(names).map((name) => `Loaded ${name}`)));
}

export function list(dir: ClusterDir): void {
  requireRightsOver(dir);
  const rows = listImages(dir.images).flatMap(({ names, id, sizeBytes }) =>
    shown(names).map((name) => [name, id.replace("sha256:", "").slice(0, 12), `${(sizeBytes / 1e6).toFixed(1)} MB`]),
  );
  printTable([["NAME", "ID", "SIZE"], ...rows]);
}

/** An image's tags, or its digests if it has none. */
function shown(names: readonly string[]): readonly string[] {
  const tags = names.filter((name) => !name.includes("@"));
  return tags.length > 0 ? tags : names;
}
