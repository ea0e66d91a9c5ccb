import type { CustomResourceColumnDefinition } from "../../model/generated/apiextensions-v1.ts";
import type { KubeObject } from "../../model/object.ts";
import type { Column } from "../kind.ts";
import { timeSince } from "../resources/columns.ts";
import { compileJsonPath } from "./json-path.ts";

const AGE = { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" };

export function columnsOf(declared: readonly CustomResourceColumnDefinition[] = [AGE]): Column<KubeObject>[] {
  return declared.map(({ name, type, format, priority, jsonPath, description }) => {
    let find: ReturnType<typeof compileJsonPath> | undefined;
    return {
      name,
      type: type as Column<KubeObject>["type"],
      format,
      priority,
      description: description ?? `Custom resource definition column (in JSONPath format): ${jsonPath}`,
      cell: (object, nowMs) => cellOf((find ??= compileJsonPath(jsonPath))(object)[0], type, nowMs),
    };
  });
}

/** A value of another type than its column's leaves the cell empty, but anything can be shown as a string. */
function cellOf(value: unknown, type: string, nowMs: number): unknown {
  if (value === undefined || value === null) return undefined;
  if (type === "string") return typeof value === "string" ? value : JSON.stringify(value);
  if (type === "integer") return typeof value === "number" ? Math.trunc(value) : undefined;
  if (type !== "date") return typeof value === type ? value : undefined;
  if (typeof value !== "string") return undefined;
  return /^\d{4}-\d\d-\d\dT/.test(value) && Date.parse(value) >= 0 ? timeSince(value, nowMs) : "<invalid>";
}
