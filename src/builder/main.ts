// The program in every container of a build's pod. Its argument names the step, and the variable BUILD holds the order.
import { writeFileSync } from "node:fs";
import type { BuildOrder, BuildStep } from "../model/builds.ts";
import { buildWithDockerfile, manageDockerfile } from "./docker.ts";
import { extractImageContent } from "./image-content.ts";
import { Progress } from "./progress.ts";
import { buildFromSource } from "./s2i.ts";
import { fetchSource } from "./source.ts";

const STEPS: Record<BuildStep, (order: BuildOrder, progress: Progress) => Promise<void>> = {
  "git-clone": fetchSource,
  "extract-image-content": extractImageContent,
  "manage-dockerfile": manageDockerfile,
  "docker-build": buildWithDockerfile,
  "sti-build": buildFromSource,
};

const TERMINATED_EXIT_CODE = 143;

// A process 1 gets no signal for which it has no handler, and a cancelled build would last out its grace period.
process.on("SIGTERM", () => process.exit(TERMINATED_EXIT_CODE));

const progress = new Progress();
try {
  await STEPS[process.argv[2] as BuildStep](JSON.parse(process.env["BUILD"] ?? "") as BuildOrder, progress);
} catch (error) {
  progress.fail(error);
  process.exitCode = 1;
}
writeFileSync("/dev/termination-log", JSON.stringify(progress.report()));
// An upload that was refused half way would keep the process alive.
process.stdin.destroy();
