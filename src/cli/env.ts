import type { ClusterDir } from "../cluster/directory.ts";
import { print, shellQuote } from "./output.ts";

export function env(dir: ClusterDir): void {
  dir.requireCluster();
  print(`export KUBECONFIG=${shellQuote(dir.kubeconfig)}`, `export UNDERWAY_DIR=${shellQuote(dir.path)}`);
}
