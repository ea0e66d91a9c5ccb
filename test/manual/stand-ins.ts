// What takes the place of the public images and the git repositories that pages name.
import { onTestFinished } from "vitest";
import { shellQuote } from "../../src/model/shell.ts";
import { s2iBuilderImage, startGitServer } from "../support/builds.ts";
import { run } from "../support/cluster.ts";
import { writeBusyboxArchive } from "../support/images.ts";
import { startMirror } from "../support/stand-ins.ts";

/** A mirror that has the builder `nodejs`, and `publish(NAME, files)`, which makes `https://git.example/NAME`. */
export async function standIns(cluster, reader) {
  await cluster.underway("image", "load", await writeBusyboxArchive(cluster.scratch));
  const [mirror, git] = await Promise.all([startMirror(cluster), startGitServer(cluster)]);
  onTestFinished(() => mirror.stop());
  await mirror.push(s2iBuilderImage("ubi9/nodejs-22:latest"));
  for (const [name, value] of Object.entries(git.env)) await reader.type(`export ${name}=${shellQuote(value)}`);

  async function publish(name: string, files: Record<string, string>) {
    const repository = await git.commit(name, files);
    // git reads no repository of another user's.
    await run(["chown", "-R", "--reference=.", "git"], { cwd: cluster.scratch });
    reader.substitute([`https://git.example/${name}`, repository.url]);
    return repository;
  }
  return { mirror, publish };
}
