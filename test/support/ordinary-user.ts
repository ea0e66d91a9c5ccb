// An ordinary user for tests. The account exists only in the mount namespace of each command that it runs.
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { findProgram } from "../../src/cluster/programs.ts";
import { shellQuote } from "../../src/model/shell.ts";
import { writeFiles } from "./builds.ts";
import { CHECKOUT } from "./cluster.ts";

export const USER = { name: "ordinary", id: 42_042, firstSubordinateId: 500_000 };

/** The topmost directory above the path that others may not enter, such as root's home. */
function closedAbove(path: string): string | undefined {
  if (path === "/") return undefined;
  return closedAbove(dirname(path)) ?? (statSync(dirname(path)).mode & 0o001 ? undefined : dirname(path));
}

/** Lines of a script that replace each closed directory with an open one, which holds only these paths. */
function opening(paths: string[], stash: string): string[] {
  const hidden = paths.filter(closedAbove);
  const kept = (at: number) => `${stash}/${at}`;
  const bind = (path: string, from: string, to: string) =>
    `mkdir -p ${shellQuote(dirname(to))}; ${statSync(path).isDirectory() ? "mkdir -p" : "touch"} ${shellQuote(to)}
    mount --bind ${shellQuote(from)} ${shellQuote(to)}`;
  return [
    ...hidden.map((path, at) => bind(path, path, kept(at))),
    ...[...new Set(hidden.map(closedAbove))].map((dir) => `mount -t tmpfs -o mode=755 none ${shellQuote(dir)}`),
    ...hidden.map((path, at) => bind(path, kept(at), path)),
  ];
}

/**
 * Commands run as the user after `within`, with a home that is mounted as hardened systems do it. Options:
 * - `etc`: files that replace those of /etc, by name.
 * - `reads`: paths that the user can read wherever they are, besides the built checkout, Node.js and the clients.
 * - `hasTun`: the user gets a tun device that is open to all, as on most systems, or else a closed one.
 */
export function ordinaryUser({ etc = {}, reads = [], hasTun = false } = {}) {
  const { name, id, firstSubordinateId } = USER;
  const scratch = mkdtempSync(join(tmpdir(), "underway-user-"));
  const home = join(scratch, "home");
  chmodSync(scratch, 0o755);
  mkdirSync(home);
  chownSync(home, id, id);
  const lent = `${name}:${firstSubordinateId}:65536\n`;
  writeFiles(join(scratch, "etc"), {
    passwd: `${readFileSync("/etc/passwd", "utf8")}${name}:x:${id}:${id}::${home}:/bin/sh\n`,
    group: `${readFileSync("/etc/group", "utf8")}${name}:x:${id}:\n`,
    subuid: lent,
    subgid: lent,
    ...etc,
  });
  const programs = [process.execPath, ...["node", "kubectl", "oc"].flatMap((program) => findProgram(program) ?? [])];
  const built = ["bin", "dist", "node_modules", "package.json"].map((entry) => join(CHECKOUT, entry));
  const libraries = [join(process.execPath, "../../lib")].filter((path) => existsSync(path));
  const paths = [...programs, ...libraries, ...built, ...reads].flatMap((path) => [path, realpathSync(path)]);
  const script = [
    `mount -t overlay -o lowerdir=${scratch}/etc:/etc none /etc`,
    `mount --bind -o nosuid,nodev ${home} ${home}`,
    `[ ! -d /dev/net ] || { mount -t tmpfs -o mode=755 none /dev/net; mknod -m ${hasTun ? 666 : 600} /dev/net/tun c 10 200; }`,
    ...opening([...new Set(paths)], join(scratch, "stash")),
    `exec setpriv --reuid=${id} --regid=${id} --clear-groups env -u XDG_DATA_HOME -u XDG_CACHE_HOME HOME=${home} "$@"`,
  ];
  const within = ["unshare", "--mount", "--propagation=private", "sh", "-ec", script.join("\n"), "sh"];
  return {
    home,
    within,
    /** Gives the user the scratch directory of a cluster that was made with `within`, and `under` the home. */
    own: (cluster) => (chownSync(cluster.scratch, id, id), cluster),
    dispose: () => rmSync(scratch, { recursive: true, force: true }),
  };
}
