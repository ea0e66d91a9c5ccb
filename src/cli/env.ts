import type { ClusterDir } from "../cluster/directory.ts";
import { readSettings, requireRole, SERVER } from "../cluster/settings.ts";
import { shellQuote } from "../model/shell.ts";
import { print } from "./output.ts";

export function env(dir: ClusterDir): void {
  const settings = readSettings(dir);
  if (settings.machine) requireRole(dir, settings, SERVER);
  print(`export KUBECONFIG=${shellQuote(dir.kubeconfig)}`, `export UNDERWAY_DIR=${shellQuote(dir.path)}`);
}
