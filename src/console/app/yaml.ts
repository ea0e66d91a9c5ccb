// Objects as text and back, and what differs between two versions of one.
import { parseAllDocuments, stringify } from "yaml";
import { equal, getOwn, isJsonObject, type JsonObject } from "../../model/json.ts";
import type { KubeObject } from "../../model/object.ts";
import { readYaml } from "../../model/yaml.ts";

/** Quoted by the rules of YAML 1.1, as `oc` does, so that the text means the same in a file. */
export function toYaml({ apiVersion, kind, metadata, ...rest }: KubeObject): string {
  const options = { compat: "yaml-1.1", aliasDuplicateObjects: false, indentSeq: false, lineWidth: 0 } as const;
  return stringify({ apiVersion, kind, metadata, ...rest }, options);
}

const MOST_DEPTH = 100;

/** The objects in the text, read as the server would, with any List unpacked. Throws at the first fault. */
export function fromYaml(text: string): KubeObject[] {
  const values = parseAllDocuments(text).map(({ range: [start, , end] }) => {
    // With the line breaks before it, so that a fault has the number of its line in the editor.
    const alone = text.slice(0, start).replaceAll(/[^\n]/g, "") + text.slice(start, end);
    const { value, duplicateMessages } = readYaml(alone, MOST_DEPTH);
    if (duplicateMessages[0]) throw new Error(duplicateMessages[0]);
    return value;
  });
  return values
    .flatMap((value) => (isJsonObject(value) && value["kind"] === "List" ? value["items"] : (value ?? [])))
    .map((value, index) => {
      const { apiVersion, kind, metadata } = isJsonObject(value) ? value : {};
      if (typeof apiVersion === "string" && typeof kind === "string" && isJsonObject(metadata))
        return value as KubeObject;
      throw new Error(`Object ${index + 1} needs an apiVersion, a kind and metadata.`);
    });
}

/** The JSON merge patch that turns one into the other. */
export function patchBetween(from: object, to: object): JsonObject {
  const changes = Object.keys({ ...from, ...to }).flatMap((key): [string, unknown][] => {
    const [old, value] = [from, to].map((each) => getOwn(each as JsonObject, key));
    if (equal(old, value)) return [];
    return [[key, isJsonObject(old) && isJsonObject(value) ? patchBetween(old, value) : (value ?? null)]];
  });
  return Object.fromEntries(changes);
}

/** The fields that a merge patch sets, such as `spec.replicas`. A list counts as one. */
export function fieldsIn(patch: JsonObject): string[] {
  return Object.entries(patch).flatMap(([key, value]) => {
    const inner = isJsonObject(value) ? fieldsIn(value) : [];
    return inner.length > 0 ? inner.map((field) => `${key}.${field}`) : [key];
  });
}
