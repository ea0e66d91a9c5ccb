import type { ClusterDir } from "../cluster/directory.ts";
import { destroy } from "../cluster/lifecycle.ts";
import { print, say } from "./output.ts";

export async function remove(dir: ClusterDir): Promise<void> {
  await destroy(dir, say);
  print(`Deleted the cluster in ${dir.path}.`);
}
