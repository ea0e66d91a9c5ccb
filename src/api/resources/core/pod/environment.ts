// A container's environment, and the references to a pod's own fields that volumes share with it.
import type { Field } from "../../../../model/field.ts";
import type {
  Container,
  EnvVar,
  ObjectFieldSelector,
  ResourceFieldSelector,
} from "../../../../model/generated/core-v1.ts";
import { configKey, dnsSubdomain, qualifiedKey } from "../../../../model/names.ts";
import { must, optional, required, setFields } from "../../rules.ts";

const IDENTITY = ["metadata.name", "metadata.namespace", "metadata.uid"];
export const FILE_FIELDS = ["metadata.annotations", "metadata.labels", ...IDENTITY];
const VARIABLE_FIELDS = [
  ...IDENTITY,
  "spec.nodeName",
  "spec.serviceAccountName",
  "status.hostIP",
  "status.hostIPs",
  "status.podIP",
  "status.podIPs",
];
/** Fields of a pod that can be selected by, though not read from inside it. */
const OTHER_FIELDS = ["spec.restartPolicy", "spec.schedulerName", "status.phase"];

const RESOURCES = ["limits", "requests"].flatMap((list) =>
  ["cpu", "ephemeral-storage", "memory"].map((name) => `${list}.${name}`),
);
const CPU_DIVISORS = ["1m", "1"];
const BYTE_DIVISORS = ["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

const variableName = must<string>(
  (name) => /^[ -<>-~]+$/.test(name),
  "a valid environment variable name must consist only of printable ASCII characters other than '='",
);

export function validateFieldRef({ apiVersion, fieldPath }: ObjectFieldSelector, at: Field, supported: string[]): void {
  const path = at.child("fieldPath");
  const [, map, key] = /^metadata\.(annotations|labels)\['(.*)'\]$/s.exec(fieldPath) ?? [];
  if (!fieldPath) path.required();
  else if (apiVersion !== "v1") path.invalid(fieldPath, `unsupported pod version: ${apiVersion}`);
  else if (key !== undefined) at.check(map === "labels" ? key : key.toLowerCase(), qualifiedKey);
  else if ([...FILE_FIELDS, ...VARIABLE_FIELDS, ...OTHER_FIELDS].includes(fieldPath)) path.oneOf(fieldPath, supported);
  else path.invalid(fieldPath, `field label not supported: ${fieldPath}`);
}

function isReadable(resource: string): boolean {
  return RESOURCES.includes(resource) || /^(limits|requests)\.hugepages-/.test(resource);
}

export function validateResourceName({ resource }: ResourceFieldSelector, at: Field): void {
  if (!resource) at.child("resource").required();
  else if (!isReadable(resource)) at.child("resource").unsupported(resource, RESOURCES);
}

export function validateDivisor({ resource, divisor = "0" }: ResourceFieldSelector, at: Field): void {
  if (!isReadable(resource)) return;
  const divisors = resource.endsWith(".cpu") ? CPU_DIVISORS : BYTE_DIVISORS;
  if (divisor !== "0" && !divisors.includes(divisor))
    at.child("divisor").invalid(divisor, `must be one of ${divisors.join(", ")}`);
}

function validateValueFrom({ value, valueFrom: source }: EnvVar, at: Field): void {
  if (!source) return;
  if (source.fieldRef) validateFieldRef(source.fieldRef, at.child("fieldRef"), VARIABLE_FIELDS);
  if (source.resourceFieldRef) {
    validateResourceName(source.resourceFieldRef, at.child("resourceFieldRef"));
    validateDivisor(source.resourceFieldRef, at.child("resourceFieldRef"));
  }
  for (const type of ["configMapKeyRef", "secretKeyRef"] as const) {
    const reference = source[type];
    if (!reference) continue;
    at.child(type, "name").check(reference.name ?? "", dnsSubdomain);
    required(at.child(type, "key"), reference.key, configKey);
  }
  const sources = setFields(source, ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef"]).length;
  if (sources === 0)
    at.invalid("", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`");
  else if (value) at.invalid("", "may not be specified when `value` is not empty");
  else if (sources > 1) at.invalid("", "may not have more than one field specified at a time");
}

export function validateEnvironment({ env, envFrom }: Container, at: Field): void {
  at.child("env").each(env, (variable, item) => {
    required(item.child("name"), variable.name, variableName);
    validateValueFrom(variable, item.child("valueFrom"));
  });
  at.child("envFrom").each(envFrom, (source, item) => {
    optional(item.child("prefix"), source.prefix, variableName);
    const types = setFields(source, ["configMapRef", "secretRef"]);
    for (const type of types) required(item.child(type, "name"), source[type]?.name, dnsSubdomain);
    if (types.length !== 1) at.child("envFrom").invalid("", "must specify one of: `configMapRef` or `secretRef`");
  });
}
