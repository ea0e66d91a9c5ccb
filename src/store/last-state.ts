// An object as its deletion record may keep it. Custom kinds are unknown, so the rules go by names and shapes.
import { isJsonObject } from "../model/json.ts";
import type { KubeObject } from "../model/object.ts";

/** Of an object larger than this, only the name, labels and owners are kept. */
const LARGEST_STATE_BYTES = 64 * 1024;

const OMITTED = "(omitted)";
/** Fields and annotations that hold a credential. */
const CREDENTIAL =
  /(token|password|passphrase|(private|secret|access|api|user)[-_.]?key|client[-_.]?secret|token-secret\.value)$|^(secret|additionalSecrets)$/i;
/** Fields and annotations that hold, as text, a copy of something that could. */
const COPY = /last-applied|encoded-deployment-config|^dockerImageConfig$/i;
const ENVIRONMENT = /^(extra)?env(Vars|ironment)?$/i;
/** Beside environments, the lists whose entries are a name and a literal value. */
const LISTS_OF_LITERALS = new Set(["httpHeaders", "parameters", "buildArgs"]);
/** A private key, or JSON with an environment in it. */
const TELLTALE = /PRIVATE KEY-----|"env\\?":/i;
const URL_CREDENTIALS = /(?<=:\/\/)[^\s/@]+(?=@)/g;

export function lastStateOf(object: KubeObject): KubeObject {
  const { managedFields: _, ...metadata } = object.metadata;
  const state = redact({ ...object, metadata }, "") as KubeObject;
  if (JSON.stringify(state).length <= LARGEST_STATE_BYTES) return state;
  return { apiVersion: state.apiVersion, kind: state.kind, metadata: { ...state.metadata, annotations: undefined } };
}

/** `field` is the name under which the value, or the list that holds it, stands. */
function redact(value: unknown, field: string): unknown {
  if (typeof value === "string") {
    const isSensitive = CREDENTIAL.test(field) || COPY.test(field) || TELLTALE.test(value);
    return isSensitive ? OMITTED : value.replace(URL_CREDENTIALS, OMITTED);
  }
  if (Array.isArray(value)) {
    const isEnvironment = ENVIRONMENT.test(field);
    // An image's environment is a list of `NAME=value`.
    return value.map((item) =>
      isEnvironment && typeof item === "string" ? item.replace(/=.*/s, `=${OMITTED}`) : redact(item, field),
    );
  }
  if (!isJsonObject(value)) return value;
  const keep = (key: string, child: unknown): unknown => {
    if (key === "value" && (ENVIRONMENT.test(field) || LISTS_OF_LITERALS.has(field))) return OMITTED;
    if (key === "key" && field === "tls") return OMITTED;
    // A template holds whole Secrets among its objects.
    const isSecretData = value["kind"] === "Secret" && (key === "data" || key === "stringData");
    if (!isJsonObject(child) || !(isSecretData || ENVIRONMENT.test(key))) return redact(child, key);
    return Object.fromEntries(Object.keys(child).map((name) => [name, OMITTED]));
  };
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, keep(key, child)]));
}
