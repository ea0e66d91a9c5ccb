// The kinds that the cluster serves, custom ones included.
import { discover, type ServedResource } from "../../../client/discovery.ts";
import { equal } from "../../../model/json.ts";
import { parseApiVersion, qualifiedName, type Reference } from "../../../model/object.ts";
import { Store } from "../store.ts";
import { client } from "./transport.ts";

export const kinds = new Store<readonly ServedResource[]>([]);

export async function loadKinds(): Promise<void> {
  const served = await discover(client);
  if (!equal(served, kinds.value)) kinds.set(served);
}

/** For where the last list will do if no new one can be had. */
export function refreshKinds(): void {
  loadKinds().catch(() => {});
}

/** By a name such as `deployments.apps`. */
export function kindNamed(name: string): ServedResource | undefined {
  return kinds.value.find((kind) => qualifiedName(kind) === name);
}

/** In the version that the reference names. Of two resources of one kind, the one that stores it. */
export function kindOf({ apiVersion, kind }: Pick<Reference, "apiVersion" | "kind">): ServedResource | undefined {
  const { group, version } = parseApiVersion(apiVersion);
  const fitting = kinds.value.filter((each) => each.kind === kind && each.group === group);
  const served = fitting.find(({ verbs }) => verbs.includes("get")) ?? fitting[0];
  return served && { ...served, version };
}

/** `BuildConfigs`, from `BuildConfig` and `buildconfigs`. */
export function pluralTitle({ kind, plural }: Pick<ServedResource, "kind" | "plural">): string {
  const shared = [...kind].findIndex((letter, index) => letter.toLowerCase() !== plural[index]);
  if (shared === -1) return kind + plural.slice(kind.length);
  return shared < kind.length - 1 ? kind : kind.slice(0, shared) + plural.slice(shared);
}
