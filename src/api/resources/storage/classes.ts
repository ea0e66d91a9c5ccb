import type { Field } from "../../../model/field.ts";
import type { TopologySelectorTerm } from "../../../model/generated/core-v1.ts";
import { StorageClass, VolumeAttributesClass } from "../../../model/generated/storage-v1.ts";
import { equal } from "../../../model/json.ts";
import { qualifiedKey } from "../../../model/names.ts";
import { DEFAULT_CLASS_MARKS } from "../../../model/storage.ts";
import type { Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { required, uniqueness, type Rule } from "../rules.ts";

const MAX_PARAMETERS = 512;
const MAX_PARAMETER_BYTES = 256 * 1024;

const provisionerName: Rule<string> = (name) => qualifiedKey(name.toLowerCase());

export function bytesIn(map: Readonly<Record<string, string>> | undefined): number {
  return Buffer.byteLength(
    Object.entries(map ?? {})
      .flat()
      .join(""),
  );
}

function validateParameters(parameters: Readonly<Record<string, string>> = {}, at: Field): void {
  if (Object.keys(parameters).length > MAX_PARAMETERS) return at.tooLong(MAX_PARAMETERS);
  if (Object.hasOwn(parameters, "")) at.invalid("", "field can not be empty.");
  if (bytesIn(parameters) > MAX_PARAMETER_BYTES) at.tooLong(MAX_PARAMETER_BYTES);
}

function forbidChanges<T>(object: T, old: T | undefined, at: Field, ...names: (keyof T & string)[]): void {
  for (const name of names)
    if (old && !equal(object[name], old[name])) at.child(name).forbidden(`updates to ${name} are forbidden.`);
}

function validateTopologies(terms: readonly TopologySelectorTerm[] | undefined, at: Field): void {
  const uniqueTerm = uniqueness([""]); // Upstream takes an empty term for a repeated one.
  at.each(terms, ({ matchLabelExpressions: expressions = [] }, term) => {
    const list = term.child("matchLabelExpressions");
    const uniqueKey = uniqueness();
    list.each(expressions, ({ key, values = [] }, expression) => {
      const uniqueValue = uniqueness();
      required(expression.child("values"), values);
      expression.child("values").each(values, (value, field) => uniqueValue(field, value));
      expression.child("key").check(key, qualifiedKey);
      uniqueKey(expression.child("key"), key);
    });
    uniqueTerm(
      list,
      expressions
        .map(({ key, values = [] }) => `${key}=${values.toSorted()}`)
        .toSorted()
        .join(" "),
    );
  });
}

export const storageClassKind: Kind<StorageClass> = {
  resource: StorageClass,
  shortNames: ["sc"],
  defaults(storageClass) {
    storageClass.reclaimPolicy ??= "Delete";
    storageClass.volumeBindingMode ??= "Immediate";
  },
  validate(storageClass, at, old) {
    const { provisioner, parameters, reclaimPolicy, volumeBindingMode, allowedTopologies } = storageClass;
    required(at.child("provisioner"), provisioner, provisionerName);
    validateParameters(parameters, at.child("parameters"));
    at.child("reclaimPolicy").oneOf(reclaimPolicy || undefined, ["Delete", "Retain"]);
    at.child("volumeBindingMode").oneOf(volumeBindingMode, ["Immediate", "WaitForFirstConsumer"]);
    validateTopologies(allowedTopologies, at.child("allowedTopologies"));
    forbidChanges(storageClass, old, at, "parameters", "provisioner", "reclaimPolicy");
    if (old) at.child("volumeBindingMode").immutable(volumeBindingMode, old.volumeBindingMode);
  },
  deletion: { answersWithObject: true },
  columns: [
    {
      name: "Name",
      format: "name",
      cell: ({ metadata: { name, annotations } }) =>
        DEFAULT_CLASS_MARKS.some((mark) => annotations?.[mark] === "true") ? `${name} (default)` : name,
    },
    { name: "Provisioner", cell: ({ provisioner }) => provisioner },
    { name: "ReclaimPolicy", cell: ({ reclaimPolicy }) => reclaimPolicy },
    { name: "VolumeBindingMode", cell: ({ volumeBindingMode }) => volumeBindingMode },
    { name: "AllowVolumeExpansion", cell: ({ allowVolumeExpansion }) => allowVolumeExpansion ?? false },
    ageColumn,
  ],
};

export const volumeAttributesClassKind: Kind<VolumeAttributesClass> = {
  resource: VolumeAttributesClass,
  shortNames: ["vac"],
  validate(attributesClass, at, old) {
    const { driverName, parameters = {} } = attributesClass;
    required(at.child("driverName"), driverName, provisionerName);
    required(at.child("parameters"), Object.keys(parameters));
    validateParameters(parameters, at.child("parameters"));
    forbidChanges(attributesClass, old, at, "driverName", "parameters");
  },
  deletion: { answersWithObject: true },
  columns: [{ name: "DriverName", cell: ({ driverName }) => driverName }, ageColumn],
};
