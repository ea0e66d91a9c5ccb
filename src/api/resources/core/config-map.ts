import { CONSOLE_PUBLIC, consoleUrlAt } from "../../../model/console.ts";
import type { Field } from "../../../model/field.ts";
import { ConfigMap } from "../../../model/generated/core-v1.ts";
import { equal, getOwn } from "../../../model/json.ts";
import { MONITORING_CONFIG, MONITORING_CONFIG_KEY, readMonitoringConfig } from "../../../model/monitoring.ts";
import { configKey } from "../../../model/names.ts";
import { keyOf } from "../../../model/object.ts";
import type { Call, Kind } from "../../kind.ts";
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

/** What is wrong with the monitoring configuration is only a warning: the ClusterOperator says the same. */
async function warnOfMonitoringConfig({ data }: ConfigMap, { request }: Call): Promise<void> {
  const text = data?.[MONITORING_CONFIG_KEY];
  if (text === undefined) return request.warn(`data: only the key ${MONITORING_CONFIG_KEY} has an effect`);
  const { problems, ignored } = await readMonitoringConfig(text);
  for (const problem of problems) request.warn(`${problem}; no alerts are sent until this is mended`);
  for (const field of ignored) request.warn(`${field}: has no effect in Underway`);
}

export const configMapKind: Kind<ConfigMap> = {
  resource: ConfigMap,
  shortNames: ["cm"],

  validate(configMap, at, old, call) {
    const { metadata, data, binaryData } = configMap;
    validateSealed(configMap, at, old, ["data", "binaryData"]);
    const bytes =
      validateFiles(data, at.child("data"), "utf8") + validateFiles(binaryData, at.child("binaryData"), "base64");
    for (const key of Object.keys(data ?? {})) {
      if (getOwn(binaryData, key) !== undefined)
        at.child("data").index(key).invalid(key, "duplicate of key present in binaryData");
    }
    if (bytes > DATA_LIMIT_BYTES) at.index("").tooLong(DATA_LIMIT_BYTES);
    const isMonitorings =
      metadata.name === MONITORING_CONFIG.name && metadata.namespace === MONITORING_CONFIG.namespace;
    return isMonitorings ? warnOfMonitoringConfig(configMap, call) : undefined;
  },

  columns: [count("Data", ({ data, binaryData }) => Object.keys({ ...data, ...binaryData }).length), ageColumn],

  seeds: ({ settings }) => [
    { metadata: { ...CONSOLE_PUBLIC }, data: { consoleURL: consoleUrlAt(settings.publishedUrl) } },
  ],
  // The server's port or address may have changed.
  async start(context) {
    const consoleURL = consoleUrlAt(context.settings.publishedUrl);
    const stored = context.table(ConfigMap).get(keyOf(CONSOLE_PUBLIC));
    if (!stored || stored.data?.["consoleURL"] === consoleURL) return;
    await context.change(ConfigMap, CONSOLE_PUBLIC, (map) => void (map.data = { ...map.data, consoleURL }));
  },
};
