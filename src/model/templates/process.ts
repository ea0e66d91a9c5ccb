// From a template and its parameters to objects. Only the generated values differ from one call to the next.
import { Field, invalid } from "../field.ts";
import { type Parameter, Template } from "../generated/openshift-template-v1.ts";
import { asText, isJsonObject, type JsonObject } from "../json.ts";
import { generateValue } from "./expression.ts";
import { groupedApiVersion } from "./groupless.ts";

type Values = ReadonlyMap<string, string>;

const TEXT_REFERENCE = /\$\{(\w+)\}/g;
const JSON_REFERENCE = /^\$\{\{(\w+)\}\}$/;
/** A few kilobytes of references to one long value must not fill the server's memory. */
const MOST_SUBSTITUTED_CHARACTERS = 16 * 2 ** 20;

export function validateParameters({ parameters }: Template, at: Field): void {
  at.child("parameters").each(parameters, ({ name }, item) => {
    if (!name) item.child("name").required();
    else if (!/^\w+$/.test(name)) item.child("name").invalid(name, "may hold only letters, digits and underscores");
  });
}

/** The template with every value generated and every reference replaced. Throws a 422 that lists all its faults. */
export function processTemplate(template: Template): Omit<Template, "objects"> & { objects: JsonObject[] } {
  const at = new Field("template");
  validateParameters(template, at);
  const parameters = template.parameters?.map((each, i) => withValue(each, at.child("parameters").index(i)));
  const substitute = substitution(new Map(parameters?.map(({ name, value = "" }) => [name, value])), at);
  const labels = Object.entries(template.labels ?? {}).map(([key, value]) => [
    substitute.text(key),
    substitute.text(value),
  ]);

  const objects = (template.objects ?? []).flatMap((object, i): JsonObject[] => {
    if (isJsonObject(object) && typeof object["kind"] === "string")
      return [finish(substitute.json(withoutFixedNamespace(object)) as JsonObject, Object.fromEntries(labels))];
    at.child("objects").index(i).child("kind").required("each item must be an object with a kind");
    return [];
  });
  const message = template.message && substitute.text(template.message);
  if (at.errors.length > 0) throw invalid(Template, template.metadata.name ?? "", at.errors);
  return { ...template, message, objects, parameters, labels: template.labels && Object.fromEntries(labels) };
}

function withValue(parameter: Parameter, at: Field): Parameter {
  const { name, generate, from = "", required } = parameter;
  let { value } = parameter;
  if (!value && generate) {
    at.child("generate").oneOf(generate, ["expression"]);
    try {
      value = generateValue(from);
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      at.child("from").invalid(from, error.message);
      return parameter;
    }
  }
  if (!value && required) at.required(`parameter ${name} is required and must be specified`);
  return { ...parameter, value };
}

/** A value is never searched for references itself, and a reference to no parameter stays, as a shell script needs. */
function substitution(values: Values, at: Field): { text(text: string): string; json(value: unknown): unknown } {
  let characters = 0;
  const valueOf = (name: string): string | undefined => {
    characters += values.get(name)?.length ?? 0;
    if (characters <= MOST_SUBSTITUTED_CHARACTERS) return values.get(name);
    at.child("parameters").forbidden(`the values add up to over ${MOST_SUBSTITUTED_CHARACTERS} characters where used`);
    throw invalid(Template, "", at.errors);
  };
  const text = (source: string): string =>
    source.replaceAll(TEXT_REFERENCE, (reference, name: string) => valueOf(name) ?? reference);
  const json = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(json);
    if (isJsonObject(value))
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [text(key), json(item)]));
    if (typeof value !== "string") return value;
    const whole = valueOf(JSON_REFERENCE.exec(value)?.[1] ?? "");
    return whole === undefined ? text(value) : jsonOrText(whole);
  };
  return { text, json };
}

function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** A template is for any project, so only a namespace that a parameter gives is kept. */
function withoutFixedNamespace(object: JsonObject): JsonObject {
  const { metadata } = object;
  if (!isJsonObject(metadata)) return object;
  const { namespace, ...rest } = metadata;
  return typeof namespace === "string" && namespace.match(TEXT_REFERENCE) ? object : { ...object, metadata: rest };
}

function finish(object: JsonObject, labels: Record<string, string>): JsonObject {
  if (object["apiVersion"] === "v1") object["apiVersion"] = groupedApiVersion(asText(object["kind"]));
  return Object.keys(labels).length > 0 ? withLabels(object, labels) : object;
}

export function withLabels(object: JsonObject, labels: Record<string, string>): JsonObject {
  const metadata = isJsonObject(object["metadata"]) ? object["metadata"] : {};
  const own = isJsonObject(metadata["labels"]) ? metadata["labels"] : {};
  return { ...object, metadata: { ...metadata, labels: { ...own, ...labels } } };
}
