// The one way by which an object enters a Capture, from a cluster or from a file.
import { schemaOfKind } from "../../model/definitions.ts";
import { ClusterDeletionRecord, DeletionRecord, type ServedDeletionRecord } from "../../model/deletion.ts";
import { isJsonObject, type JsonObject } from "../../model/json.ts";
import { isKind, type KubeObject, parseApiVersion } from "../../model/object.ts";
import type { Schema } from "../../model/schema.ts";
import { fit } from "./fit.ts";
import { builtInType, currentApiVersion, fieldsOf, type TypeName, withCurrentFields } from "./versions.ts";

const TEXT: Schema = { type: "string" };
const NEEDED_TEXT: Schema = { type: "string", presence: "always" };
const TIME: Schema = { type: "string", format: "date-time" };
const METADATA: Schema = { ref: "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta" };
const struct = (properties: Record<string, Schema>): Schema => ({ type: "object", properties });

const CONDITION = struct({
  type: NEEDED_TEXT,
  status: NEEDED_TEXT,
  reason: TEXT,
  message: TEXT,
  lastTransitionTime: TIME,
});
const CUSTOM = struct({
  metadata: METADATA,
  spec: struct({}),
  status: struct({ conditions: { type: "array", items: CONDITION } }),
});
const REFERENCE = struct({ apiVersion: NEEDED_TEXT, kind: NEEDED_TEXT, namespace: TEXT, name: NEEDED_TEXT, uid: TEXT });
const CAUSE = struct({ reason: NEEDED_TEXT, message: NEEDED_TEXT, causedBy: REFERENCE });
const RECORD = struct({
  metadata: METADATA,
  object: { ...REFERENCE, presence: "always" },
  resource: NEEDED_TEXT,
  requestedBy: NEEDED_TEXT,
  requestedAt: TIME,
  cause: { ...CAUSE, presence: "always" },
  endedBy: CAUSE,
  removedAt: TIME,
  removedBy: TEXT,
  removedFinalizers: { type: "array", items: TEXT },
});

/**
 * A raw object as explainers may trust it: with its kind, in today's API version, fitted to its schema, and without
 * secrets. `assumed` is the kind of the list that it came in. Undefined if it has no name, or no kind can be told.
 */
export function captureObject(raw: unknown, assumed?: TypeName): KubeObject | undefined {
  if (!isJsonObject(raw)) return undefined;
  const type = typeOf(raw, assumed);
  if (!type) return undefined;
  const { kind } = type;
  const apiVersion = currentApiVersion(type);
  const isRecord = apiVersion === "underway.dev/v1" && kind.endsWith(DeletionRecord.kind);
  const schema = isRecord ? RECORD : (schemaOfKind({ ...parseApiVersion(apiVersion), kind }) ?? CUSTOM);
  const fields = fieldsOf(fit(withCurrentFields(raw, type), schema));
  const metadata = fieldsOf(fields.metadata);
  if (!metadata.name) return undefined;
  Object.assign(fields, { apiVersion, kind });
  metadata.uid ??= "";
  metadata.resourceVersion ??= "";
  metadata.creationTimestamp ??= "1970-01-01T00:00:00Z";
  const references = [metadata.ownerReferences, kind === "Event" ? fields.involvedObject : undefined].flat();
  for (const reference of references) {
    if (isTypeName(reference)) reference.apiVersion = currentApiVersion(reference);
  }
  dropSecretsAndBulk(fields, kind);
  if (isRecord) {
    const { object, lastState } = fields;
    const stub = { ...fieldsOf(object), metadata: object };
    fields.requestedAt ??= metadata.creationTimestamp;
    fields.lastState = captureObject(lastState, isTypeName(object) ? object : undefined) ?? captureObject(stub);
    if (!fields.lastState) return undefined;
  }
  return fields as unknown as KubeObject;
}

/** Such an object belongs among a Capture's deletions. */
export function isDeletionRecord(object: KubeObject): object is ServedDeletionRecord {
  return isKind(object, DeletionRecord) || isKind(object, ClusterDeletionRecord);
}

function isTypeName(value: unknown): value is TypeName {
  return isJsonObject(value) && [value.apiVersion, value.kind].every((name) => typeof name === "string" && name !== "");
}

function typeOf(raw: JsonObject, assumed: TypeName | undefined): TypeName | undefined {
  if (isTypeName(raw)) return raw;
  if (typeof raw.kind === "string" && raw.kind && raw.kind !== assumed?.kind) return builtInType(raw.kind);
  return assumed ?? builtInType(kindByShape(raw) ?? "");
}

/** The first of these fields that an object has gives its kind away. */
const TELLTALES: readonly (readonly [kind: string, field: string, inner: string])[] = [
  ["Event", "involvedObject", "kind"],
  ["Pod", "spec", "containers"],
  ["Node", "status", "nodeInfo"],
  ["Service", "spec", "clusterIP"],
  ["PersistentVolume", "spec", "persistentVolumeReclaimPolicy"],
  ["PersistentVolumeClaim", "spec", "accessModes"],
  ["DaemonSet", "status", "desiredNumberScheduled"],
  ["StatefulSet", "spec", "podManagementPolicy"],
  ["Deployment", "spec", "progressDeadlineSeconds"],
  ["CronJob", "spec", "jobTemplate"],
  ["Job", "spec", "backoffLimit"],
];

function kindByShape(raw: JsonObject): string | undefined {
  return TELLTALES.find(([, field, inner]) => fieldsOf(raw[field])[inner] !== undefined)?.[0];
}

/** Tools keep a whole copy of the object in these. */
const COPY_ANNOTATION = /last-applied|^kapp\.k14s\.io\/original|^objectset\.rio\.cattle\.io\/applied/;
/** Others may repeat a Secret's value, as `openshift.io/token-secret.value` does. */
const SAFE_SECRET_ANNOTATION = /^(kubernetes\.io\/service-account\.|service\.(alpha|beta)\.openshift\.io\/)/;

function dropSecretsAndBulk(object: JsonObject, kind: string): void {
  const annotations = fieldsOf(fieldsOf(object.metadata).annotations);
  for (const name of Object.keys(annotations)) {
    if (kind === "Secret" ? !SAFE_SECRET_ANNOTATION.test(name) : COPY_ANNOTATION.test(name)) delete annotations[name];
  }
  const spec = fieldsOf(object.spec);
  if (kind === "Secret" || kind === "ConfigMap") {
    for (const field of ["data", "stringData", "binaryData"].filter((name) => name in object)) {
      object[field] = Object.fromEntries(Object.keys(fieldsOf(object[field])).map((key) => [key, ""]));
    }
  } else if (kind === "Route") delete fieldsOf(spec.tls).key;
  else if (kind === "MachineConfig") delete spec.config;
  else if (kind === "CustomResourceDefinition") {
    delete spec.validation;
    for (const version of [spec.versions].flat()) delete fieldsOf(version).schema;
  }
}
