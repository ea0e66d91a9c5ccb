// Nothing says which program removes a finalizer. The nearest thing is who has been given the right to.
import { Pod, type PodSpec, ServiceAccount } from "../../model/generated/core-v1.ts";
import { ClusterRole, ClusterRoleBinding, type PolicyRule, Role, RoleBinding } from "../../model/generated/rbac-v1.ts";
import { isBeingDeleted, isKind, type KubeObject, type Resource } from "../../model/object.ts";
import type { Index } from "../../model/table.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import type { Served } from "../kinds.ts";
import { earliest } from "../lists.ts";
import { needsOperator, operatedKinds, OPERATOR_GRACE_MS, waitForOperators } from "../operators.ts";
import { byOwnerUid, isLost, ownersOf, type PresenceReader } from "./owners.ts";

const FINALIZING = "finalizing";
const byFinalizing: Index<KubeObject> = (object) =>
  isBeingDeleted(object) && needsOperator(object) ? [FINALIZING] : [];

/** Keeps garbage that is part of an operator, while that operator has custom resources to finalize. */
export function waitToFinalize(garbage: KubeObject, world: World, readPresence: PresenceReader): Wait | undefined {
  const account = accountOf(garbage);
  const isGrant = [Role, ClusterRole, RoleBinding, ClusterRoleBinding].some(({ kind }) => kind === garbage.kind);
  if (!account && !isGrant) return undefined;

  const ownerUids = byOwnerUid(garbage);
  const isNext = (sibling: KubeObject): boolean =>
    !isBeingDeleted(sibling) && needsOperator(sibling) && sibling.metadata.uid !== garbage.metadata.uid;
  const unfinalized = operatedKinds(world)
    .flatMap((resource): Served[] =>
      [
        ...world.lookup(resource, byFinalizing, FINALIZING).filter((object) => world.nowMs < deadlineOf(object)),
        // The collector of their kind is about to delete these, and may be slower than this one.
        ...ownerUids
          .flatMap((uid) => world.lookup(resource, byOwnerUid, uid, isNext))
          .filter((sibling) => !accountOf(sibling) && ownersOf(sibling, world, readPresence).every(isLost)),
      ].map((object) => ({ resource, object })),
    )
    .filter((served) => helpsToFinalize(garbage, account, served, world));
  const deadlines = unfinalized.map(({ object }) => (isBeingDeleted(object) ? deadlineOf(object) : undefined));
  return waitForOperators(unfinalized, "Its owner is deleted, but it is kept", earliest(deadlines));
}

function deadlineOf({ metadata }: KubeObject): number {
  return Date.parse(metadata.deletionTimestamp ?? "") + OPERATOR_GRACE_MS;
}

/** The service account that the object is, or that its pods run as. */
function accountOf(object: KubeObject & { spec?: { template?: { spec?: PodSpec } } }): string | undefined {
  const podSpec = isKind(object, Pod) ? object.spec : object.spec?.template?.spec;
  if (podSpec?.containers) return podSpec.serviceAccountName || "default";
  return isKind(object, ServiceAccount) ? object.metadata.name : undefined;
}

/** Whether the garbage is an account that may write the object, runs as one, or gives one that right. */
function helpsToFinalize(
  garbage: KubeObject,
  account: string | undefined,
  { resource, object }: Served,
  world: World,
): boolean {
  const { namespace } = object.metadata;
  const bindings = [...world.list(ClusterRoleBinding), ...(namespace ? world.list(RoleBinding, namespace) : [])];
  return bindings.some(({ metadata, roleRef: { kind, name }, subjects = [] }) => {
    const accounts = subjects.filter((subject) => subject.kind === ServiceAccount.kind);
    if (accounts.length === 0) return false;
    const role = kind === Role.kind ? world.get(Role, { namespace, name }) : world.get(ClusterRole, { name });
    if (!role?.rules?.some((rule) => letsWrite(rule, resource))) return false;
    if (!account) return [metadata.uid, role.metadata.uid].includes(garbage.metadata.uid);
    return accounts.some((it) => it.name === account && (it.namespace ?? namespace) === garbage.metadata.namespace);
  });
}

/** The rule must name the group: a right to everything says nothing of what a program does. */
function letsWrite({ apiGroups = [], resources = [], verbs }: PolicyRule, { group, plural }: Resource): boolean {
  return (
    apiGroups.includes(group) &&
    resources.some((it) => it === plural || it === "*") &&
    verbs.some((verb) => ["update", "patch", "*"].includes(verb))
  );
}
