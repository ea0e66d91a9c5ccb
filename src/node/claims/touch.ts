// A persistent volume can hang for ever, so only child processes touch one.
import { resolve } from "node:path";
import { hasCode } from "../../linux/libc.ts";
import { run } from "../../linux/run.ts";

const GROUP_BITS = 0o2770;

/** Gives a pod's `fsGroup` the volume's files. Only what is not yet right is changed, so a try that is cut short counts. */
export async function giveToGroup(
  dir: string,
  gid: number,
  policy: "Always" | "OnRootMismatch",
  signal: AbortSignal,
): Promise<void> {
  const options = { signal, timeoutMs: 3600_000 };
  // A relative path could be taken for an option, and `find` knows no `--`.
  const root = `${resolve(dir)}/.`;
  if (policy === "OnRootMismatch") {
    const [group, mode = ""] = (await run("stat", ["-c", "%g %a", root], options)).trim().split(" ");
    if (Number(group) === gid && (parseInt(mode, 8) & GROUP_BITS) === GROUP_BITS) return;
  }
  const below = ["-xdev", "-mindepth", "1", "-ignore_readdir_race"];
  const changes = [
    ["!", "-gid", `${gid}`, "-exec", "chgrp", "-h", `+${gid}`, "{}", "+"],
    ["-type", "d", "!", "-perm", "-2770", "-exec", "chmod", "ug+rwx,g+s", "{}", "+"],
    ["!", "-type", "d", "!", "-type", "l", "!", "-perm", "-660", "-exec", "chmod", "ug+rw", "{}", "+"],
  ];
  // The root is last: its being right says that all below it are.
  for (const scope of [below, ["-maxdepth", "0"]])
    await run(
      "find",
      [root, ...scope, ...changes.flatMap((change, position) => (position > 0 ? [",", ...change] : change))],
      options,
    );
}

/** Resolves once the volume has answered a request that no cache can. */
export async function probe(dir: string, signal?: AbortSignal): Promise<void> {
  await run("stat", ["--file-system", "--", dir], { signal });
}

const HUNG_AFTER_MS = 5000;

/** Whether the volume leaves a request, or the writing out of its pending data, unanswered. */
export async function hangs(dir: string): Promise<boolean> {
  const outcomes = await Promise.allSettled(
    ["stat", "sync"].map((program) => run(program, ["--file-system", "--", dir], { timeoutMs: HUNG_AFTER_MS })),
  );
  return outcomes.some((outcome) => outcome.status === "rejected" && hasCode(outcome.reason, "ETIMEDOUT"));
}
