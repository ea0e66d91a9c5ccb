// A UserIdentityMapping is not stored: it is an Identity and a User that name each other.
import type { Field } from "../../../../model/field.ts";
import { Identity, User, UserIdentityMapping } from "../../../../model/generated/openshift-user-v1.ts";
import { apiVersionOf } from "../../../../model/object.ts";
import type { ApiContext } from "../../../context.ts";
import type { Call, Kind } from "../../../kind.ts";
import { identityName } from "./names.ts";

function mappingOf({
  metadata: { name, uid, resourceVersion, creationTimestamp },
  user,
}: Identity): UserIdentityMapping {
  const { kind } = UserIdentityMapping;
  return {
    apiVersion: apiVersionOf(UserIdentityMapping),
    kind,
    metadata: { name, uid, resourceVersion, creationTimestamp },
    identity: { name, uid },
    user,
  };
}

function find(name: string, context: ApiContext): UserIdentityMapping | undefined {
  const identity = context.table(Identity).get(name);
  const user = context.table(User).get(identity?.user.name ?? "");
  return identity && user?.metadata.uid === identity.user.uid && user?.identities?.includes(name)
    ? mappingOf(identity)
    : undefined;
}

function validate({ metadata, identity, user }: UserIdentityMapping, at: Field, context: ApiContext): void {
  const name = at.child("identity", "name");
  if (identity?.name !== metadata.name) name.invalid(identity?.name ?? "", "must match metadata.name");
  else if (!context.table(Identity).get(metadata.name))
    name.invalid(metadata.name, "referenced identity does not exist");
  if (!context.table(User).get(user?.name ?? ""))
    at.child("user", "name").invalid(user?.name ?? "", "referenced user does not exist");
}

/** Gives an identity to a user, or to nobody. Only a pair that agrees counts, so a write that is cut short grants nothing. */
async function assign(name: string, to: string | undefined, { context, dryRun }: Call): Promise<Identity> {
  const edit = (user: string, change: (identities: string[]) => string[]): Promise<User> =>
    context.change(User, { name: user }, (own) => void (own.identities = change(own.identities ?? [])), dryRun);
  const from = context.table(Identity).get(name)?.user.name;
  if (from && from !== to && context.table(User).get(from))
    await edit(from, (all) => all.filter((own) => own !== name));
  const user = to ? await edit(to, (all) => [...new Set(all).add(name)]) : undefined;
  const reference = { name: to, uid: user?.metadata.uid };
  return context.change(Identity, { name }, (own) => void (own.user = reference), dryRun);
}

export const userIdentityMappingKind: Kind<UserIdentityMapping> = {
  resource: UserIdentityMapping,
  verbs: ["create", "delete", "get", "patch", "update"],
  nameRule: identityName,
  defaults: (mapping) => void (mapping.metadata.name ||= mapping.identity?.name ?? ""),
  validate: (mapping, at, _old, { context }) => validate(mapping, at, context),
  derived: {
    get: ({ name }, { context }) => find(name, context),
    async put({ metadata: { name }, user }, old, call) {
      if (find(name, call.context)?.metadata.resourceVersion !== old?.metadata.resourceVersion) return undefined;
      return mappingOf(await assign(name, user?.name, call));
    },
    remove: async ({ metadata }, call) =>
      Number((await assign(metadata.name, undefined, call)).metadata.resourceVersion),
  },
  columns: [
    { name: "Identity", cell: ({ identity }) => identity?.name },
    { name: "User Name", cell: ({ user }) => user?.name },
    { name: "User UID", cell: ({ user }) => user?.uid },
  ],
};
