// Counts and times the requests that come over HTTPS. Each label's value is one that the server knows, never the client's own.
import { STATUS_CODES } from "node:http";
import { getOwn } from "../../model/json.ts";
import {
  counter,
  type Family,
  gauge,
  Histogram,
  histogram,
  type Labels,
  type Sample,
  summed,
} from "../../model/prometheus.ts";
import { type ApiContext, perServer } from "../context.ts";
import type { ApiRequest } from "../exchange.ts";
import { kindKey } from "../kind.ts";
import { type Route, routeOf } from "../route.ts";

const BOUNDS = [0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60];
const METHODS = new Set(["GET", "POST", "PUT", "PATCH", "DELETE"]);
const NAMED_PATHS = new Set(["/healthz", "/livez", "/metrics", "/readyz", "/version"]);
const READS = new Set(["GET", "LIST", "WATCH"]);

type Asked = Pick<ApiRequest, "method" | "path" | "query" | "headers">;

interface Series {
  readonly labels: Labels & { readonly verb: string };
  readonly isDryRun: boolean;
  /** By status code. */
  readonly counts: Map<number, number>;
  durations?: Histogram;
  open: number;
}

/** By `kindKey`, which is empty for whatever names no served kind, and then by the other labels. */
const seriesOf = perServer((context) => {
  const byKind = new Map<string, Map<string, Series>>();
  context.kinds.subscribe((key, kind) => kind ?? byKind.delete(key));
  return byKind;
});

/** Begins to measure a request. The function that it returns is to be called once, with the answer's status code. */
export function measureRequest(asked: Asked, context: ApiContext): (code: number) => void {
  const beganAtMs = performance.now();
  const series = seriesFor(asked, context);
  series.open++;
  return (answered) => {
    // A proxy's backend may answer with any number.
    const code = answered in STATUS_CODES ? answered : answered - (answered % 100);
    series.open--;
    series.counts.set(code, (series.counts.get(code) ?? 0) + 1);
    // Upstream does not time these either. A stranger could otherwise fill every scrape with histograms.
    if (code === 401 || code === 403) return;
    (series.durations ??= new Histogram(BOUNDS)).observe((performance.now() - beganAtMs) / 1000);
  };
}

function seriesFor(asked: Asked, context: ApiContext): Series {
  const route = readableRoute(asked);
  const named = route ? kindKey({ group: route.group, version: route.version, plural: route.resource }) : "";
  const kind = context.kinds.get(named);
  const declared = route?.subresource ? getOwn(kind?.subresources, route.subresource) : undefined;
  const subresource = (declared && route?.subresource) ?? (NAMED_PATHS.has(asked.path) ? asked.path : "");
  const verb = declared?.type === "connect" ? "CONNECT" : verbOf(asked, route);
  const scope = scopeOf(route);
  const isDryRun = !READS.has(verb) && asked.query.has("dryRun");

  const byKind = seriesOf(context);
  const [outer, inner] = [kind ? named : "", `${verb} ${scope} ${subresource} ${isDryRun}`];
  const known = byKind.get(outer)?.get(inner);
  if (known) return known;
  const { group = "", version = "", plural: resource = "" } = kind?.resource ?? {};
  const labels = { component: route ? "apiserver" : "", group, resource, scope, subresource, verb, version };
  const series: Series = { labels, isDryRun, counts: new Map(), open: 0 };
  byKind.set(outer, (byKind.get(outer) ?? new Map<string, Series>()).set(inner, series));
  return series;
}

function readableRoute(asked: Asked): Route | undefined {
  try {
    return routeOf(asked);
  } catch {
    return undefined;
  }
}

function verbOf({ method, headers }: Asked, route: Route | undefined): string {
  if (route?.verb === "list") return "LIST";
  if (route?.verb === "watch") return "WATCH";
  if (method === "PATCH" && headers["content-type"]?.includes("apply-patch")) return "APPLY";
  return METHODS.has(method) ? method : "other";
}

function scopeOf(route: Route | undefined): string {
  if (!route) return "";
  if (route.name || route.verb === "create") return "resource";
  return route.namespace ? "namespace" : "cluster";
}

function isLongRunning({ labels: { verb } }: Series): boolean {
  return verb === "WATCH" || verb === "CONNECT";
}

export function requestMetrics(context: ApiContext): Family[] {
  const all = [...seriesOf(context).values()].flatMap((series) => [...series.values()]);
  const brief = all.filter((series) => !isLongRunning(series));
  const withDryRun = ({ labels, isDryRun }: Series): Labels => ({ ...labels, dry_run: isDryRun ? "All" : "" });
  const inFlight = (kind: string, value: number): Sample => ({ labels: { request_kind: kind }, value });
  return [
    counter(
      "apiserver_request_total",
      "Requests over HTTPS that have ended.",
      all.flatMap((series) =>
        Array.from(series.counts, ([code, value]) => ({ labels: { code: `${code}`, ...withDryRun(series) }, value })),
      ),
    ),
    histogram(
      "apiserver_request_duration_seconds",
      "The time from a request's arrival to the end of its answer.",
      all.flatMap((series) => series.durations?.samples(withDryRun(series)) ?? []),
    ),
    histogram(
      "apiserver_request_sli_duration_seconds",
      "The same time, without watches, streams and dry runs.",
      brief.flatMap(({ durations, labels, isDryRun }) => (durations && !isDryRun ? durations.samples(labels) : [])),
    ),
    gauge(
      "apiserver_current_inflight_requests",
      "Requests that are being served, without watches and streams.",
      summed([
        inFlight("mutating", 0),
        inFlight("readOnly", 0),
        ...brief.map(({ labels, open }) => inFlight(READS.has(labels.verb) ? "readOnly" : "mutating", open)),
      ]),
    ),
    gauge(
      "apiserver_longrunning_requests",
      "Watches and streams that are open.",
      summed(all.filter(isLongRunning).map(({ labels, open }) => ({ labels, value: open }))),
    ),
  ];
}
