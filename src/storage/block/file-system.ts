import { run, RunError } from "../../linux/run.ts";

/** The directory that pods see. It starts empty, with no lost+found for a database's installer to object to. */
export const FILES = "files";

/** The caller's signal is the real limit. */
const LONGEST_MS = 60 * 60_000;

/** Replays the journal of an unmounted file system, repairs what is safe to repair, and grows it to fill its disk. */
export async function prepareFileSystem(disk: string, diskBytes: number, signal: AbortSignal): Promise<void> {
  const options = { signal, timeoutMs: LONGEST_MS, env: { PATH: process.env.PATH } };
  const check = async (...flags: string[]): Promise<void> => {
    try {
      await run("e2fsck", ["-p", ...flags, disk], options);
    } catch (error) {
      const isRepaired = error instanceof RunError && error.exitCode === 1;
      if (!isRepaired) throw error;
    }
  };
  await check();
  const header = await run("dumpe2fs", ["-h", disk], options);
  const field = (name: string): number => Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(header)?.[1]);
  if (field("Block count") * field("Block size") >= diskBytes) return;
  await check("-f");
  await run("resize2fs", [disk], options);
}
