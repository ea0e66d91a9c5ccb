// What the cells of several kinds' tables have in common.
import type { PodTemplateSpec } from "../../model/generated/core-v1.ts";
import type { LabelSelector } from "../../model/generated/meta-v1.ts";
import { formatSelector } from "../../model/selectors.ts";
import type { Column } from "../kind.ts";

export const NONE = "<none>";
export const UNSET = "<unset>";

/** A column that only `-o wide` shows. */
export function wide<T>(name: string, cell: Column<T>["cell"]): Column<T> {
  return { name, priority: 1, cell };
}

export function count<T>(name: string, of: (object: T) => number | undefined): Column<T> {
  return { name, type: "integer", cell: (object) => of(object) ?? 0 };
}

/** The first three items, and how many more there are. */
export function abridged(items: readonly string[], ifEmpty: string): string {
  if (items.length === 0) return ifEmpty;
  return items.slice(0, 3).join(",") + (items.length > 3 ? ` + ${items.length - 3} more...` : "");
}

export function selectorCell(selector: LabelSelector | undefined): string {
  return formatSelector(selector ?? {}) || NONE;
}

export function containerColumns<T>(templateOf: (object: T) => PodTemplateSpec | undefined): Column<T>[] {
  const joined = (field: "name" | "image") => (object: T) =>
    (templateOf(object)?.spec?.containers ?? []).map((container) => container[field]).join(",");
  return [wide("Containers", joined("name")), wide("Images", joined("image"))];
}
