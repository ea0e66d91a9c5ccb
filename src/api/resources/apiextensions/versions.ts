import type { Field } from "../../../model/field.ts";
import type {
  CustomResourceColumnDefinition,
  CustomResourceDefinitionVersion as Version,
  CustomResourceSubresourceScale,
} from "../../../model/generated/apiextensions-v1.ts";
import { equal } from "../../../model/json.ts";
import { dns1035Label } from "../../../model/names.ts";
import { fieldNamesOf } from "../../custom/json-path.ts";
import { fieldOf, type OpenApiSchema } from "../../custom/schema.ts";
import { must, required, uniqueness } from "../rules.ts";
import { validateSchema } from "./schema.ts";

/** `at` is the spec. */
export async function validateVersions(
  versions: readonly Version[],
  at: Field,
  old: readonly Version[] = [],
): Promise<void> {
  const list = at.child("versions");
  list.each(versions, (version, item) => {
    if (!version.schema?.openAPIV3Schema) item.child("schema", "openAPIV3Schema").required();
    item.child("name").check(version.name, dns1035Label);
    validateDeprecation(version, item.child("deprecationWarning"));
  });
  const names = versions.map(({ name }) => name);
  if (new Set(names).size < names.length) list.invalid(names, "must contain unique version names");
  if (versions.filter(({ storage }) => storage).length !== 1)
    list.invalid(names, "must have exactly one version marked as storage version");
  if (names[0]) at.child("version").check(names[0], dns1035Label);

  // Upstream checks once what all versions have alike, and names it in errors as a field of the spec.
  const places = (field: keyof Version, shared: string = field): [Version, Field][] =>
    versions.every((version) => equal(version[field], versions[0]?.[field]))
      ? versions.slice(0, 1).map((version) => [version, at.child(shared)])
      : versions.map((version, index) => [version, list.index(index).child(field)]);

  for (const [{ schema, subresources }, place] of places("schema", "validation")) {
    const isKnownGood = old.some((it) => equal(it.schema, schema) && equal(it.subresources, subresources));
    if (schema?.openAPIV3Schema && !isKnownGood)
      await validateSchema(schema.openAPIV3Schema, subresources?.status !== undefined, place.child("openAPIV3Schema"));
  }
  for (const [{ subresources }, place] of places("subresources"))
    if (subresources?.scale) validateScale(subresources.scale, place.child("scale"));
  for (const [version, place] of places("additionalPrinterColumns"))
    place.each(version.additionalPrinterColumns, validateColumn);
  for (const [version, place] of places("selectableFields")) validateSelectableFields(version, place);
}

function validateDeprecation({ deprecated, deprecationWarning: warning }: Version, at: Field): void {
  if (warning === undefined) return;
  if (!deprecated) at.invalid(warning, "can only be set for deprecated versions");
  else if (Buffer.byteLength(warning) > 256) at.invalid(warning, "must be <= 256 characters long");
  else if (warning === "") at.invalid(warning, "must not be an empty string");
  else if (/\p{C}/u.test(warning)) at.invalid(warning, "must only contain printable UTF-8 characters");
}

const simplePath = must<string>((path) => path.startsWith("."), "must be a simple json path starting with .");

function validateScale(scale: CustomResourceSubresourceScale, at: Field): void {
  const under =
    (...roots: string[]) =>
    (path: string): readonly string[] => {
      if (roots.some((root) => path.startsWith(`${root}.`))) return [];
      const where = roots.length > 1 ? `either ${roots.join(" or ")}` : roots.join();
      return path.startsWith(".") ? [`should be a json path under ${where}`] : simplePath(path);
    };
  required(at.child("specReplicasPath"), scale.specReplicasPath, under(".spec"));
  required(at.child("statusReplicasPath"), scale.statusReplicasPath, under(".status"));
  if (scale.labelSelectorPath) at.child("labelSelectorPath").check(scale.labelSelectorPath, under(".spec", ".status"));
}

const COLUMN_TYPES = ["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS = ["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];

function validateColumn({ name, type, format, jsonPath }: CustomResourceColumnDefinition, at: Field): void {
  required(at.child("name"), name);
  if (!type) at.child("type").required(`must be one of ${COLUMN_TYPES.join()}`);
  else if (!COLUMN_TYPES.includes(type)) at.child("type").invalid(type, `must be one of ${COLUMN_TYPES.join()}`);
  if (format && !COLUMN_FORMATS.includes(format))
    at.child("format").invalid(format, `must be one of ${COLUMN_FORMATS.join()}`);
  required(at.child("JSONPath"), jsonPath, simplePath);
}

const MOST_SELECTABLE_FIELDS = 8;

function validateSelectableFields({ selectableFields = [], schema }: Version, list: Field): void {
  if (selectableFields.length > 0 && !schema?.openAPIV3Schema) return list.invalid("", "may only be set with a schema");
  const unique = uniqueness();
  list.each(selectableFields, ({ jsonPath }, item) => {
    const at = item.child("jsonPath");
    if (!jsonPath) return at.required();
    const names = fieldNamesOf(jsonPath);
    if (!names) return at.invalid(jsonPath, "is an invalid path: it must be field names, each after a dot");
    const field = names.reduce<OpenApiSchema | undefined>(fieldOf, schema?.openAPIV3Schema);
    if (!field) return at.invalid(jsonPath, "is an invalid path: does not refer to a valid field");
    if (names[0] === "metadata") at.invalid(jsonPath, "must not point to fields in metadata");
    if (!["string", "boolean", "integer"].includes(field.type ?? ""))
      at.invalid(jsonPath, "must point to a field of type string, boolean or integer");
    unique(at, jsonPath);
  });
  const count = new Set(selectableFields.map(({ jsonPath }) => jsonPath)).size;
  if (count > MOST_SELECTABLE_FIELDS) list.tooMany(count, MOST_SELECTABLE_FIELDS);
}
