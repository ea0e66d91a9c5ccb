// Which cluster a command that works on any cluster is to read.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { ClusterDir, defaultDir } from "../cluster/directory.ts";
import type { Access } from "../why/read/live.ts";

export interface AccessOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly dir?: string;
}

/** What the command line names; else what kubectl would use; else the local cluster. */
export function accessOf({ kubeconfig, context, dir }: AccessOptions): Access {
  if (kubeconfig !== undefined) return { kubeconfigs: [kubeconfig], context };
  const { KUBECONFIG, UNDERWAY_DIR } = process.env;
  const usual = KUBECONFIG ? KUBECONFIG.split(delimiter) : [join(homedir(), ".kube", "config")];
  const kubeconfigs = usual.filter((path) => existsSync(path));
  if (dir === undefined && kubeconfigs.length > 0) return { kubeconfigs, context };
  if (dir === undefined && KUBECONFIG) throw new Error(`KUBECONFIG names no file that exists: ${KUBECONFIG}`);
  const local = new ClusterDir(dir ?? (UNDERWAY_DIR || defaultDir()));
  if (!local.holdsCluster())
    throw new Error(`There is no cluster in ${local.path}; name one with --kubeconfig or --dir.`);
  return { kubeconfigs: [local.kubeconfig], context };
}
