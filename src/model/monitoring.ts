// OpenShift's configuration of cluster monitoring. The part of it that names Alertmanagers has an effect here.
import { parseYaml } from "./documents.ts";
import { durationMs } from "./duration.ts";
import { Field } from "./field.ts";
import { isJsonObject, type JsonObject } from "./json.ts";
import { messageOf } from "./log.ts";

export const MONITORING_CONFIG = { namespace: "openshift-monitoring", name: "cluster-monitoring-config" };
export const MONITORING_CONFIG_KEY = "config.yaml";

/** The condition of the ClusterOperator `monitoring` that says why alerts do not reach an Alertmanager. */
export const ALERT_DELIVERY_WAITING = "AlertDeliveryWaiting";

const USUAL_TIMEOUT = "10s";

/** A key of a Secret in the configuration's namespace. */
export interface SecretKey {
  readonly name: string;
  readonly key: string;
}

export const SECRET_PARTS = ["token", "username", "password", "ca", "cert", "key"] as const;
export type SecretPart = (typeof SECRET_PARTS)[number];

export interface AlertmanagerConfig {
  /** Where it takes alerts. */
  readonly url: string;
  readonly timeoutMs: number;
  readonly serverName?: string;
  readonly insecureSkipVerify?: boolean;
  readonly secrets: Readonly<Partial<Record<SecretPart, SecretKey>>>;
}

export interface MonitoringConfig {
  readonly alertmanagers: readonly AlertmanagerConfig[];
  /** Added to every alert that is sent. */
  readonly externalLabels: Readonly<Record<string, string>>;
  /** With any of these, there are no Alertmanagers. */
  readonly problems: readonly string[];
  /** The paths of the fields that have no effect. */
  readonly ignored: readonly string[];
}

export const NO_MONITORING_CONFIG: MonitoringConfig = {
  alertmanagers: [],
  externalLabels: {},
  problems: [],
  ignored: [],
};

export async function readMonitoringConfig(text: string): Promise<MonitoringConfig> {
  let document: unknown;
  try {
    document = text.trim() ? (await parseYaml(text)).value : undefined;
  } catch (error) {
    return { ...NO_MONITORING_CONFIG, problems: [messageOf(error)] };
  }
  const root = new Field();
  const at = root.child("prometheusK8s");
  const { prometheusK8s, ...others } = mapAt(document, new Field(MONITORING_CONFIG_KEY, root.errors));
  const { additionalAlertmanagerConfigs, externalLabels, ...rest } = mapAt(prometheusK8s, at);
  const list = at.child("additionalAlertmanagerConfigs");
  const config = {
    alertmanagers: listAt(additionalAlertmanagerConfigs, list).flatMap((entry, index) =>
      readAlertmanagers(entry, list.index(index)),
    ),
    externalLabels: readLabels(externalLabels, at.child("externalLabels")),
  };
  return {
    ...(root.errors.length > 0 ? NO_MONITORING_CONFIG : config),
    problems: root.errors.map(({ field, message }) => `${field}: ${message}`),
    ignored: [...Object.keys(others), ...Object.keys(rest).map((name) => at.child(name).path)],
  };
}

