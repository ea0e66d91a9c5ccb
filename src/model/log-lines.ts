// Reading back the lines of a log file, which are one JSON object each.
import { isJsonObject, type JsonObject } from "./json.ts";

/** Empty for a line that something else wrote, such as Node's last words. */
export function fieldsOfLine(line: string): JsonObject {
  try {
    const value: unknown = JSON.parse(line);
    return isJsonObject(value) ? value : {};
  } catch {
    return {};
  }
}

/** Values stay quoted, so that nothing a user wrote can pass for a line of its own. */
export function quotedPairs(fields: object): string[] {
  return Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
}
