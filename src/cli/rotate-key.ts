import type { ClusterDir } from "../cluster/directory.ts";
import { rotateStoreKey } from "../cluster/rotate-key.ts";
import { print, say } from "./output.ts";

export async function rotateKey(dir: ClusterDir): Promise<void> {
  await rotateStoreKey(dir, say);
  print("All Secrets are encrypted with a new key.");
}
