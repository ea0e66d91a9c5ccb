// A node's side of block volumes: nbdfuse shows the export as a file, a loop device makes that a disk, and ext4 is on it.
//
// Each layer is held only by the one above it. When the last mount goes, however that happens, the kernel flushes the
// file system and frees the loop device, and nbdfuse ends. So its end is the proof that this node can write no more.
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { readdir, readFile, readlink, stat } from "node:fs/promises";
import { isIP } from "node:net";
import { dirname, join } from "node:path";
import { withLoopDevice } from "../../linux/loop.ts";
import { mountsUnder } from "../../linux/mount.ts";
import { run } from "../../linux/run.ts";
import { withDeadline } from "../../model/abort.ts";
import type { Clock } from "../../model/clock.ts";
import { messageOf } from "../../model/log.ts";
import type { NodeDriver, NodeEnvironment, Staging } from "../driver.ts";
import { requireProgram } from "../programs.ts";
import { Resident } from "../resident.ts";
import { FILES, prepareFileSystem } from "./file-system.ts";
import { userOf } from "./state.ts";

/** An unmount that moves no data for this long is waiting for a server that has gone. */
const STALL_MS = 10_000;
const CONNECT_TIMEOUT_MS = 20_000;
const CLEAN_UP_TIMEOUT_MS = 30_000;
const RELAY_PID = "relay.pid";
const LONGEST_MS = 60 * 60_000;

// nbdfuse gets a mount namespace with only the system's directories. Were it the last process in one that has the volume
// mounted, as when a node is killed, its own exit would unmount the volume and wait for nbdfuse, beyond any signal.
const IN_BARE_NAMESPACE = `
mount -t tmpfs -o mode=700 tmpfs "$1/root"
cd "$1/root"
for dir in bin dev etc lib lib64 nix opt proc sbin usr; do
  [ ! -d "/$dir" ] || { mkdir "$dir"; mount --rbind "/$dir" "$dir"; }
done
mkdir work nbd old
mount --bind "$1" work
pivot_root . old
cd /
umount --lazy /old
shift
# Its log gets a line for each failed request, so it is given a limit.
trap '' XFSZ
ulimit -f 2048
exec "$@"`;

export function blockNode({ clock }: NodeEnvironment): NodeDriver {
  return {
    async stage(staging, signal) {
      const client = clientOf(staging, clock);
      if (!(await isMounted(staging)) || !(await isConnected(staging, client))) {
        await client.end(signal);
        await unstage(staging, clock, signal);
        try {
          await stage(staging, clock, signal);
        } catch (error) {
          await withDeadline(clock, CLEAN_UP_TIMEOUT_MS, new AbortController().signal, (limit) => client.end(limit));
          throw error;
        }
      }
      return join(staging.path, FILES);
    },
    unstage: (staging, signal) => unstage(staging, clock, signal),
    /** Staging has filled the disk as it was then. */
    async expand(staging) {
      return Number(await readFile(sizeFile(staging), "utf8")) >= staging.volume.capacityBytes;
    },
  };
}

const clientOf = ({ path }: Staging, clock: Clock): Resident => new Resident(dirname(path), "nbdfuse", clock);
const sizeFile = ({ path }: Staging): string => join(dirname(path), "size");
const isMounted = async ({ path }: Staging): Promise<boolean> => (await mountsUnder(path)).length > 0;

async function stage(staging: Staging, clock: Clock, signal: AbortSignal): Promise<void> {
  const pid = await connect(staging, clock, signal);
  const disk = `/proc/${pid}/root/nbd/disk`;
  const { size } = await stat(disk);
  await prepareFileSystem(disk, size, signal);
  writeFileSync(sizeFile(staging), `${size}`);
  await withLoopDevice(disk, async (device) => {
    await run("nsenter", [`--mount=/proc/${pid}/ns/mnt`, "umount", "--lazy", "--no-canonicalize", "/nbd"], { signal });
    const options = ["nodev", "errors=remount-ro", ...staging.volume.mountOptions].join(",");
    try {
      await run("mount", ["-t", "ext4", "-o", options, device, staging.path], { signal, timeoutMs: LONGEST_MS });
    } catch (error) {
      // Closing the device could wait for the server too.
      if (signal.aborted) process.kill(pid, "SIGKILL");
      throw error;
    }
  });
}

