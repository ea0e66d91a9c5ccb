// What an agent puts into the machine's own namespaces, and its removal.
import { existsSync, readlinkSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { mountsUnder, unmount } from "../../linux/mount.ts";
import { withNetlink } from "../../linux/netlink.ts";
import { run } from "../../linux/run.ts";
import { POD_PORT } from "../../node/network/bridge.ts";
import type { ClusterDir } from "../directory.ts";
import { readRecord, writeRecord } from "../files.ts";
import { bootId } from "../processes.ts";
import { findProgram } from "../programs.ts";
import { AGENT } from "../settings.ts";
import { NODE_LINK_PREFIX } from "./addresses.ts";

const NODE_TABLE = /^table (\w+) (underway_\w+)$/gm;

const claimFile = (dir: ClusterDir): string => join(dir.run, "host.json");

/** Names this network namespace of this boot, as this directory has it. */
function claimOf(dir: ClusterDir): string {
  return `${bootId()} ${readlinkSync("/proc/self/ns/net")} ${dir.id()}`;
}

function holdsHost(dir: ClusterDir): boolean {
  return readRecord<{ claim: string }>(claimFile(dir))?.claim === claimOf(dir);
}

function nodeLinks(): string[] {
  const links = withNetlink(undefined, (netlink) => netlink.links());
  return links.map(({ name }) => name).filter((name) => name.startsWith(NODE_LINK_PREFIX));
}

export function requireUnclaimedHost(dir: ClusterDir): void {
  const [link] = nodeLinks();
  if (!link || holdsHost(dir)) return;
  throw new Error(
    `This machine is the node of another directory (it has the link ${link}); run "underway down" there.`,
  );
}

/** Comes before the first link or rule, so that whatever is made is also removed. */
export function claimHost(dir: ClusterDir): void {
  writeRecord(claimFile(dir), { claim: claimOf(dir) });
}

/** Its mounts are in the machine's own namespace, so they do not go with its processes. */
export async function unmountNode(dir: ClusterDir): Promise<void> {
  if (!existsSync(dir.node(AGENT))) return;
  const top = realpathSync(dir.node(AGENT));
  for (const { target } of await mountsUnder(top)) if (target !== top) await unmount(target, { lazy: true });
}

/** For a directory whose processes have all ended. */
export async function releaseHost(dir: ClusterDir): Promise<void> {
  if (!holdsHost(dir)) return;
  await unmountNode(dir);
  const links = nodeLinks();
  withNetlink(undefined, (netlink) => {
    // The kernel would remove the pods' links too, but in its own time.
    const pods = netlink.links().filter(({ name }) => POD_PORT.test(name));
    for (const name of [...pods.map((link) => link.name), ...links]) netlink.deleteLink(name);
  });
  const nft = findProgram("nft") ?? "nft";
  for (const [, family = "", table = ""] of (await run(nft, ["list", "tables"])).matchAll(NODE_TABLE)) {
    await run(nft, ["delete", "table", family, table]);
  }
}
