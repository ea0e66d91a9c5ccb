// The objects of one dump, and which of its lists are whole.
import type { ServedDeletionRecord } from "../../model/deletion.ts";
import { isJsonObject, type JsonObject } from "../../model/json.ts";
import { keyOf, type KubeObject } from "../../model/object.ts";
import { kindNameOf, type Listing } from "../capture.ts";
import type { ObjectsRole } from "./layouts.ts";
import { captureObject, isDeletionRecord } from "./objects.ts";
import { builtInType, currentApiVersion, fieldsOf, type TypeName } from "./versions.ts";

/** What one document gave. */
export interface Added {
  readonly objects: readonly KubeObject[];
  /** Set if it is a list of one kind, and nothing of it is missing. */
  readonly listOf?: TypeName;
  readonly problem?: string;
}

export class Collection {
  readonly #objects = new Map<string, KubeObject>();
  /** With the evidence that each still needs: see `vouchFor`. */
  readonly #listings: { listing: Listing; needs?: string }[] = [];
  readonly #vouched = new Set<string>();
  readonly #doubted = new Set<string>();

  get objects(): KubeObject[] {
    return [...this.#objects.values()].filter((object) => !isDeletionRecord(object));
  }

  get deletions(): ServedDeletionRecord[] {
    return [...this.#objects.values()].filter(isDeletionRecord);
  }

  get listed(): Listing[] {
    const sure = this.#listings.filter(
      ({ listing, needs }) => needs === undefined || (this.#vouched.has(needs) && !this.#doubted.has(listing.kind)),
    );
    return [...new Map(sure.map(({ listing }) => [JSON.stringify(listing), listing])).values()];
  }

  hasPod(key: string): boolean {
    return this.#objects.has(`v1/Pod/${key}`);
  }

  /** A list, a bare array or one object. Other data gives nothing, and is no problem. */
  add(document: unknown, assumed: TypeName | undefined): Added {
    const fields = fieldsOf(document);
    const isList =
      Array.isArray(document) || Array.isArray(fields.items) || (fields.items === null && "kind" in fields);
    const items = (Array.isArray(document) ? document : isList ? (fields.items ?? []) : [document]) as unknown[];
    const type = (isList ? itemTypeOf(fields) : undefined) ?? assumed;
    const candidates = items.filter((item) => isJsonObject(item) && isJsonObject(item.metadata));
    const objects = candidates.flatMap((item) => captureObject(item, type) ?? []).filter(isObserved);
    for (const object of objects) this.#keep(object);
    const lost = (objects.length > 0 ? items : candidates).length - objects.length;
    if (lost > 0)
      return {
        objects,
        problem: `${lost} of ${items.length} objects lack a name or a kind, or are pods without a status`,
      };
    const listOf = type ?? objects[0];
    const isWhole = isList && objects.length === items.length && !fieldsOf(fields.metadata).continue;
    return { objects, listOf: isWhole && objects.every(({ kind }) => kind === listOf?.kind) ? listOf : undefined };
  }

  #keep(object: KubeObject): void {
    const key = `${object.apiVersion}/${object.kind}/${keyOf(object.metadata)}`;
    const versionBefore = Number(this.#objects.get(key)?.metadata.resourceVersion);
    if (!(versionBefore > Number(object.metadata.resourceVersion))) this.#objects.set(key, object);
  }

  /** Notes that the dump has every object of a kind, if its place in the layout says so. */
  noteWhole({ objects, listOf }: Added, { whole, oneOfAllIn }: Omit<ObjectsRole, "holds">): void {
    const [first] = objects;
    if (oneOfAllIn !== undefined && first) {
      this.#listings.push({ listing: kindNameOf(first), needs: `${oneOfAllIn}version` });
    }
    if (!whole || !listOf) return;
    const { namespace, ifBeside } = whole;
    if (namespace !== undefined && objects.some(({ metadata }) => metadata.namespace !== namespace)) return;
    const kind = kindNameOf({ apiVersion: currentApiVersion(listOf), kind: listOf.kind });
    this.#listings.push({ listing: namespace === undefined ? kind : { ...kind, namespace }, needs: ifBeside });
  }

  /** Some paths are common enough to prove a layout only together with another file, which may come later. */
  vouchFor(evidence: string): void {
    this.#vouched.add(evidence);
  }

  /** A file of this kind was lost. */
  doubt({ kind }: TypeName): void {
    this.#doubted.add(kind);
  }
}

function itemTypeOf({ apiVersion, kind }: JsonObject): TypeName | undefined {
  const name = typeof kind === "string" ? /^(.+)List$/.exec(kind)?.[1] : undefined;
  if (name === undefined) return undefined;
  return typeof apiVersion === "string" ? { apiVersion, kind: name } : builtInType(name);
}

/** Every pod that a server gives out has a phase. One without is a manifest, or is cut off. */
function isObserved(object: KubeObject): boolean {
  return object.kind !== "Pod" || fieldsOf(fieldsOf(object).status).phase !== undefined;
}

/** Times that tell of the past. A deletion's, a certificate's or a schedule's may lie ahead. */
const PAST_TIME =
  /^(creationTimestamp|last\w*(Time|Timestamp)|eventTime|renewTime|(started|finished|requested|removed)At|(start|completion)Time)$/;

/** The newest time that a value tells of, or 0. */
export function newestMs(value: unknown): number {
  if (typeof value !== "object" || value === null) return 0;
  let newest = 0;
  for (const [name, field] of Object.entries(value)) {
    const isTime = typeof field === "string" && PAST_TIME.test(name) && /^\d{4}-/.test(field);
    newest = Math.max(newest, isTime ? Date.parse(field) || 0 : newestMs(field));
  }
  return newest;
}
