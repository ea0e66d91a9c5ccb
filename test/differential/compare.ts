// What differs between two answers, once the values that each server makes up are masked.
import { equal, isJsonObject } from "../../src/model/json.ts";

/** Replaces the values that a server chose by itself. One that the request holds is the client's, and stays. */
export function masked(body, sent = "") {
  const mask = (value, label) => (sent.includes(JSON.stringify(value)) ? value : `<${label}>`);
  const { name, generateName } = body.metadata ?? {};
  const generatedName = generateName && name?.slice(0, -5) === generateName.slice(0, 58) ? name : undefined;
  const text = JSON.stringify(body, (key, value) => {
    if (key === "managedFields" && Array.isArray(value)) return byWriter(value);
    // Upstream's order is that of a hash table.
    if (/^(nonR|r)esourceRules$/.test(key) && "incomplete" in (body.status ?? {}))
      return value.map(textOfRule).toSorted();
    if (key === "nodePort" || key === "healthCheckNodePort") return value >= 30_000 ? mask(value, "port") : value;
    if (typeof value !== "string") return value;
    if (key === "resourceVersion" && /^\d+$/.test(value)) return "<version>";
    if (value === generatedName) return mask(value, "name");
    if (value.startsWith("X509SHA256=")) return "<certificate>";
    if (/^10\.96\.\d+\.\d+$/.test(value)) return mask(value, "address");
    if (/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(value)) return "<uid>";
    const isNow = /^\d{4}-\d\d-\d\dT/.test(value) && Math.abs(Date.parse(value) - Date.now()) < 86_400_000;
    return isNow ? "<now>" : value;
  });
  return JSON.parse(text.replace(/kube-api-access-[a-z\d]{5}/g, "kube-api-access-*"));
}

const textOfRule = (rule) => JSON.stringify(Object.entries(rule).toSorted());

/** The entries are in the order of their times, which two servers do not share. */
function byWriter(entries) {
  const writerOf = ({ manager, operation, apiVersion, subresource }) =>
    [manager, operation, apiVersion, subresource].filter(Boolean).join(" ");
  return Object.fromEntries(entries.map((entry) => [writerOf(entry), entry]));
}

function* unequalValues(upstream, underway, path) {
  const areLists = Array.isArray(upstream) && Array.isArray(underway) && upstream.length === underway.length;
  if (areLists || (isJsonObject(upstream) && isJsonObject(underway))) {
    for (const key of new Set([...Object.keys(upstream), ...Object.keys(underway)]))
      yield* unequalValues(upstream[key], underway[key], areLists ? `${path}[${key}]` : `${path}.${key}`);
  } else if (!equal(upstream, underway)) {
    yield { aspect: "object", at: path.slice(1), upstream, underway };
  }
}

/** The types of the causes of a refusal, by the field that they name. */
function causesOf({ details }) {
  const causes = {};
  for (const { field = "", reason } of masked(details?.causes ?? []))
    causes[field] = [...new Set([...(causes[field] ?? []), reason])].toSorted();
  return causes;
}

/** A list of `{aspect, at, upstream, underway}`, where the aspect is `outcome`, `cause` or `object`. */
export function differences(request, { upstream, underway }) {
  const outcome = ({ code, body }) => (code < 300 ? `${code}` : `${code} ${body.reason ?? ""}`.trim());
  if (outcome(upstream) !== outcome(underway))
    return [{ aspect: "outcome", at: "", upstream: outcome(upstream), underway: outcome(underway) }];
  if (upstream.code >= 300) {
    const found = unequalValues(causesOf(upstream.body), causesOf(underway.body), "");
    return [...found].map((difference) => ({ ...difference, aspect: "cause" }));
  }
  const sent = request.isPerServer ? "" : JSON.stringify(request.body);
  return [...unequalValues(masked(upstream.body, sent), masked(underway.body, sent), "")];
}
