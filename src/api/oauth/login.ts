// From a name and a password to a User.
import { Secret } from "../../model/generated/core-v1.ts";
import { Identity, User } from "../../model/generated/openshift-user-v1.ts";
import { getOwn } from "../../model/json.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { generatedPasswords } from "../../model/passwords.ts";
import { annotate } from "../audit.ts";
import { isSameSecret } from "../auth/same-secret.ts";
import { type ApiContext, perServer } from "../context.ts";
import { ensure } from "../ensure.ts";
import type { ApiRequest } from "../exchange.ts";
import { userName } from "../resources/openshift/user/names.ts";
import { OAuthError } from "./errors.ts";
import { hashOf, HTPASSWD_SECRET, matchesHash } from "./htpasswd.ts";

const PROVIDER = "htpasswd";
/** As `htpasswd` has it, for names and for passwords. */
const LONGEST_BYTES = 255;
const MOST_WAITING = 64;

/** Hashes are worked out one at a time, so that many logins at once leave the server room for other requests. */
const hashing = perServer(() => ({ waiting: 0, last: Promise.resolve() as Promise<unknown> }));

async function isPasswordOf(name: string, password: string, context: ApiContext): Promise<boolean> {
  if (!name || !password || userName(name).length > 0) return false;
  if ([name, password].some((text) => Buffer.byteLength(text) > LONGEST_BYTES)) return false;
  const hash = hashOf(name, context.table(Secret).get(HTPASSWD_SECRET));
  if (hash === undefined) {
    const generated = getOwn(generatedPasswords(context.settings.serviceAccountKey), name);
    return generated !== undefined && isSameSecret(password, generated);
  }
  const queue = hashing(context);
  if (queue.waiting >= MOST_WAITING)
    throw new OAuthError("temporarily_unavailable", "Too many logins are waiting; try again.", 429);
  queue.waiting++;
  const check = queue.last.then(() => matchesHash(password, hash)).finally(() => queue.waiting--);
  queue.last = check.catch(() => {});
  return check;
}

/** Undefined for a wrong name or password. The first login makes the User and its Identity. */
export async function logIn(
  name: string,
  password: string,
  request: ApiRequest,
  context: ApiContext,
): Promise<User | undefined> {
  annotate(request, "authentication.openshift.io/username", name.slice(0, LONGEST_BYTES));
  annotate(request, "authentication.openshift.io/decision", "deny");
  if (!(await isPasswordOf(name, password, context))) return undefined;
  const user = await claimUser(name, context);
  annotate(request, "authentication.openshift.io/decision", "allow");
  return user;
}

/** OpenShift's mapping method `claim`: an identity takes the user of its own name, unless another identity has. */
async function claimUser(name: string, context: ApiContext): Promise<User> {
  const identityName = `${PROVIDER}:${name}`;
  const denied = (why: string): OAuthError => new OAuthError("access_denied", why, 403);
  const mapped = context.table(Identity).get(identityName)?.user;
  if (mapped?.name) {
    const user = context.table(User).get(mapped.name);
    if (user && user.metadata.uid === mapped.uid && user.identities?.includes(identityName) && !isBeingDeleted(user))
      return user;
    throw denied(`The identity ${identityName} belongs to a user that is gone; an administrator can delete it.`);
  }

  const user = await ensure(User, { metadata: { name }, identities: [identityName] }, context);
  if (!user.identities?.includes(identityName)) {
    if (user.identities?.length) throw denied(`The user ${name} belongs to another identity.`);
    await context.change(User, { name }, (current) => void (current.identities = [identityName]));
  }
  const reference = { name, uid: user.metadata.uid };
  const draft = { metadata: { name: identityName }, providerName: PROVIDER, providerUserName: name, user: reference };
  const identity = await ensure(Identity, draft, context);
  if (!identity.user.name) await context.change(Identity, identity.metadata, (own) => void (own.user = reference));
  return user;
}
