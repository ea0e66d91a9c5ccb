// The query parameters of logs and port forwarding, which the server and the agent both read.
import { Field, invalid } from "./field.ts";
import { badRequest } from "./status.ts";

export interface LogOptions {
  readonly follow: boolean;
  readonly previous: boolean;
  readonly timestamps: boolean;
  readonly sinceSeconds?: number;
  readonly sinceTime?: string;
  readonly tailLines?: number;
  readonly limitBytes?: number;
}

/** As upstream reads one: any value is true but `0` and `false`. */
export function flagOf(query: URLSearchParams, name: string): boolean {
  return !["0", "false"].includes(query.get(name)?.toLowerCase() ?? "0");
}

function integerOf(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (text === null) return undefined;
  if (!/^[-+]?\d{1,19}$/.test(text)) throw badRequest(`${name} must be an integer, not ${JSON.stringify(text)}`);
  return Math.min(Number(text), Number.MAX_SAFE_INTEGER);
}

export function parseLogOptions(query: URLSearchParams, podName: string): LogOptions {
  const options = {
    follow: flagOf(query, "follow"),
    previous: flagOf(query, "previous"),
    timestamps: flagOf(query, "timestamps"),
    sinceSeconds: integerOf(query, "sinceSeconds"),
    sinceTime: query.get("sinceTime") || undefined,
    tailLines: integerOf(query, "tailLines"),
    limitBytes: integerOf(query, "limitBytes"),
  };
  const { sinceTime, sinceSeconds } = options;
  if (sinceTime !== undefined && !(/^\d{4}-\d\d-\d\dT/.test(sinceTime) && Number.isFinite(Date.parse(sinceTime)))) {
    throw badRequest(`sinceTime must be an RFC 3339 time, not ${JSON.stringify(sinceTime)}`);
  }
  const at = new Field();
  at.child("tailLines").nonNegative(options.tailLines);
  for (const name of ["limitBytes", "sinceSeconds"] as const) {
    if ((options[name] ?? 1) < 1) at.child(name).invalid(options[name], "must be greater than 0");
  }
  if (sinceTime !== undefined && sinceSeconds !== undefined) {
    at.forbidden("at most one of `sinceTime` or `sinceSeconds` may be specified");
  }
  if (at.errors.length > 0) throw invalid({ group: "", kind: "PodLogOptions" }, podName, at.errors);
  return options;
}

export function parsePort(text: string): number {
  const port = /^\d{1,5}$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65_535) throw badRequest(`${JSON.stringify(text)} is not a port between 1 and 65535`);
  return port;
}

/** Each value of the parameter may list several ports. */
export function portsOf(query: URLSearchParams, name: string): number[] {
  return query.getAll(name).flatMap((list) => list.split(",").map(parsePort));
}
