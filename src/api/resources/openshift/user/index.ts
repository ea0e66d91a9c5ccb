import { Group, Identity, User } from "../../../../model/generated/openshift-user-v1.ts";
import { apiVersionOf, type Metadata } from "../../../../model/object.ts";
import type { Call, Kind } from "../../../kind.ts";
import { required } from "../../rules.ts";
import { userIdentityMappingKind } from "./mapping.ts";
import { identityName, userName } from "./names.ts";

/** `users/~` is whoever asks, with the groups of this request. A certificate or a service account has no stored User. */
function self({ context, request }: Call): User {
  const { name, uid, groups } = request.user;
  const user = context.table(User).get(name) ?? {
    apiVersion: apiVersionOf(User),
    kind: User.kind,
    metadata: { name, uid } as Metadata,
  };
  return { ...user, groups: groups.toSorted() };
}

const userKind: Kind<User> = {
  resource: User,
  nameRule: userName,
  validate({ identities, groups }, at) {
    at.child("identities").each(identities, (name, item) => item.check(name, identityName));
    if (groups?.length) at.child("groups").invalid(groups, "is deprecated and cannot be set");
  },
  alias: (call) => (call.name === "~" ? self(call) : undefined),
  columns: [
    { name: "UID", cell: ({ metadata }) => metadata.uid },
    { name: "Full Name", cell: ({ fullName = "" }) => fullName },
    { name: "Identities", cell: ({ identities = [] }) => identities.join(", ") },
  ],
};

const groupKind: Kind<Group> = {
  resource: Group,
  nameRule: userName,
  validate: ({ users }, at) => at.child("users").each(users, (name, item) => required(item, name, userName)),
  columns: [{ name: "Users", cell: ({ users = [] }) => users.join(", ") }],
};

const identityKind: Kind<Identity> = {
  resource: Identity,
  nameRule: identityName,
  defaults: (identity) => void (identity.metadata.name ||= `${identity.providerName}:${identity.providerUserName}`),
  validate({ metadata, providerName, providerUserName, user }, at) {
    required(at.child("providerName"), providerName);
    required(at.child("providerUserName"), providerUserName);
    const expected = `${providerName}:${providerUserName}`;
    if (metadata.name !== expected) at.child("metadata", "name").invalid(metadata.name, `must be ${expected}`);
    if (user.name) at.child("user", "name").check(user.name, userName);
    if (user.name && !user.uid) at.child("user", "uid").required("is required when user.name is given");
    if (user.uid && !user.name) at.child("user", "name").required("is required when user.uid is given");
  },
  fields: {
    providerName: ({ providerName }) => providerName,
    providerUserName: ({ providerUserName }) => providerUserName,
    "user.name": ({ user }) => user.name,
    "user.uid": ({ user }) => user.uid,
  },
  columns: [
    { name: "IDP Name", cell: ({ providerName }) => providerName },
    { name: "IDP User Name", cell: ({ providerUserName }) => providerUserName },
    { name: "User Name", cell: ({ user }) => user.name ?? "" },
    { name: "User UID", cell: ({ user }) => user.uid ?? "" },
  ],
};

export const userKinds: readonly Kind[] = [groupKind, identityKind, userIdentityMappingKind, userKind];
