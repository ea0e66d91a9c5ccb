import type { ClusterDir } from "../cluster/directory.ts";
import * as lifecycle from "../cluster/lifecycle.ts";
import { readSettings } from "../cluster/settings.ts";
import { print, say } from "./output.ts";

export async function down(dir: ClusterDir): Promise<void> {
  await lifecycle.down(dir, say);
  print(
    `Stopped. The data stays in ${dir.path}, and "underway ${readSettings(dir).machine?.role ?? "up"}" resumes the cluster.`,
  );
}
