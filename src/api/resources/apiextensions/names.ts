// Which definition gets which names. Within a group, the first to ask for a name keeps it.
import { sleep } from "../../../model/clock.ts";
import { findCondition, isConditionTrue, withCondition } from "../../../model/conditions.ts";
import {
  CustomResourceDefinition,
  type CustomResourceDefinitionNames as Names,
  type CustomResourceDefinitionStatus,
} from "../../../model/generated/apiextensions-v1.ts";
import { equal } from "../../../model/json.ts";
import { messageOf } from "../../../model/log.ts";
import { isStatus } from "../../../model/status.ts";
import type { Index } from "../../../model/table.ts";
import { perServer, type ApiContext } from "../../context.ts";
import { builtInsOf } from "../../custom/serve.ts";

const byGroup: Index<CustomResourceDefinition> = ({ spec }) => [spec.group];

/** The definitions whose names have been accepted by a write that has not settled yet. */
const claimsOf = perServer(() => new Set<CustomResourceDefinition>());

/** Gives a definition the names that are free, in its status, and holds them until the returned function is called. */
export function claimNames(definition: CustomResourceDefinition, context: ApiContext): () => void {
  definition.status = statusWithNames(definition, takenNames(definition, context), context.clock.nowMs());
  claimsOf(context).add(definition);
  return () => {
    claimsOf(context).delete(definition);
    settleGroup(definition, context);
  };
}

/** Gives a waiting definition its names as soon as their holder lets them go. */
export function settleNames(context: ApiContext): void {
  const definitions = context.table(CustomResourceDefinition);
  definitions.subscribe((_name, definition, old) => {
    const changed = definition ?? old;
    if (changed) settleGroup(changed, context);
  });
  for (const definition of definitions.all()) if (!hasItsNames(definition)) void settle(definition, context);
}

function hasItsNames({ spec, status }: CustomResourceDefinition): boolean {
  const holds = (type: string): boolean => isConditionTrue(status?.conditions, type);
  return holds("NamesAccepted") && holds("Established") && equal(spec.names, status?.acceptedNames);
}

function settleGroup({ spec }: CustomResourceDefinition, context: ApiContext): void {
  for (const definition of context.table(CustomResourceDefinition).lookup(byGroup, spec.group))
    if (!hasItsNames(definition)) void settle(definition, context);
}

async function settle(definition: CustomResourceDefinition, context: ApiContext): Promise<void> {
  const { metadata, status } = definition;
  // A write in flight has seen to this definition, and looks at the group again when it ends.
  if ([...claimsOf(context)].some((claim) => claim.metadata.name === metadata.name)) return;
  if (equal(status, statusWithNames(definition, takenNames(definition, context), context.clock.nowMs()))) return;
  const releases: (() => void)[] = [];
  try {
    await context.change(CustomResourceDefinition, metadata, (latest) => releases.push(claimNames(latest, context)));
  } catch (error) {
    if (context.signal.aborted) return;
    if (!isStatus(error, "NotFound")) {
      context.log.warn("cannot record the names of a definition", { name: metadata.name, error: messageOf(error) });
      await sleep(context.clock, RETRY_MS, context.signal);
    }
  }
  for (const release of releases) release();
}

const RETRY_MS = 1000;

function takenNames({ metadata, spec: { group } }: CustomResourceDefinition, context: ApiContext): Names[] {
  const custom = [...context.table(CustomResourceDefinition).lookup(byGroup, group), ...claimsOf(context)]
    .filter((other) => other.spec.group === group && other.metadata.name !== metadata.name)
    .flatMap(({ status }) => status?.acceptedNames ?? []);
  const builtIn = [...builtInsOf(context).values()].filter(({ resource }) => resource.group === group);
  return [...custom, ...builtIn.map(({ resource }) => resource)];
}

const CONFLICT_REASONS = {
  plural: "PluralConflict",
  singular: "SingularConflict",
  shortNames: "ShortNamesConflict",
  kind: "KindConflict",
  listKind: "ListKindConflict",
} as const;

/** Each name is accepted by itself. A definition is established once it has had them all, and stays so. */
function statusWithNames(
  { metadata, spec: { names }, status }: CustomResourceDefinition,
  taken: readonly Names[],
  nowMs: number,
): CustomResourceDefinitionStatus {
  const resources = new Set(
    taken.flatMap(({ plural, singular, shortNames = [] }) => [plural, singular, ...shortNames]),
  );
  const kinds = new Set(taken.flatMap(({ kind, listKind }) => [kind, listKind]));
  const acceptedNames: Names = { plural: "", kind: "", ...status?.acceptedNames, categories: names.categories };
  let accepted = { status: "True", reason: "NoConflicts", message: "no conflicts found" };
  for (const field of ["plural", "singular", "shortNames", "kind", "listKind"] as const) {
    const used = field === "kind" || field === "listKind" ? kinds : resources;
    const conflicts = [names[field] ?? []].flat().filter((name) => used.has(name));
    const message = conflicts.map((name) => `"${name}" is already in use`).join(", ");
    if (conflicts.length === 0) Object.assign(acceptedNames, { [field]: names[field] });
    else
      accepted = {
        status: "False",
        reason: CONFLICT_REASONS[field],
        message: conflicts.length > 1 ? `[${message}]` : message,
      };
  }

  const earlier = findCondition(status?.conditions, "Established");
  const established =
    (accepted.status === "True" && !metadata.deletionTimestamp) || earlier?.status === "True"
      ? { status: "True", reason: "InitialNamesAccepted", message: "the initial names have been accepted" }
      : { status: "False", reason: "NotAccepted", message: "not all names are accepted" };
  const conditions = withCondition(status?.conditions, { type: "NamesAccepted", ...accepted }, nowMs);
  return {
    ...status,
    acceptedNames,
    conditions: withCondition(conditions, { type: "Established", ...established }, nowMs),
  };
}
