import type { Field } from "../../../model/field.ts";
import { ConfigMap } from "../../../model/generated/core-v1.ts";
import { equal, getOwn } from "../../../model/json.ts";
import { configKey } from "../../../model/names.ts";
import type { Kind } from "../../kind.ts";
import { count } from "../cells.ts";
import { ageColumn } from "../columns.ts";

export const DATA_LIMIT_BYTES = 1024 * 1024;

/** Checks the keys of a map of files, and returns the size of their contents. */
export function validateFiles(files: Record<string, string> | undefined, at: Field, encoding: BufferEncoding): number {
  let bytes = 0;
  for (const [key, value] of Object.entries(files ?? {})) {
    at.index(key).check(key, configKey);
    bytes += Buffer.byteLength(value, encoding);
  }
  return bytes;
}

export function validateSealed<T extends { immutable?: boolean }>(
  object: T,
  at: Field,
  old: T | undefined,
  contents: readonly (keyof T & string)[],
): void {
  if (!old?.immutable) return;
  for (const name of ["immutable" as const, ...contents]) {
    if (!equal(object[name], old[name])) at.child(name).forbidden("field is immutable when `immutable` is set");
  }
}

export const configMapKind: Kind<ConfigMap> = {
  resource: ConfigMap,
  shortNames: ["cm"],

  validate(configMap, at, old) {
    const { data, binaryData } = configMap;
    validateSealed(configMap, at, old, ["data", "binaryData"]);
    const bytes =
      validateFiles(data, at.child("data"), "utf8") + validateFiles(binaryData, at.child("binaryData"), "base64");
    for (const key of Object.keys(data ?? {})) {
      if (getOwn(binaryData, key) !== undefined)
        at.child("data").index(key).invalid(key, "duplicate of key present in binaryData");
    }
    if (bytes > DATA_LIMIT_BYTES) at.index("").tooLong(DATA_LIMIT_BYTES);
  },

  columns: [count("Data", ({ data, binaryData }) => Object.keys({ ...data, ...binaryData }).length), ageColumn],
};
