import { badRequest } from "../../model/status.ts";
import type { User } from "../user.ts";
import type { Access } from "./auth.ts";
import { serviceAccountGroups, serviceAccountOf, withStandingGroup } from "./identities.ts";

const EXTRA_PREFIX = "impersonate-extra-";

/** The user that the `Impersonate-*` headers ask for, or the sender if there are none. `require` checks each part. */
export function impersonate(
  sender: User,
  headers: ReadonlyMap<string, readonly string[]>,
  require: (access: Access) => void,
): User {
  const name = headers.get("impersonate-user")?.[0];
  const uid = headers.get("impersonate-uid")?.[0] || undefined;
  const groups = headers.get("impersonate-group") ?? [];
  const extras = [...headers]
    .filter(([header]) => header.startsWith(EXTRA_PREFIX))
    .map(([header, values]) => [unescapeKey(header.slice(EXTRA_PREFIX.length)), values] as const);
  if (!name) {
    if (uid || groups.length > 0 || extras.length > 0)
      throw badRequest("requested groups, a uid or extra fields without impersonating a user");
    return sender;
  }

  const core = { verb: "impersonate", group: "", version: "" };
  const details = { verb: "impersonate", group: "authentication.k8s.io", version: "v1" };
  const account = serviceAccountOf(name);
  require(account ? { ...core, resource: "serviceaccounts", ...account } : { ...core, resource: "users", name });
  for (const group of groups) require({ ...core, resource: "groups", name: group });
  for (const [key, values] of extras) {
    for (const value of values) require({ ...details, resource: "userextras", subresource: key, name: value });
  }
  if (uid) require({ ...details, resource: "uids", name: uid });

  return withStandingGroup({
    name,
    uid,
    groups: account && groups.length === 0 ? serviceAccountGroups(account) : groups,
    extra: extras.length > 0 ? Object.fromEntries(extras) : undefined,
    impersonator: sender,
  });
}

function unescapeKey(key: string): string {
  try {
    return decodeURIComponent(key);
  } catch {
    return key;
  }
}
