// A bad owner reference is accepted, as upstream, and then costs the object. The writer is the one who can mend it.
import type { OwnerReference } from "../../model/generated/meta-v1.ts";
import { keyOf, parseApiVersion, type KubeObject } from "../../model/object.ts";
import type { Index } from "../../model/table.ts";
import type { Kind } from "../kind.ts";
import type { Operation } from "./operation.ts";
import { collectionOf } from "./storage.ts";

const COLLECTED = "Unless it has another owner, the garbage collector will delete this object";
const NEVER_COLLECTED = "The garbage collector will never delete this object";

const byGroup: Index<Kind> = ({ resource }) => [resource.group];

/** For the references that this write adds. */
export function ownerWarnings(object: KubeObject, old: KubeObject | undefined, operation: Operation): string[] {
  const { namespace, ownerReferences = [] } = object.metadata;
  return ownerReferences.flatMap((reference, index) => {
    const { uid, kind, name } = reference;
    if (old?.metadata.ownerReferences?.some((it) => it.uid === uid && it.kind === kind && it.name === name)) return [];
    const fault = faultOf(reference, namespace, operation);
    return fault ? [`metadata.ownerReferences[${index}]: ${fault}`] : [];
  });
}

/** It names nothing outside the writer's namespace that the writer has not named. */
function faultOf(
  { apiVersion, kind, name, uid }: OwnerReference,
  namespace: string | undefined,
  { context, storage }: Operation,
): string | undefined {
  const storedAs = (candidate: Kind): KubeObject | undefined =>
    storage.cache
      .table(collectionOf(candidate))
      .get(keyOf({ namespace: candidate.resource.namespaced ? namespace : undefined, name }));
  const inGroup = context.kinds.lookup(byGroup, parseApiVersion(apiVersion).group);
  const named = inGroup.find(({ resource }) => resource.kind === kind);
  if (named?.resource.namespaced && !namespace)
    return `a ${kind} is in a namespace, and cannot own an object that is not. ${NEVER_COLLECTED}`;
  if (named && storedAs(named)?.metadata.uid === uid) return undefined;

  const actual = context.kinds
    .all()
    .map(storedAs)
    .find((candidate) => candidate?.metadata.uid === uid);
  if (actual) {
    const mistake = `that uid belongs to a ${actual.kind} (${actual.apiVersion}), not to a ${kind} (${apiVersion})`;
    return `${mistake}. ${named ? COLLECTED : NEVER_COLLECTED}`;
  }
  // A group that is not served here may be an aggregated API's, or be defined in a moment.
  if (!named || named.computed || named.derived) return undefined;
  const where = named.resource.namespaced ? ` in the namespace "${namespace}", and no other namespace counts` : "";
  return `there is no ${kind} "${name}" with the uid ${uid}${where}. ${COLLECTED}`;
}
