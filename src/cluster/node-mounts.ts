import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mount, MountFlag, mountOverlay, mountsUnder } from "../linux/mount.ts";
import { setHostname } from "../linux/namespaces.ts";
import { readIfPresent } from "./files.ts";

/** In a container these are mounts of their own, which an overlay of /etc would not show. */
const OFTEN_MOUNTED = ["hosts", "resolv.conf"];
/** Holds the identity of the node whose overlay is mounted. */
const MARKER = ".underway-node";

/**
 * Furnishes a local node's new mount and UTS namespaces, so that what its pods write under /etc stays the node's own.
 * The supervisor keeps the namespaces, so an agent that is started again finds this done.
 */
export async function furnishNode(name: string, nodeDir: string, identity: string): Promise<void> {
  const upperDir = join(nodeDir, "etc", "upper");
  const workDir = join(nodeDir, "etc", "work");
  if (readIfPresent(join("/etc", MARKER)) === identity) return;

  setHostname(undefined, name);
  // The link to the host's mounts is already one-way. This lets a pod ask for mount propagation within the node.
  await mount("none", "/", { flags: MountFlag.shared | MountFlag.recursive });
  for (const path of [upperDir, workDir]) mkdirSync(path, { recursive: true });
  const write = (file: string, text: string | undefined): void => {
    rmSync(join(upperDir, file), { force: true, recursive: true });
    if (text !== undefined) writeFileSync(join(upperDir, file), text);
  };
  const mounted = new Set((await mountsUnder("/etc")).map(({ target }) => target));
  for (const file of OFTEN_MOUNTED)
    write(file, mounted.has(`/etc/${file}`) ? readIfPresent(`/etc/${file}`) : undefined);
  write("hostname", `${name}\n`);
  write(MARKER, identity);
  await mountOverlay("/etc", { lowerDirs: ["/etc"], upperDir, workDir });
}
