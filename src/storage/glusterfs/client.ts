// Where a volume is in a Gluster pool, and the command that mounts it. Every piece of users' text is checked here.
import { dialFrom } from "../../linux/sockets.ts";
import { withDeadline } from "../../model/abort.ts";
import type { Clock } from "../../model/clock.ts";
import { messageOf } from "../../model/log.ts";
import type { DriverVolume } from "../driver.ts";

export interface Location {
  readonly servers: readonly string[];
  /** The Gluster volume. */
  readonly volume: string;
  /** The path to a directory in it, which is empty for its top. */
  readonly directories: readonly string[];
}

/** What `stat --file-system --format=%t` prints for a FUSE mount. */
export const FUSE_MAGIC = "65735546";
export const MOUNT_TIMEOUT_S = 30;

const GLUSTERD_PORT = 24007;
const CONNECT_TIMEOUT_MS = 10_000;
const SERVER = /^[a-z0-9][a-z0-9.-]*$/i;
const VOLUME = /^\w[\w-]*$/;
const DIRECTORY = /^\w[\w.-]*$/;
const KERNEL_OPTION = /^(noatime|nodev|noexec|nosuid)$/;
const CLIENT_OPTION = /^(acl|(attribute|entry|negative)-timeout=\d+(\.\d+)?|direct-io-mode=(enable|disable|auto))$/;

export function serversIn(text: string = ""): string[] {
  const servers = text.split(",").map((server) => server.trim());
  if (servers.every((server) => SERVER.test(server))) return servers;
  throw new Error(`"servers" must list the pool's host names or IPv4 addresses, between commas; it is "${text}"`);
}

export function volumeIn(text: string = ""): string {
  if (VOLUME.test(text)) return text;
  throw new Error(`"volume" must be the name of a Gluster volume; it is "${text}"`);
}

export function locationOf({ handle, attributes }: Pick<DriverVolume, "handle" | "attributes">): Location {
  const [volume = "", ...directories] = handle.split("/");
  if (!VOLUME.test(volume) || !directories.every((name) => DIRECTORY.test(name)))
    throw new Error(`"${handle}" is no handle of a glusterfs volume: it must be VOLUME or VOLUME/PATH, in plain names`);
  return { servers: serversIn(attributes["servers"]), volume, directories };
}

export function nameOf({ servers, volume, directories }: Location): string {
  return `${servers.join(",")}:/${[volume, ...directories].join("/")}`;
}

/** The client's arguments, less its servers, its log and the mount point. */
export function clientArguments({ volume, directories }: Location, mountOptions: readonly string[] = []): string[] {
  const options = mountOptions.flatMap((option) => option.split(","));
  const unknown = options.find((option) => !KERNEL_OPTION.test(option) && !CLIENT_OPTION.test(option));
  if (unknown !== undefined) throw new Error(`a glusterfs volume has no mount option "${unknown}"`);
  return [
    `--volfile-id=${volume}`,
    ...(directories.length > 0 ? [`--subdir-mount=/${directories.join("/")}`] : []),
    `--fuse-mountopts=${["nodev", ...options.filter((option) => KERNEL_OPTION.test(option))].join(",")}`,
    ...options.filter((option) => CLIENT_OPTION.test(option)).map((option) => `--${option}`),
    "--log-level=ERROR",
  ];
}

/** The client tries servers in turn, and would wait minutes on one that drops packets. So one that answers goes first. */
export async function serverArguments(
  { servers }: Location,
  { clock, networkNamespace }: { readonly clock: Clock; readonly networkNamespace?: string },
  signal: AbortSignal,
): Promise<string[]> {
  const found = new AbortController();
  const reach = async (server: string, limit: AbortSignal): Promise<string> => {
    (await dialFrom(networkNamespace)(server, GLUSTERD_PORT, AbortSignal.any([limit, found.signal]))).destroy();
    return server;
  };
  try {
    const first = await withDeadline(clock, CONNECT_TIMEOUT_MS, signal, (limit) =>
      Promise.any(servers.map((server) => reach(server, limit))),
    );
    return [...new Set([first, ...servers])].map((server) => `--volfile-server=${server}`);
  } catch (error) {
    const reason = messageOf(error instanceof AggregateError ? error.errors[0] : error);
    throw new Error(`the pool did not answer a connection to port ${GLUSTERD_PORT}: ${reason}`, { cause: error });
  } finally {
    found.abort();
  }
}

/** The first error in a client's log, which the later ones follow from. */
export function firstErrorIn(log: string): string | undefined {
  const message = /^\[.*?\] E .*?\] \d+-[\w-]+: (.*)/m.exec(log)?.[1]?.trim();
  return message && (/\{remote-error=(.*?)\}/.exec(message)?.[1] ?? message);
}
