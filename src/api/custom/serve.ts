import { isConditionTrue } from "../../model/conditions.ts";
import { CustomResourceDefinition } from "../../model/generated/apiextensions-v1.ts";
import { equal } from "../../model/json.ts";
import { isBeingDeleted, qualifiedName } from "../../model/object.ts";
import { perServer, type ApiContext } from "../context.ts";
import { kindKey, type Kind } from "../kind.ts";
import { customKind } from "./kind.ts";

/** The built-in kinds by their qualified names. No definition can take their place. */
export const builtInsOf: (context: ApiContext) => ReadonlyMap<string, Kind> = perServer(
  ({ kinds }) => new Map(kinds.all().flatMap((kind) => (kind.openApi ? [] : [[qualifiedName(kind.resource), kind]]))),
);

/** Keeps the server's kinds in step with the definitions: a change is served before its write is acknowledged. */
export function serveCustomKinds(context: ApiContext): void {
  const definitions = context.table(CustomResourceDefinition);
  const follow = (name: string, definition?: CustomResourceDefinition, old?: CustomResourceDefinition): void => {
    // Replacing a kind ends its watches, so a change to a label or a condition must not.
    if (builtInsOf(context).has(name) || equal(servedPartOf(definition), servedPartOf(old))) return;
    const kinds = new Map(kindsOf(definition).map((kind) => [kindKey(kind.resource), kind]));
    for (const key of new Set([...kindsOf(old).map(({ resource }) => kindKey(resource)), ...kinds.keys()]))
      context.kinds.set(key, kinds.get(key));
  };
  for (const definition of definitions.all()) follow(definition.metadata.name, definition);
  definitions.subscribe(follow);
}

function kindsOf(definition: CustomResourceDefinition | undefined): Kind[] {
  return definition ? servedVersionsOf(definition).map((version) => customKind(definition, version)) : [];
}

/** While a definition is being deleted its storage version is always served, so that its objects can be deleted too. */
function servedVersionsOf(definition: CustomResourceDefinition): CustomResourceDefinition["spec"]["versions"] {
  const { spec, status } = definition;
  if (!isConditionTrue(status?.conditions, "Established") || status?.acceptedNames?.plural !== spec.names.plural)
    return [];
  return spec.versions.filter(({ served, storage }) => served || (storage && isBeingDeleted(definition)));
}

function servedPartOf(definition: CustomResourceDefinition | undefined): unknown {
  const names = definition && servedVersionsOf(definition).map(({ name }) => name);
  return [names, definition?.status?.acceptedNames, definition?.spec];
}
