// `npm run bench:why [-- MEGABYTES...]`: what `underway why --from` takes on generated must-gathers.
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { writeMustGather } from "./must-gather.ts";

const REPORT_USAGE = `data:text/javascript,import { writeSync } from "node:fs"; process.on("exit", () => writeSync(3, JSON.stringify(process.resourceUsage())))`;

function measure(dump: string): string {
  const startedMs = performance.now();
  const command = ["--import", REPORT_USAGE, "dist/cli.js", "why", "--from", dump, "-o", "json"];
  const { status, output } = spawnSync(process.execPath, command, {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit", "pipe"],
  });
  const seconds = (performance.now() - startedMs) / 1000;
  if (status !== 0) throw new Error(`why exited with ${status} on a healthy cluster:\n${output[1]}`);
  const { examined, skipped } = JSON.parse(output[1] ?? "") as { examined: number; skipped: unknown[] };
  if (skipped.length > 0) throw new Error(`why skipped files: ${JSON.stringify(skipped[0])}`);
  const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(output[3] ?? "") as NodeJS.ResourceUsage;
  const cpuSeconds = (userCPUTime + systemCPUTime) / 1e6;
  return `${seconds.toFixed(1)} s, ${cpuSeconds.toFixed(1)} s of CPU, ${Math.round(maxRSS / 1024)} MiB of memory, ${examined} objects examined`;
}

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [100, 1000];
if (!sizes.every((size) => size > 0)) throw new Error("sizes are numbers of megabytes, such as 100");
for (const megabytes of sizes) {
  const dump = mkdtempSync(join(tmpdir(), "underway-bench-why-"));
  try {
    const { bytes, yamlBytes, files } = writeMustGather(dump, megabytes * 1e6);
    console.log(
      `${Math.round(bytes / 1e6)} MB in ${files} files, ${Math.round(yamlBytes / 1e6)} MB of it YAML: ${measure(dump)}`,
    );
  } finally {
    rmSync(dump, { recursive: true });
  }
}
