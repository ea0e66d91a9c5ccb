import { createHash } from "node:crypto";
import type { PodTemplateSpec } from "../../model/generated/core-v1.ts";
import { isJsonObject } from "../../model/json.ts";
import { NAME_ALPHABET } from "../../model/names.ts";
import { by } from "../lists.ts";

const LENGTH = 10;

/** A short name for a version of a template. Counting up `collisionCount` gives another, should the first be taken. */
export function templateHash(template: PodTemplateSpec, collisionCount: number = 0): string {
  const text = JSON.stringify([template, collisionCount], (_key, value: unknown) =>
    isJsonObject(value) ? Object.fromEntries(Object.entries(value).toSorted(by(([key]) => key))) : value,
  );
  const digest = createHash("sha256").update(text).digest().subarray(0, LENGTH);
  return Array.from(digest, (byte) => NAME_ALPHABET.charAt(byte % NAME_ALPHABET.length)).join("");
}
