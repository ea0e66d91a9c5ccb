// Each claim is a directory, with a quota, in a volume of the pool. Gluster makes volumes only at the word of a pool's
// own members, and runs a process for each of their bricks. Any client can make a directory.
import { run, RunError } from "../../linux/run.ts";
import { messageOf } from "../../model/log.ts";
import type { Attributes, ControllerDriver, ControllerEnvironment } from "../driver.ts";
import { requireProgram } from "../programs.ts";
import {
  clientArguments,
  firstErrorIn,
  FUSE_MAGIC,
  type Location,
  locationOf,
  MOUNT_TIMEOUT_S,
  nameOf,
  serverArguments,
  serversIn,
  volumeIn,
} from "./client.ts";

const PARAMETERS = new Set(["servers", "volume", "quota"]);
/** For a whole call. A removal that takes longer goes on from there at its next try. */
const CALL_TIMEOUT_S = 110;
/** Bricks take a quota's limit from a client in this role, which is how `gluster volume quota` sets it. */
const AS_QUOTA_CLIENT = "--client-pid=-5";
const TIMED_OUT = 124;
const NO_QUOTAS = 70;
const NO_ANSWER = 125;

/** The mount and its client end with the first process of these namespaces, as it does with `unshare`. */
const IN_OWN_NAMESPACES = ["--mount", "--pid", "--fork", "--kill-child"];

// The scripts are constants, and their values come in the environment. The first process never touches the mount, so it
// can always exit. A client that fails unmounts, and in the bare directory a removal would seem to succeed: so the work
// enters the mount, which pins it, and checks it from inside.
const inVolume = (work: string): string => `
trap "exit ${TIMED_OUT}" USR1
trap "exit ${NO_ANSWER}" USR2
(sleep ${CALL_TIMEOUT_S}; kill -USR1 $$) &
(sleep ${MOUNT_TIMEOUT_S}; kill -USR2 $$) &
watchdog=$!
mount -t tmpfs tmpfs "$SCRATCH"
mkdir "$SCRATCH/mount"
(
  glusterfs --log-file="$SCRATCH/log" "$@" "$SCRATCH/mount" || true
  if ! cd "$SCRATCH/mount" || [ "$(stat --file-system --format=%t .)" != ${FUSE_MAGIC} ]; then
    cat "$SCRATCH/log" >&2
    echo "it cannot be mounted" >&2
    exit 1
  fi
  kill $watchdog
  ${work}
) &
wait $!`;
const REQUIRE_QUOTAS = `
LC_ALL=C getfattr --name=trusted.glusterfs.quota.size . 2>&1 | grep -q "No such attribute" && exit ${NO_QUOTAS}`;
const MAKE = `
umask 0
[ -d "$DIRECTORY" ] || mkdir "$DIRECTORY"`;
const SET_LIMIT = `
setfattr --no-dereference --name=trusted.glusterfs.quota.limit-set --value="$LIMIT" "$DIRECTORY"`;
const REMOVE = `
rm -rf "$DIRECTORY"`;

export function glusterController(environment: ControllerEnvironment): ControllerDriver {
  return {
    async create({ name, capacityBytes, parameters }, signal) {
      const unknown = Object.keys(parameters).find((key) => !PARAMETERS.has(key));
      if (unknown !== undefined) throw new Error(`the glusterfs driver has no parameter "${unknown}"`);
      const { quota = "true" } = parameters;
      if (quota !== "true" && quota !== "false") throw new Error(`"quota" must be "true" or "false"; it is "${quota}"`);
      const attributes = { servers: serversIn(parameters["servers"]).join(","), quota };
      const volume = { handle: `${volumeIn(parameters["volume"])}/${name}`, attributes, capacityBytes };
      const work = hasQuota(attributes)
        ? { script: REQUIRE_QUOTAS + MAKE + SET_LIMIT, limitBytes: capacityBytes }
        : { script: MAKE };
      await workOn(locationOf(volume), work, environment, signal);
      return volume;
    },
    async delete(volume, signal) {
      await workOn(locationOf(volume), { script: REMOVE }, environment, signal);
    },
    async expand(volume, capacityBytes, signal) {
      const limitBytes = Math.max(capacityBytes, volume.capacityBytes);
      if (hasQuota(volume.attributes))
        await workOn(locationOf(volume), { script: REQUIRE_QUOTAS + SET_LIMIT, limitBytes }, environment, signal);
      return limitBytes;
    },
  };
}

const hasQuota = (attributes: Attributes): boolean => attributes["quota"] === "true";

/** Two big-endian 64-bit numbers: the hard limit, and a soft one of -1 for the volume's default. */
const encodeLimit = (bytes: number): string => `0x${bytes.toString(16).padStart(16, "0")}${"f".repeat(16)}`;

async function workOn(
  location: Location,
  { script, limitBytes }: { readonly script: string; readonly limitBytes?: number },
  environment: ControllerEnvironment,
  signal: AbortSignal,
): Promise<void> {
  // A deeper path could lead through a link that a pod has made.
  const [directory, ...deeper] = location.directories;
  if (directory === undefined || deeper.length > 0)
    throw new Error(`${nameOf(location)} is left alone: only a directory at the top of a volume is changed or deleted`);
  const { dir, networkNamespace } = environment;
  const top = { ...location, directories: [] };
  const client = clientArguments(top);
  const env: NodeJS.ProcessEnv = { PATH: process.env.PATH, SCRATCH: dir, DIRECTORY: directory };
  requireProgram("glusterfs");
  if (limitBytes !== undefined) {
    requireProgram("setfattr");
    client.push(AS_QUOTA_CLIENT);
    env["LIMIT"] = encodeLimit(Math.ceil(limitBytes));
  }
  try {
    const servers = await serverArguments(top, environment, signal);
    const args = [...IN_OWN_NAMESPACES, "sh", "-ec", inVolume(script), "sh", ...servers, ...client];
    await run("unshare", args, { env, signal, networkNamespace, timeoutMs: (CALL_TIMEOUT_S + 5) * 1000 });
  } catch (error) {
    const cause = error instanceof RunError ? causeOf(error, location) : messageOf(error);
    throw new Error(`Gluster volume ${nameOf(top)}: ${cause}`, { cause: error });
  }
}

function causeOf({ exitCode, stderr }: RunError, { volume }: Location): string {
  if (exitCode === NO_QUOTAS)
    return `its quotas are off; run "gluster volume quota ${volume} enable" in the pool, or use a class with quota: "false"`;
  if (exitCode === TIMED_OUT) return `the work did not finish within ${CALL_TIMEOUT_S} s`;
  if (exitCode === NO_ANSWER) return `the pool did not answer within ${MOUNT_TIMEOUT_S} s`;
  return firstErrorIn(stderr) ?? (stderr.trim().split("\n")[0] || "the pool did not answer in time");
}
