// Where an ordinary user may make cgroups. A command looks before it enters the user namespace, and passes on what it found.
import { spawnSync } from "node:child_process";
import { accessSync, constants, existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { controllersOf, isCgroupV2, ownCgroupPath, processesIn, unifiedPathIn } from "../../linux/cgroupfs.ts";
import { messageOf } from "../../model/log.ts";
import { shellQuote } from "../../model/shell.ts";
import { findProgram } from "../programs.ts";
import { userName } from "./ids.ts";

export const DELEGATION_VARIABLE = "UNDERWAY_ROOTLESS_CGROUP";
const COMMAND_VARIABLE = "UNDERWAY_ROOTLESS_COMMAND";
const NEEDED_CONTROLLERS = ["memory", "pids"];
const USER_MANAGER = /^.*\/user@\d+\.service(?=\/)/;
/** A container may ignore SIGTERM, and would hold a shutdown up for systemd's usual 90 s. */
const PROPERTIES = ["Delegate=yes", "TimeoutStopSec=10"];
const NEW_SCOPE = [
  "--user",
  "--scope",
  "--quiet",
  "--collect",
  "--description=Underway",
  ...PROPERTIES.map((each) => `--property=${each}`),
];
const ANSWER_MS = 10_000;

export const HOW_TO_DELEGATE =
  'as root, put "[Service]" and "Delegate=cpu memory pids" in /etc/systemd/system/user@.service.d/delegate.conf, ' +
  "and restart the machine";

export type Delegation =
  /** The cluster's cgroup goes in the command's own, in the one above that, or in a new scope of the user's systemd. */
  | {
      readonly place: "own" | "parent" | "scope";
      readonly controllers: readonly string[];
      readonly endsAtLogout?: boolean;
    }
  /** Why there is none, with the remedy. */
  | { readonly problem: string };

export function findDelegation(): Delegation {
  if (!isCgroupV2())
    return { problem: "this host has cgroup v1; boot it with systemd.unified_cgroup_hierarchy=1 for cgroup v2" };
  try {
    const own = ownCgroupPath();
    return delegationAround(own) ?? delegationBySystemd(own);
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

/** A cgroup with controllers for its children may hold no process, and those of other programs are not ours to move. */
function delegationAround(own: string): Delegation | undefined {
  const isAlone = processesIn(own).every((pid) => pid === process.pid);
  // Under their systemd, every cgroup is the user's to write. Only those that it has delegated are theirs to arrange.
  const isManaged = USER_MANAGER.test(own);
  if (isAlone && isUsable(own) && (!isManaged || isDelegatedUnit(basename(own))))
    return { place: "own", controllers: controllersOf(own) };
  if (!isManaged && isUsable(dirname(own)) && processesIn(dirname(own)).length === 0)
    return { place: "parent", controllers: controllersOf(dirname(own)) };
  return undefined;
}

function isUsable(dir: string): boolean {
  try {
    for (const name of [".", "cgroup.procs", "cgroup.subtree_control"]) accessSync(join(dir, name), constants.W_OK);
  } catch {
    return false;
  }
  return lackingIn(dir).length === 0;
}

export function lackingIn(dir: string): string[] {
  return NEEDED_CONTROLLERS.filter((name) => !controllersOf(dir).includes(name));
}

function isDelegatedUnit(unit: string): boolean {
  return ask("systemctl", ["--user", "show", "--value", "--property=Delegate", "--", unit]).answer === "yes";
}

/** It tries a scope out, since a command that fails to get one cannot be told from one that fails by itself. */
function delegationBySystemd(own: string): Delegation {
  const { answer, refusal } = ask("systemd-run", [...NEW_SCOPE, "cat", "/proc/self/cgroup"]);
  const [manager] = USER_MANAGER.exec(unifiedPathIn(answer ?? "")) ?? [];
  if (!manager) {
    const remedy = "log in as this user, not through su or sudo, or start in a cgroup that is delegated to them";
    return { problem: `the user's systemd gave no scope (${refusal ?? answer}); ${remedy}` };
  }
  const lacking = lackingIn(manager);
  if (lacking.length > 0)
    return { problem: `systemd does not delegate ${lacking.join(" and ")} to this user; ${HOW_TO_DELEGATE}` };
  const endsAtLogout = !existsSync(join("/var/lib/systemd/linger", userName()));
  // What starts in a login's own cgroup, as over SSH, outlasts that login. A scope must not take this away.
  if (endsAtLogout && !USER_MANAGER.test(own))
    return { problem: 'a scope of the user\'s systemd would end the cluster at logout; run "loginctl enable-linger"' };
  return { place: "scope", controllers: controllersOf(manager), endsAtLogout };
}

function ask(name: string, args: readonly string[]): { answer?: string; refusal?: string } {
  const program = findProgram(name);
  if (!program) return { refusal: `${name} is not installed` };
  const { status, stdout, stderr, error } = spawnSync(program, args, { encoding: "utf8", timeout: ANSWER_MS });
  if (status === 0) return { answer: stdout.trim() };
  return { refusal: error?.message ?? stderr.trim().replaceAll("\n", "; ") };
}

/** The command as it must be run to use a delegation, and what to add to its environment. */
export function placed(command: string[], delegation: Delegation): { command: string[]; env: NodeJS.ProcessEnv } {
  const env = { [DELEGATION_VARIABLE]: JSON.stringify(delegation) };
  if (!("place" in delegation) || delegation.place !== "scope") return { command, env };
  // Some releases of systemd-run expand each `$` among their arguments, so those have none.
  return {
    command: ["systemd-run", ...NEW_SCOPE, "sh", "-c", `eval "\`printenv ${COMMAND_VARIABLE}\`"`],
    env: { ...env, [COMMAND_VARIABLE]: `unset ${COMMAND_VARIABLE}; exec ${command.map(shellQuote).join(" ")}` },
  };
}
