// Who a container runs as, from its security context and its image's own accounts.
import type { PodSecurityContext, SecurityContext } from "../../model/generated/core-v1.ts";
import { ConfigError, type Identity } from "./runtime.ts";

/** The image's `USER`, and the text of its `/etc/passwd` and `/etc/group`. */
export interface Accounts {
  readonly user: string;
  readonly passwd: string;
  readonly group: string;
}

const isNumber = (text: string): boolean => /^\d+$/.test(text);

function rowsOf(text: string): string[][] {
  return text
    .split("\n")
    .map((line) => line.trim().split(":"))
    .filter(([, , id = ""]) => isNumber(id));
}

export function identityOf(accounts: Accounts, own: SecurityContext = {}, pod: PodSecurityContext = {}): Identity {
  const runAsUser = own.runAsUser ?? pod.runAsUser;
  // A uid from the pod replaces the image's whole `user:group`.
  const [givenUser, givenGroup = ""] = runAsUser === undefined ? accounts.user.split(":") : [`${runAsUser}`];
  const user = givenUser || "0";
  if (own.runAsNonRoot ?? pod.runAsNonRoot) refuseRoot(user, runAsUser !== undefined);

  const account = rowsOf(accounts.passwd).find(([name, , id]) => (isNumber(user) ? id : name) === user);
  if (!account && !isNumber(user)) {
    throw new ConfigError(`unable to find user ${user}: no matching entries in passwd file`);
  }
  const groups = rowsOf(accounts.group);
  const gid = own.runAsGroup ?? pod.runAsGroup ?? groupId(givenGroup, groups) ?? (Number(account?.[3]) || 0);
  const memberships =
    account && pod.supplementalGroupsPolicy !== "Strict"
      ? groups
          .filter(([, , , members = ""]) => members.split(",").includes(account[0] ?? ""))
          .map(([, , id]) => Number(id))
      : [];
  const given = [...(pod.fsGroup === undefined ? [] : [pod.fsGroup]), ...(pod.supplementalGroups ?? [])];
  return { uid: Number(account?.[2] ?? user), gid, groups: [...new Set([gid, ...memberships, ...given])] };
}

function refuseRoot(user: string, fromPod: boolean): void {
  if (!isNumber(user)) {
    throw new ConfigError(
      `container has runAsNonRoot and image has non-numeric user (${user}), cannot verify user is non-root`,
    );
  }
  if (Number(user) !== 0) return;
  throw new ConfigError(
    fromPod ? "container's runAsUser breaks non-root policy" : "container has runAsNonRoot and image will run as root",
  );
}

function groupId(group: string, groups: readonly string[][]): number | undefined {
  if (group === "") return undefined;
  const id = isNumber(group) ? group : groups.find(([name]) => name === group)?.[2];
  if (id === undefined) throw new ConfigError(`unable to find group ${group}: no matching entries in group file`);
  return Number(id);
}

/**
 * The image's passwd file with an entry for a uid that it lacks, or undefined if it has one. OpenShift runs pods under
 * arbitrary uids and adds this entry, and images made for it rely on `whoami` working.
 */
export function passwdWith(passwd: string, { uid }: Identity, home: string): string | undefined {
  if (uid === 0 || rowsOf(passwd).some(([, , id]) => Number(id) === uid)) return undefined;
  const directory = /[:\n]/.test(home) ? "/" : home;
  return `${passwd.replace(/\n?$/, "\n")}${uid}:x:${uid}:0:${uid} user:${directory}:/sbin/nologin\n`;
}
