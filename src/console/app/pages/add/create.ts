import { pathOf } from "../../../../client/client.ts";
import { messageOf } from "../../../../model/log.ts";
import type { KubeObject } from "../../../../model/object.ts";
import { isStatus } from "../../../../model/status.ts";
import { kindOf, loadKinds } from "../../api/kinds.ts";
import { client } from "../../api/transport.ts";

export type Manifest = Pick<KubeObject, "apiVersion" | "kind"> & {
  metadata: { name?: string; namespace?: string };
  spec?: object;
};

interface Options {
  readonly project?: string;
  /** Refuses unknown fields, which otherwise get a warning. */
  readonly isStrict?: boolean;
}

async function create(object: Manifest, { project, isStrict }: Options, dryRun?: "All"): Promise<KubeObject> {
  if (!kindOf(object)) await loadKinds();
  const kind = kindOf(object);
  if (!kind) throw new Error(`The cluster has no kind ${object.kind} in ${object.apiVersion}.`);
  const namespace = object.metadata.namespace ?? project;
  if (kind.namespaced && !namespace)
    throw new Error(`A ${kind.kind} needs a project: choose one, or give metadata.namespace.`);
  const query = { dryRun, fieldValidation: isStrict ? "Strict" : undefined };
  return client.request({ method: "POST", path: pathOf(kind, { namespace }), query, body: object });
}

/** Tries all as a dry run first, so that a taken name or a bad field leaves nothing half made. */
export async function createAll(objects: readonly Manifest[], options: Options): Promise<KubeObject[]> {
  for (const object of objects) {
    // Any other refusal may be for lack of an earlier object.
    await create(object, options, "All").catch((error: unknown) => {
      if (isStatus(error, "AlreadyExists", "Invalid", "BadRequest")) throw error;
    });
  }
  const made: KubeObject[] = [];
  for (const object of objects) {
    try {
      made.push(await create(object, options));
    } catch (cause) {
      if (made.length === 0) throw cause;
      const names = made.map(({ kind, metadata }) => `${kind} ${metadata.name}`).join(", ");
      throw new Error(`${messageOf(cause)}\nThese were made before that, and remain: ${names}.`, { cause });
    }
  }
  return made;
}
