// The step `git-clone`: the source comes from a repository, or from standard input.
import { createWriteStream, mkdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { type BuildOrder, BuildPaths } from "../model/builds.ts";
import { messageOf } from "../model/log.ts";
import { unpack } from "./archive.ts";
import { contextDirOf, INPUTS } from "./files.ts";
import { clone } from "./git.ts";
import { recordCommit } from "./metadata.ts";
import type { Progress } from "./progress.ts";

export function fetchSource(order: BuildOrder, progress: Progress): Promise<void> {
  const { source: { binary, git } = {}, revision } = order.spec;
  return progress.stage("FetchInputs", "FetchSourceFailed", async () => {
    mkdirSync(INPUTS, { recursive: true });
    if (binary) await receive(binary.asFile, progress);
    else if (git) recordCommit(await clone(git, revision?.git?.commit, progress));
    contextDirOf(order);
  });
}

async function receive(asFile: string | undefined, progress: Progress): Promise<void> {
  progress.say(`Receiving source from STDIN as ${asFile ? `file ${asFile}` : "archive ..."}`);
  const file = asFile ? join(INPUTS, basename(asFile)) : join(BuildPaths.work, "upload");
  await pipeline(process.stdin, createWriteStream(file));
  if (asFile) return;
  await unpack(file, INPUTS).catch((cause: unknown) => {
    throw new Error(`unable to extract the upload, which must be a tar, tar.gz or zip archive: ${messageOf(cause)}`, {
      cause,
    });
  });
  rmSync(file);
}