/** Resolves to nbdfuse's process id. */
async function connect(staging: Staging, clock: Clock, signal: AbortSignal): Promise<number> {
  for (const program of ["nbdfuse", "nbdkit"] as const) requireProgram(program);
  const { host = "", port = "", epoch = "", key = "" } = staging.publishContext;
  if (!isIP(host) || !/^\d+ \d+ [0-9a-f]+$/.test(`${port} ${epoch} ${key}`))
    throw new Error("its attachment does not name an export");
  const dir = dirname(staging.path);
  const [keyFile, ready] = [join(dir, "key"), join(dir, "nbdfuse.pid")];
  mkdirSync(join(dir, "root"), { recursive: true });
  rmSync(ready, { force: true });
  writeFileSync(keyFile, `${userOf(epoch)}:${key}\n`, { mode: 0o600 });
  const place = isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`;
  // nbdfuse has no option for a key, so an nbdkit of its own speaks TLS for it. That must not reconnect: a storage host
  // that has rebooted has lost the writes since the last flush, and the file system would not know.
  const relay = ["nbdkit", "--single", "--log=stderr", "--threads=4", `--pidfile=/work/${RELAY_PID}`, "nbd"];
  const target = [
    `hostname=${host}`,
    `port=${port}`,
    "tls=require",
    `tls-username=${userOf(epoch)}`,
    "tls-psk=/work/key",
  ];
  const confined = ["unshare", "--mount", "--propagation=private", "sh", "-ec", IN_BARE_NAMESPACE, "sh", dir];
  const command = [
    ...confined,
    "nbdfuse",
    "--pidfile=/work/nbdfuse.pid",
    "/nbd/disk",
    "--command",
    ...relay,
    ...target,
  ];
  try {
    return await withDeadline(clock, CONNECT_TIMEOUT_MS, signal, (limit) =>
      clientOf(staging, clock).start({ command, isReady: () => existsSync(ready) }, limit),
    );
  } catch (error) {
    throw new Error(`cannot connect to its export at ${place} in epoch ${epoch}: ${messageOf(error)}`, {
      cause: error,
    });
  } finally {
    rmSync(keyFile, { force: true });
  }
}

async function unstage(staging: Staging, clock: Clock, signal: AbortSignal): Promise<void> {
  const client = clientOf(staging, clock);
  const unmount = async (): Promise<void> => {
    const options = { signal, timeoutMs: LONGEST_MS };
    // Another namespace may hold a copy of the mount, and then unmounting flushes nothing. A fenced volume fails to sync.
    if (await isMounted(staging)) await run("sync", ["--file-system", staging.path], options).catch(() => {});
    while (await isMounted(staging)) await run("umount", ["--lazy", "--no-canonicalize", staging.path], options);
  };
  await Promise.all([unmount(), client.untilEndedOrStalled(STALL_MS, signal).then(() => client.end(signal))]);
}

/** nbdfuse never reconnects, and stays to answer with errors. */
async function isConnected({ path }: Staging, client: Resident): Promise<boolean> {
  if (!client.pid()) return false;
  const pid = Number(await readFile(join(dirname(path), RELAY_PID), "utf8"));
  const fds = await readdir(`/proc/${pid}/fd`).catch(() => []);
  const open = new Set(await Promise.all(fds.map((fd) => readlink(`/proc/${pid}/fd/${fd}`).catch(() => ""))));
  const tables = await Promise.all(
    ["tcp", "tcp6"].map((name) => readFile(`/proc/${pid}/net/${name}`, "utf8").catch(() => "")),
  );
  const established = "01";
  return tables
    .flatMap((table) => table.split("\n").map((line) => line.trim().split(/\s+/)))
    .some((fields) => fields[3] === established && open.has(`socket:[${fields[9]}]`));
}
