// The conditions of a terminating namespace. Scripts and runbooks match upstream's wording of them.
import { withCondition } from "../../model/conditions.ts";
import type { Namespace, NamespaceCondition } from "../../model/generated/core-v1.ts";
import type { World } from "../../reconcile/world.ts";
import type { Served } from "../kinds.ts";
import { groupBy } from "../lists.ts";

type Words = readonly [reason: string, message: string];

/** Each condition is true only if something is wrong. */
function condition(type: string, fine: Words, trouble?: Words | false): NamespaceCondition {
  const [reason, message] = trouble || fine;
  return { type, status: trouble ? "True" : "False", reason, message };
}

function tally(verb: string, names: readonly string[]): string {
  return [...groupBy(names, (name) => name)]
    .map(([name, all]) => `${name} ${verb} ${all.length} resource instances`)
    .toSorted()
    .join(", ");
}

export function conditionsOf(namespace: Namespace, content: readonly Served[], world: World): NamespaceCondition[] {
  const kinds = content.map(({ resource }) => `${resource.plural}.${resource.group}`);
  const finalizers = content.flatMap(({ object }) => object.metadata.finalizers ?? []);
  const conditions = [
    condition("NamespaceDeletionDiscoveryFailure", ["ResourcesDiscovered", "All resources successfully discovered"]),
    condition("NamespaceDeletionGroupVersionParsingFailure", [
      "ParsedGroupVersions",
      "All legacy kube types successfully parsed",
    ]),
    condition(
      "NamespaceDeletionContentFailure",
      ["ContentDeleted", "All content successfully deleted, may be waiting on finalization"],
      world.failure && ["ContentDeletionFailed", `Failed to delete all resource types: ${world.failure.message}`],
    ),
    condition(
      "NamespaceContentRemaining",
      ["ContentRemoved", "All content successfully removed"],
      kinds.length > 0 && ["SomeResourcesRemain", `Some resources are remaining: ${tally("has", kinds)}`],
    ),
    condition(
      "NamespaceFinalizersRemaining",
      ["ContentHasNoFinalizers", "All content-preserving finalizers finished"],
      finalizers.length > 0 && [
        "SomeFinalizersRemain",
        `Some content in the namespace has finalizers remaining: ${tally("in", finalizers)}`,
      ],
    ),
  ];
  return conditions.reduce((all, next) => withCondition(all, next, world.nowMs), namespace.status?.conditions ?? []);
}
