import { mkdtempSync, rmdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { run } from "./commands.ts";

/** A file system of this size, such as `4m`, for the length of a test. */
export async function smallDisk(size: string): Promise<string> {
  const path = mkdtempSync(join(tmpdir(), "underway-disk-"));
  await run(["mount", "-t", "tmpfs", "-o", `size=${size}`, "tmpfs", path]);
  onTestFinished(async () => {
    await run(["umount", "--lazy", path]);
    rmdirSync(path);
  });
  return path;
}
