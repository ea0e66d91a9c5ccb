// GNU tar, which keeps all that a volume can hold: owners, modes, links, devices, attributes, holes and any name.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { Bytes } from "../../client/registry/bytes.ts";
import { run } from "../../linux/run.ts";
import { searchPath } from "../programs.ts";

/** A label of SELinux belongs to the place and the host, not to the data. */
const EXACTLY = ["--numeric-owner", "--xattrs", "--xattrs-include=*", "--xattrs-exclude=security.selinux"];
/** Records of 64 KiB, which is what a pipe carries at once. */
const IN_BULK = "--blocking-factor=128";
const EXIT_CHANGED = 1;
const MOST_QUOTED_LINES = 5;

/** Without TAR_OPTIONS, which could change what is kept. */
const environment = (): NodeJS.ProcessEnv => ({ PATH: searchPath(), LC_ALL: "C" });

const quoted = (complaints: string): string => complaints.trim().split("\n").slice(0, MOST_QUOTED_LINES).join("\n");

export async function requireGnuTar(): Promise<void> {
  const version = await run("tar", ["--version"], { env: environment() }).catch(() => "");
  if (!version.includes("GNU tar")) throw new Error("GNU tar is not installed; install the tar package.");
}

/** Hands an archive of the paths under `root` to `take`. Resolves to tar's words if files changed while it read them. */
export async function pack(
  root: string,
  paths: readonly string[],
  take: (archive: Bytes) => Promise<void>,
  signal?: AbortSignal,
): Promise<string | undefined> {
  signal?.throwIfAborted();
  if (paths.length === 0) return undefined;
  const options = ["--format=posix", "--sparse", "--one-file-system", "--warning=no-file-ignored", ...EXACTLY];
  const args = ["--create", "--file=-", IN_BULK, ...options, "--null", "--verbatim-files-from", "--files-from=-"];
  const tar = spawn("tar", args, { cwd: root, env: environment(), detached: true });
  const stop = (): void => void tar.kill("SIGKILL");
  signal?.addEventListener("abort", stop);
  try {
    tar.stdin.on("error", () => {}).end(paths.join("\0"));
    const [[code], complaints] = await Promise.all([once(tar, "close"), text(tar.stderr), take(tar.stdout)]);
    signal?.throwIfAborted();
    if (code !== 0 && code !== EXIT_CHANGED) throw new Error(`The files cannot be read:\n${quoted(complaints)}`);
    return code === EXIT_CHANGED ? quoted(complaints) : undefined;
  } finally {
    signal?.removeEventListener("abort", stop);
    stop();
  }
}

/**
 * Unpacks archives that follow each other, and resolves to tar's warnings. Nothing lands outside `root`, provided that it
 * is empty and that one run of tar takes them all: it refuses `..`, and makes links that lead outside only at its end.
 */
export async function unpack(archives: Bytes, root: string): Promise<string> {
  const args = ["--extract", "--file=-", IN_BULK, "--ignore-zeros", "--same-owner", "--same-permissions", ...EXACTLY];
  // The mask is for the directories that lead to a member, which the archives do not describe.
  const command = ["-c", 'umask 077; exec tar "$@"', "sh", ...args, "--warning=no-timestamp"];
  const tar = spawn("sh", command, { cwd: root, env: environment(), stdio: ["pipe", "ignore", "pipe"] });
  const fed = pipeline(archives, tar.stdin).catch((error: unknown) => error);
  const [[code], complaints, failure] = await Promise.all([once(tar, "close"), text(tar.stderr), fed]);
  if (code !== 0) throw new Error(`The backup cannot be unpacked:\n${quoted(complaints)}`);
  if (failure) throw failure;
  return quoted(complaints);
}
