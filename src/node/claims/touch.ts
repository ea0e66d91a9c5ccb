// A persistent volume can hang for ever, so only child processes touch one.
import { resolve } from "node:path";
import { O_PATH } from "../../linux/files.ts";
import { hasCode } from "../../linux/libc.ts";
import { run } from "../../linux/run.ts";

const DIRECTORY_BITS = 0o2770;
const FILE_BITS = 0o660;

/**
 * Another pod may put a link in place of any entry at any moment, and `chmod` follows links. So this program goes from
 * handle to handle, and changes the mode of what it holds. The root is last: its being right says that all below it are.
 */
const GROUP_CHANGER = `
const fs = require("node:fs");
const [root, gid] = [process.argv[2], Number(process.argv[3])];
function give(path, name, device) {
  let fd;
  try {
    fd = fs.openSync(path, ${O_PATH} | fs.constants.O_NOFOLLOW);
    const [held, stats] = ["/proc/self/fd/" + fd, fs.fstatSync(fd)];
    if (stats.isDirectory() && stats.dev === (device ?? stats.dev)) {
      for (const entry of fs.readdirSync(held, "buffer"))
        give(Buffer.concat([Buffer.from(held + "/"), entry]), name + "/" + entry, stats.dev);
    }
    if (stats.gid !== gid) fs.lchownSync(path, -1, gid);
    const bits = stats.isDirectory() ? ${DIRECTORY_BITS} : stats.isSymbolicLink() ? 0 : ${FILE_BITS};
    // A change of group clears set-id bits, which must not come back.
    const { mode } = stats.gid === gid ? stats : fs.fstatSync(fd);
    if ((mode & bits) !== bits) fs.chmodSync(held, (mode & 0o7777) | bits);
  } catch (error) {
    if (error.code === "ENOENT" && path !== root) return;
    fs.writeSync(2, "cannot give " + JSON.stringify(name) + " to the group: " + error.message.split(",")[0]);
    process.exit(1);
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
}
give(root, ".");`;

/** Gives a pod's `fsGroup` the volume's files. Only what is not yet right is changed, so a try that is cut short counts. */
export async function giveToGroup(
  dir: string,
  gid: number,
  policy: "Always" | "OnRootMismatch",
  signal: AbortSignal,
): Promise<void> {
  const options = { signal, timeoutMs: 3600_000 };
  // The volume's own path may be a link, which is followed.
  const root = `${resolve(dir)}/.`;
  if (policy === "OnRootMismatch") {
    const [group, mode = ""] = (await run("stat", ["-c", "%g %a", root], options)).trim().split(" ");
    if (Number(group) === gid && (parseInt(mode, 8) & DIRECTORY_BITS) === DIRECTORY_BITS) return;
  }
  await run(process.execPath, ["--input-type=commonjs", "-", root, `${gid}`], { ...options, input: GROUP_CHANGER });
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
