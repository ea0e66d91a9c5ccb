// Reading a record takes the right to read the original. A namespace's bindings speak for that namespace alone: they go
// on doing so once it is deleted, and those of a later namespace of the same name never do.
import type { DeletionRecord } from "../../../model/deletion.ts";
import { Namespace } from "../../../model/generated/core-v1.ts";
import { type PolicyRule, Role, RoleBinding } from "../../../model/generated/rbac-v1.ts";
import { qualifiedName, type KubeObject, type Reference, type Resource } from "../../../model/object.ts";
import type { Access } from "../../auth/auth.ts";
import { concerns, roleOf } from "../../auth/rbac.ts";
import { ruleAllows } from "../../auth/rules.ts";
import { isWithinScopes } from "../../auth/scopes.ts";
import type { Operation } from "../../pipeline/operation.ts";

/** The namespace whose bindings could give the right to an object. Records of earlier versions have no uid. */
interface Home {
  readonly name: string;
  readonly uid: string | undefined;
}

/** Decides for the user of one request. */
export function readerOf(operation: Operation): (record: DeletionRecord) => Promise<boolean> {
  const { context, request } = operation;
  const { user } = request;
  const formerRules = new Map<string | undefined, PolicyRule[]>();

  return async (record) => {
    const home = homeOf(record);
    const isStillThere = home && isSameNamespace(context.table(Namespace).get(home.name), home, record);
    const now = waysToRead(record, isStillThere ? home.name : undefined);
    if (now.some((access) => context.auth.authorize(user, access).allowed)) return true;
    // Whoever takes the namespace's name next gets service accounts with the old ones' names.
    if (!home?.uid || user.name.startsWith("system:serviceaccount:")) return false;

    const rules = formerRules.get(home.uid) ?? (await rulesAtTeardown(home, operation));
    formerRules.set(home.uid, rules);
    return waysToRead(record, home.name).some(
      (access) => rules.some((rule) => ruleAllows(rule, access)) && isWithinScopes(user, access, context),
    );
  };
}

function homeOf({ resource, object, namespaceUid }: DeletionRecord): Home | undefined {
  if (resource === Namespace.plural) return object;
  return object.namespace ? { name: object.namespace, uid: namespaceUid } : undefined;
}

function isSameNamespace(present: Namespace | undefined, { uid }: Home, { requestedAt }: DeletionRecord): boolean {
  if (!present) return false;
  return uid ? present.metadata.uid === uid : present.metadata.creationTimestamp < requestedAt;
}

export function waysToRead(
  { resource: qualified, object }: { readonly resource: string; readonly object: Reference },
  namespace: string | undefined,
): Access[] {
  const [resource = "", ...group] = qualified.split(".");
  const what = { group: group.join("."), version: "*", resource, namespace };
  return [
    { ...what, verb: "get", name: object.name },
    { ...what, verb: "list" },
  ];
}

/** What the user held through the bindings that went with the namespace. Those that were revoked earlier give nothing. */
async function rulesAtTeardown({ name, uid }: Home, { context, request, storage }: Operation): Promise<PolicyRule[]> {
  const tornDown = async <T extends KubeObject>(resource: Resource<T>): Promise<T[]> =>
    (await storage.deletionRecords({ namespace: name, resource: qualifiedName(resource) }))
      .filter(({ namespaceUid, namespaceWasTerminating }) => namespaceUid === uid && namespaceWasTerminating)
      .map(({ lastState }) => lastState as T);
  const bindings = (await tornDown(RoleBinding)).filter((binding) => concerns(binding, request.user));
  const roles = bindings.length > 0 ? await tornDown(Role) : [];
  return bindings.flatMap((binding) => {
    const { kind, name: roleName } = binding.roleRef;
    const role = kind === Role.kind ? roles.find((it) => it.metadata.name === roleName) : roleOf(binding, context);
    return role?.rules ?? [];
  });
}
