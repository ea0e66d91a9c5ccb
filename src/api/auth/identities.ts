// The user and group names that mean something to the server.
import { dnsLabel, dnsSubdomain } from "../../model/names.ts";
import type { ObjectKey } from "../../model/object.ts";
import type { User } from "../user.ts";

export const MASTERS = "system:masters";
export const NODES = "system:nodes";
export const AUTHENTICATED = "system:authenticated";
export const UNAUTHENTICATED = "system:unauthenticated";
export const SERVICE_ACCOUNTS = "system:serviceaccounts";

export const ANONYMOUS: User = { name: "system:anonymous", groups: [UNAUTHENTICATED] };

export const API_SERVER = "system:apiserver";
export const CONTROLLERS = "system:kube-controller-manager";
/** It has a name of its own because its pods may do what those of the other controllers may not. */
export const BUILD_CONTROLLER = "system:openshift-build-controller";

/** Whether this is the server or its controllers, which hold every right and use it on behalf of others. */
export function isControlPlane({ name, groups }: User): boolean {
  return [API_SERVER, CONTROLLERS, BUILD_CONTROLLER].includes(name) && groups.includes(MASTERS);
}

const NODE_PREFIX = "system:node:";

/** The node whose agent this user is, if any. */
export function nodeNameOf({ name, groups }: User): string | undefined {
  return name.startsWith(NODE_PREFIX) && groups.includes(NODES) ? name.slice(NODE_PREFIX.length) : undefined;
}

export function serviceAccountUserName({ namespace, name }: ObjectKey): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

export function serviceAccountGroups({ namespace }: ObjectKey): string[] {
  return [SERVICE_ACCOUNTS, `${SERVICE_ACCOUNTS}:${namespace}`];
}

/** The service account that a user name stands for, if any. */
export function serviceAccountOf(userName: string): ObjectKey | undefined {
  const [, namespace = "", name = ""] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(userName) ?? [];
  return dnsLabel(namespace).length + dnsSubdomain(name).length === 0 ? { namespace, name } : undefined;
}

/** Adds the group that says whether the user has proved who they are. */
export function withStandingGroup(user: User): User {
  const group = user.name === ANONYMOUS.name ? UNAUTHENTICATED : AUTHENTICATED;
  if (user.groups.includes(group) || user.groups.includes(UNAUTHENTICATED)) return user;
  return { ...user, groups: [...user.groups, group] };
}

export function serviceAccountUser(account: ObjectKey): User {
  return { name: serviceAccountUserName(account), groups: [...serviceAccountGroups(account), AUTHENTICATED] };
}
