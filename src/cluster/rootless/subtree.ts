// A rootless cluster's real cgroups, within one that is delegated to its user. Whether it has any is settled at its start.
import { existsSync, mkdirSync, readdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { controllersOf, isCgroupV2, moveProcesses, ownCgroupPath } from "../../linux/cgroupfs.ts";
import { Cgroup } from "../../linux/cgroups.ts";
import { hasCode } from "../../linux/libc.ts";
import { messageOf } from "../../model/log.ts";
import type { ClusterDir } from "../directory.ts";
import { readIfPresent } from "../files.ts";
import { type Delegation, DELEGATION_VARIABLE, lackingIn } from "./delegation.ts";
import { groupOf, type ProcessGroup } from "./groups.ts";

/** Holds the path of the delegated cgroup. */
const recordOf = (dir: ClusterDir): string => join(dir.run, "delegated-cgroup");

/** Where the command that starts the cluster makes way for it. That is outside it, so that the command can remove it. */
const leafOf = (dir: ClusterDir, delegated: string): string => join(delegated, `${dir.cgroupName()}-command`);

function delegatedTo(dir: ClusterDir): string | undefined {
  const path = readIfPresent(recordOf(dir));
  // A power cut can leave it empty or full of zeros. Its cgroups are gone then too.
  return path?.endsWith("\n") ? path.slice(0, -1) : undefined;
}

/** Those of the running cluster. None if it has no cgroups. */
export function controllersFor(dir: ClusterDir): string[] {
  const delegated = delegatedTo(dir);
  return delegated ? controllersOf(join(delegated, dir.cgroupName())) : [];
}

/** A real cgroup if the cluster has them, and otherwise what stands in for one. */
export function cgroupOrGroup(dir: ClusterDir, name: string): Cgroup {
  const delegated = delegatedTo(dir);
  const group = groupOf(dir, name);
  return delegated ? new DelegatedCgroup(join(delegated, name), group) : group;
}

/** For a cluster that is about to start. Any failure leaves it without cgroups. */
export async function claimSubtree(dir: ClusterDir, say: (line: string) => void): Promise<void> {
  const found = process.env[DELEGATION_VARIABLE];
  if (!found || !isCgroupV2()) return;
  const delegation = JSON.parse(found) as Delegation;
  const problem = "problem" in delegation ? delegation.problem : await claim(dir, delegation.place === "parent");
  if (problem) say(`CPU, memory and process limits will not be enforced: ${problem}.`);
  else if ("place" in delegation && delegation.endsAtLogout)
    say('The cluster ends when you log out; "loginctl enable-linger" lets it stay.');
}

async function claim(dir: ClusterDir, isBeside: boolean): Promise<string | undefined> {
  const delegated = isBeside ? dirname(ownCgroupPath()) : ownCgroupPath();
  const top = join(delegated, dir.cgroupName());
  dir.makeOwned(dir.run);
  writeFileSync(recordOf(dir), `${delegated}\n`);
  try {
    // Not recursively, as `create` does it, since Node then reports any refusal as ENOENT.
    if (!existsSync(top)) mkdirSync(top);
    if (!isBeside) moveProcesses(delegated, leafOf(dir, delegated));
    new Cgroup({ "": top }).create();
    if (lackingIn(top).length > 0) throw new Error(`it lacks controllers (${lackingIn(top).join(", ")})`);
    return undefined;
  } catch (error) {
    await new Cgroup({ "": top }).remove();
    releaseSubtree(dir);
    return `the cgroup ${delegated} cannot be used: ${messageOf(error)}`;
  }
}

/** Once the cluster's own cgroup is gone, leaves the delegated one as it was found: able to hold processes. */
export function releaseSubtree(dir: ClusterDir): void {
  const delegated = delegatedTo(dir);
  if (!delegated) return;
  const leaf = leafOf(dir, delegated);
  try {
    if (!existsSync(leaf)) return;
    const children = readdirSync(delegated, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    if (children.length === 1) {
      const switches = controllersOf(leaf).map((name) => `-${name}`);
      writeFileSync(join(delegated, "cgroup.subtree_control"), switches.join(" "));
      moveProcesses(leaf, delegated);
    }
    rmdirSync(leaf);
  } catch (error) {
    // systemd removes a unit's cgroups as soon as they are empty. One that has other children may keep its leaf till then.
    if (!hasCode(error, "ENOENT", "ENODEV", "EBUSY")) throw error;
  } finally {
    rmSync(recordOf(dir), { force: true });
  }
}

/** It keeps its stand-in's list too, by which commands find the cluster's user namespace, and which has slirp4netns. */
class DelegatedCgroup extends Cgroup {
  readonly #dir: string;
  readonly #group: ProcessGroup;

  constructor(dir: string, group: ProcessGroup) {
    super({ "": dir });
    this.#dir = dir;
    this.#group = group;
  }

  override child(path: string): DelegatedCgroup {
    return new DelegatedCgroup(join(this.#dir, path), this.#group.child(path));
  }

  override async add(pid: number): Promise<void> {
    this.note(pid);
    try {
      await super.add(pid);
    } catch (error) {
      // A move takes the right to write to a cgroup that is above both of its ends.
      if (!hasCode(error, "EACCES")) throw error;
      const remedy = 'run "underway down", and then "underway up"';
      throw new Error(`No process can enter the cluster's cgroup from ${ownCgroupPath()}; ${remedy}.`, {
        cause: error,
      });
    }
  }

  override note(pid: number): void {
    this.#group.note(pid);
  }

  override limitsCpu(): boolean {
    return controllersOf(this.#dir).includes("cpu");
  }

  override async remove(): Promise<void> {
    await super.remove();
    await this.#group.remove();
  }
}
