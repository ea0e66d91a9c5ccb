// The rules for deletion records that every store shares.
import type { DeletionRecord } from "../model/deletion.ts";
import { isJsonObject } from "../model/json.ts";
import type { KubeObject } from "../model/object.ts";

/** A namespace keeps its newest records within both bounds, so that a busy one cannot push out another's. */
export const RECORD_BOUNDS = { ageMs: 30 * 24 * 3600 * 1000, bytesPerNamespace: 8 * 2 ** 20 } as const;

export interface DatedRecord {
  /** Its age counts from here. */
  readonly writtenMs: number;
  readonly record: DeletionRecord;
}

/** Of an object larger than this, only the name, labels and owners are kept. */
const LARGEST_STATE_BYTES = 64 * 1024;

const OMITTED = "(omitted)";
/** Fields and annotations that hold a credential, or a copy of the object that could. */
const SENSITIVE_NAME =
  /(token|password|passphrase|(private|secret|access|api)[-_.]?key|client[-_.]?secret)$|^(secret|additionalSecrets)$|last-applied|encoded-deployment-config/i;

const LISTS_OF_LITERALS = ["env", "environment", "httpHeaders", "parameters"];

/** A deletion that takes several writes has one record: who first asked and why, with the latest state. */
export function mergeRecords(earlier: DeletionRecord | undefined, later: DeletionRecord): DeletionRecord {
  if (!earlier) return later;
  return { ...later, requestedBy: earlier.requestedBy, requestedAt: earlier.requestedAt, cause: earlier.cause };
}

/** An object as a record may keep it: without Secret data, tokens, keys, literal environment values or last-applied copies. */
export function lastStateOf(object: KubeObject): KubeObject {
  const { managedFields: _, ...metadata } = object.metadata;
  const state = redact({ ...object, metadata }, "") as KubeObject;
  if (JSON.stringify(state).length <= LARGEST_STATE_BYTES) return state;
  return { apiVersion: state.apiVersion, kind: state.kind, metadata: { ...state.metadata, annotations: undefined } };
}

/** `field` is the name under which the value, or the list that holds it, stands. */
function redact(value: unknown, field: string): unknown {
  if (typeof value === "string")
    return SENSITIVE_NAME.test(field) || value.includes("PRIVATE KEY-----") ? OMITTED : value;
  if (Array.isArray(value)) return value.map((item) => redact(item, field));
  if (!isJsonObject(value)) return value;
  // A template holds whole Secrets among its objects.
  const isSecretData = (key: string): boolean => value["kind"] === "Secret" && (key === "data" || key === "stringData");
  const keep = (key: string, child: unknown): unknown => {
    if (key === "value" && LISTS_OF_LITERALS.includes(field)) return OMITTED;
    if (!isSecretData(key) || !isJsonObject(child)) return redact(child, key);
    return Object.fromEntries(Object.keys(child).map((name) => [name, OMITTED]));
  };
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, keep(key, child)]));
}
