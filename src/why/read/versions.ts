// The built-in kinds by their other names: in old API versions, and as the folders of a dump spell them.
import { definitions } from "../../model/definitions.ts";
import { isJsonObject, type JsonObject } from "../../model/json.ts";
import { apiVersionOf, type KubeObject, parseApiVersion } from "../../model/object.ts";

export type TypeName = Pick<KubeObject, "apiVersion" | "kind">;

/** Kubernetes' before OpenShift's, the core group first, and of two versions the newer. */
const BUILT_IN = Object.values(definitions)
  .flatMap(({ kinds = [] }) => (kinds.length === 1 ? kinds : []))
  .toSorted((a, b) => rankOf(a.group) - rankOf(b.group) || b.version.localeCompare(a.version));

function rankOf(group: string): number {
  return group === "" ? 0 : group.endsWith("openshift.io") ? 2 : 1;
}

const byName = new Map<string, TypeName>();
for (const known of BUILT_IN) {
  const singular = known.kind.toLowerCase();
  const plural = `${singular.replace(/y$/, "ie").replace(/ss$/, "sse")}s`;
  for (const name of [singular, plural, `${singular}.${known.group}`, `${plural}.${known.group}`]) {
    if (!byName.has(name)) byName.set(name, { apiVersion: apiVersionOf(known), kind: known.kind });
  }
}

/** By a kind or its plural, in any case, with or without `.group`. */
export function builtInType(name: string): TypeName | undefined {
  return byName.get(name.toLowerCase());
}

/** The version in which explainers know a kind. `extensions` is gone, and OpenShift 3 served its kinds as `v1`. */
export function currentApiVersion({ apiVersion, kind }: TypeName): string {
  const { group } = parseApiVersion(apiVersion);
  const hasMoved = group === "" || group === "extensions" || group === "events.k8s.io";
  return builtInType(hasMoved ? kind : `${kind}.${group}`)?.apiVersion ?? apiVersion;
}

/** Moves the fields that an old version kept elsewhere. */
export function withCurrentFields(raw: JsonObject, { apiVersion, kind }: TypeName): JsonObject {
  if (kind === "Event" && apiVersion.startsWith("events.k8s.io/")) return coreEventOf(raw);
  if (kind === "Ingress" && apiVersion.endsWith("/v1beta1")) return { ...raw, spec: withCurrentBackends(raw.spec) };
  return kind === "HorizontalPodAutoscaler" && apiVersion === "autoscaling/v1" ? currentAutoscalerOf(raw) : raw;
}

const CORE_EVENT_FIELDS = new Map([
  ["regarding", "involvedObject"],
  ["note", "message"],
  ["reportingController", "reportingComponent"],
  ["deprecatedSource", "source"],
  ["deprecatedFirstTimestamp", "firstTimestamp"],
  ["deprecatedLastTimestamp", "lastTimestamp"],
  ["deprecatedCount", "count"],
]);

function coreEventOf(raw: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(raw).map(([name, value]) => [CORE_EVENT_FIELDS.get(name) ?? name, value]));
}

export const fieldsOf = (value: unknown): JsonObject => (isJsonObject(value) ? value : {});
const itemsOf = (value: unknown): JsonObject[] => (Array.isArray(value) ? value.filter(isJsonObject) : []);

function withCurrentBackends(spec: unknown): JsonObject {
  const { backend, rules, ...rest } = fieldsOf(spec);
  const withPaths = ({ host, http }: JsonObject): JsonObject => ({
    host,
    http: { paths: itemsOf(fieldsOf(http).paths).map((path) => ({ ...path, backend: currentBackend(path.backend) })) },
  });
  return { ...rest, defaultBackend: currentBackend(backend), rules: itemsOf(rules).map(withPaths) };
}

function currentBackend(backend: unknown): unknown {
  const { serviceName: name, servicePort: port } = fieldsOf(backend);
  return name ? { service: { name, port: typeof port === "number" ? { number: port } : { name: port } } } : backend;
}

/** Version 1 keeps its conditions as JSON in an annotation. */
function currentAutoscalerOf(raw: JsonObject): JsonObject {
  const text = fieldsOf(fieldsOf(raw.metadata).annotations)["autoscaling.alpha.kubernetes.io/conditions"];
  try {
    return { ...raw, status: { ...fieldsOf(raw.status), conditions: JSON.parse(String(text)) } };
  } catch {
    return raw;
  }
}