function readAlertmanagers(value: unknown, at: Field): AlertmanagerConfig[] {
  const known = "apiVersion basicAuth bearerToken pathPrefix scheme staticConfigs timeout tlsConfig";
  const entry = mapAt(value, at, known);
  const text = (name: string): string | undefined => textAt(entry[name], at.child(name));
  const scheme = text("scheme") ?? "http";
  at.child("scheme").oneOf(scheme, ["http", "https"]);
  at.child("apiVersion").oneOf(text("apiVersion"), ["v2"]);
  const timeout = text("timeout") ?? USUAL_TIMEOUT;
  const timeoutMs = durationMs(timeout) ?? 0;
  if (timeoutMs === 0) at.child("timeout").invalid(timeout, "must be a duration, such as 30s");
  if (entry["tlsConfig"] && scheme === "http") at.child("tlsConfig").forbidden("needs the scheme https");
  const access = readAccess(entry, at);
  const path = [text("pathPrefix") ?? "", "api/v2/alerts"].flatMap((part) => part.split("/")).filter(Boolean);

  const addresses = listAt(entry["staticConfigs"], at.child("staticConfigs"));
  if (addresses.length === 0) at.child("staticConfigs").required("at least one HOST:PORT");
  return addresses.flatMap((address, index) => {
    const isBare = typeof address === "string" && /^[^/@?#\s]+$/.test(address);
    const url = isBare ? URL.parse(`${scheme}://${address}`) : null;
    // It is not quoted, since it may hold a password.
    if (!url) at.child("staticConfigs").index(index).forbidden("must be HOST or HOST:PORT, and no more");
    else url.pathname = path.join("/");
    return url ? [{ url: url.href, timeoutMs, ...access }] : [];
  });
}

function readAccess(entry: JsonObject, at: Field): Omit<AlertmanagerConfig, "url" | "timeoutMs"> {
  const [tlsAt, basicAt] = [at.child("tlsConfig"), at.child("basicAuth")];
  const tls = mapAt(entry["tlsConfig"], tlsAt, "ca cert insecureSkipVerify key serverName");
  const basic = mapAt(entry["basicAuth"], basicAt, "password username");
  const secrets = {
    token: secretKeyAt(entry["bearerToken"], at.child("bearerToken")),
    username: secretKeyAt(basic["username"], basicAt.child("username")),
    password: secretKeyAt(basic["password"], basicAt.child("password")),
    ca: secretKeyAt(tls["ca"], tlsAt.child("ca")),
    cert: secretKeyAt(tls["cert"], tlsAt.child("cert")),
    key: secretKeyAt(tls["key"], tlsAt.child("key")),
  };
  if (!secrets.username !== !secrets.password) basicAt.required("both username and password");
  if (secrets.username && secrets.token) basicAt.forbidden("may not be set together with bearerToken");
  if (!secrets.cert !== !secrets.key) tlsAt.required("both cert and key");
  tlsAt.child("insecureSkipVerify").oneOf(tls["insecureSkipVerify"] ?? undefined, [true, false]);
  const serverName = textAt(tls["serverName"], tlsAt.child("serverName"));
  return { secrets, serverName, insecureSkipVerify: tls["insecureSkipVerify"] === true };
}

function readLabels(value: unknown, at: Field): Record<string, string> {
  const entries = Object.entries(mapAt(value, at)).flatMap(([name, label]) => {
    if (!/^(?!__)[a-z_]\w*$/i.test(name)) at.invalid(name, "must be the name of a Prometheus label");
    const text = textAt(label, at.index(name));
    return text ? [[name, text] as const] : [];
  });
  return Object.fromEntries(entries);
}

function secretKeyAt(value: unknown, at: Field): SecretKey | undefined {
  if (value === undefined || value === null) return undefined;
  // What stands here by mistake is likely to be the secret itself, and so is never quoted.
  const { name, key } = isJsonObject(value) ? value : {};
  if (typeof name === "string" && typeof key === "string" && name && key) return { name, key };
  at.required("the name and the key of a Secret");
  return undefined;
}

/** `known` lists the only fields that it may have. */
function mapAt(value: unknown, at: Field, known?: string): JsonObject {
  if (value === undefined || value === null) return {};
  if (!isJsonObject(value)) at.forbidden("must be a map");
  const map = isJsonObject(value) ? value : {};
  if (known) for (const name of Object.keys(map)) at.oneOf(name, known.split(" "));
  return map;
}

function listAt(value: unknown, at: Field): unknown[] {
  if (value !== undefined && value !== null && !Array.isArray(value)) at.forbidden("must be a list");
  return Array.isArray(value) ? value : [];
}

function textAt(value: unknown, at: Field): string | undefined {
  if (value !== undefined && value !== null && typeof value !== "string") at.wrongType(value, "must be a string");
  return (typeof value === "string" && value) || undefined;
}
