// A dump as one small text: its own layout, with an object on each line, and without what no explainer reads.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { formatSections } from "./scenario.ts";

const DULL_KINDS =
  /^((Cluster)?Role(Binding)?|APIGroupDiscovery|FlowSchema|PriorityLevelConfiguration|IPAddress|ServiceCIDR|OAuth.*|SecurityContextConstraints)$/;
const DULL_NAMES = /^(kube-root-ca\.crt|openshift-service-ca\.crt)$/;
const DULL_EVENTS = /^(Created|NodeHas(Sufficient.*|NoDiskPressure)|NodeAllocatableEnforced|RegisteredNode)$/;
const DULL_FIELDS = new Set([
  "kubectl.kubernetes.io/last-applied-configuration",
  "fieldsV1",
  "resourceVersion",
  "openAPIV3Schema",
  "caBundle",
  "machineID",
  "systemUUID",
  "bootID",
  "kernelVersion",
  "attachmentMetadata",
  "terminationMessagePath",
  "terminationMessagePolicy",
]);
const LOG_LINES = 40;

/** `others` are the namespaces of the scenarios that ran beside this one, `own`. */
export function trimDump(dir, own, others) {
  const isForeign = (path) => path.split(/[/.]/).some((part) => others.includes(part));
  // An empty list proves an absence, but outside the scenario's namespace few of those matter.
  const isIdle = (path, text) =>
    text.endsWith('"items":[]}\n') &&
    path.startsWith("namespaces/") &&
    !path.startsWith(`namespaces/${own}/`) &&
    !/\/(pods|deployments|imagestreams)\.yaml$/.test(path);
  const files = readdirSync(dir, { recursive: true })
    .filter((path) => statSync(join(dir, path)).isFile() && !path.endsWith(".html") && !isForeign(path))
    .filter((path) => !path.startsWith("namespaces/openshift/image.openshift.io/"))
    .toSorted()
    .map((path) => [path, trimFile(path, readFileSync(join(dir, path), "utf8"), others)]);
  return formatSections(files.filter(([path, text]) => text && !isIdle(path, text)));
}

function trimFile(path, text, others) {
  if (!/\.(ya?ml|json)$/.test(path))
    return text.trim() && `${text.trimEnd().split("\n").slice(-LOG_LINES).join("\n")}\n`;
  const document = path.endsWith(".json") ? JSON.parse(text) : parse(text);
  if (!document || DULL_KINDS.test(document.kind?.replace(/List$/, ""))) return "";
  if (!("items" in document)) return isKept(document, others) ? `${lineOf(document)}\n` : "";
  const items = (document.items ?? []).filter((item) => isKept(item, others)).map((item) => `\n${lineOf(item)}`);
  return `${JSON.stringify({ apiVersion: document.apiVersion, kind: document.kind }).slice(0, -1)},"items":[${items}]}\n`;
}

function isKept({ kind, metadata = {}, reason, spec }, others) {
  if (kind === "APIService" && !spec?.service) return false;
  if (others.includes(kind === "Namespace" ? metadata.name : metadata.namespace)) return false;
  return !DULL_KINDS.test(kind) && !DULL_EVENTS.test(reason);
}

function lineOf(object) {
  const isBlanked = object.kind === "Secret" || DULL_NAMES.test(object.metadata?.name);
  const data = isBlanked && object.data && Object.fromEntries(Object.keys(object.data).map((key) => [key, ""]));
  return JSON.stringify(data ? { ...object, data } : object, (key, value) =>
    DULL_FIELDS.has(key) ? undefined : value,
  );
}
