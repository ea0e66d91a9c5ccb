// How full the file systems of the mounted claims are.
import { statfs } from "node:fs/promises";
import { run } from "../../linux/run.ts";
import { type Family, gauge } from "../../model/prometheus.ts";
import type { NodeStorage } from "../claims/index.ts";
import { runsByPod, type Runtime } from "../runtime/runtime.ts";

/** Well within the time that Prometheus gives a scrape. */
const ANSWER_MS = 3000;

type Figures = Record<"bsize" | "blocks" | "bfree" | "bavail" | "files" | "ffree", number>;

const COLUMNS: readonly (readonly [name: string, help: string, valueOf: (figures: Figures) => number])[] = [
  ["capacity_bytes", "The size of the claim's file system.", ({ blocks, bsize }) => blocks * bsize],
  ["available_bytes", "What an ordinary user can still write to it.", ({ bavail, bsize }) => bavail * bsize],
  ["used_bytes", "What it holds.", ({ blocks, bfree, bsize }) => (blocks - bfree) * bsize],
  ["inodes", "Its inodes.", ({ files }) => files],
  ["inodes_free", "Its free inodes.", ({ ffree }) => ffree],
  ["inodes_used", "Its used inodes.", ({ files, ffree }) => files - ffree],
];

/** A volume that does not answer is left out. */
export async function volumeMetrics({ stager, drivers }: NodeStorage, { runs }: Runtime): Promise<Family[]> {
  // Only a running container shows that the mount has been made, and is not being undone.
  const isRunning = (podUid: string): boolean => runs.lookup(runsByPod, podUid).some(({ exit }) => !exit);
  const measuring = stager.staged.all().map(async ({ claim, staging, driver, users }) => {
    if (!claim || !staging || !users.some(isRunning)) return [];
    const measure = drivers.named(driver)?.capabilities.boundToNode ? statfs : fromAfar;
    const labels = { namespace: claim.namespace ?? "", persistentvolumeclaim: claim.name };
    return measure(staging.path).then(
      (figures: Figures) => [{ labels, figures }],
      () => [],
    );
  });
  const volumes = (await Promise.all(measuring)).flat();
  return COLUMNS.map(([name, help, valueOf]) => {
    const samples = volumes.map(({ labels, figures }) => ({ labels, value: valueOf(figures) }));
    return gauge(`kubelet_volume_stats_${name}`, help, samples);
  });
}

/** By path, the questions that are open, so that scrapes share them. */
const asked = new Map<string, Promise<Figures>>();

/** A volume from elsewhere can hang for ever, so only a child process touches it. */
function fromAfar(path: string): Promise<Figures> {
  const ask = async (): Promise<Figures> => {
    const output = await run("stat", ["--file-system", "--format=%S %b %f %a %c %d", "--", path], {
      timeoutMs: ANSWER_MS,
    });
    const [bsize = 0, blocks = 0, bfree = 0, bavail = 0, files = 0, ffree = 0] = output.split(" ").map(Number);
    return { bsize, blocks, bfree, bavail, files, ffree };
  };
  const answer = asked.get(path) ?? ask().finally(() => asked.delete(path));
  asked.set(path, answer);
  return answer;
}
