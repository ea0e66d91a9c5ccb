// The downward API: what a pod may read about itself, in variables and in files.
import type { Container, Pod, ResourceFieldSelector } from "../../model/generated/core-v1.ts";
import { getOwn } from "../../model/json.ts";
import { allContainers } from "../../model/pod.ts";
import { compareQuantities, millisOf, unitsOf } from "../../model/quantity.ts";
import { Blocked, type Placement } from "./inputs.ts";

export function podField({ metadata, spec }: Pod, path: string, { hostIPs, podIPs }: Placement): string {
  const [, map, key] = /^metadata\.(labels|annotations)\['(.*)'\]$/s.exec(path) ?? [];
  if (key !== undefined) return getOwn(map === "labels" ? metadata.labels : metadata.annotations, key) ?? "";
  switch (path) {
    case "metadata.name":
      return metadata.name;
    case "metadata.namespace":
      return metadata.namespace ?? "";
    case "metadata.uid":
      return metadata.uid;
    case "metadata.labels":
      return formatMap(metadata.labels);
    case "metadata.annotations":
      return formatMap(metadata.annotations);
    case "spec.host":
    case "spec.nodeName":
      return spec.nodeName ?? "";
    case "spec.serviceAccountName":
      return spec.serviceAccountName ?? "";
    case "status.hostIP":
      return hostIPs[0] ?? "";
    case "status.hostIPs":
      return hostIPs.join(",");
    case "status.podIP":
      return podIPs[0] ?? "";
    case "status.podIPs":
      return podIPs.join(",");
    default:
      throw new Blocked("InvalidField", `unsupported fieldPath: ${path}`);
  }
}

function formatMap(map: Readonly<Record<string, string>> = {}): string {
  return Object.entries(map)
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => `${key}=${quote(value)}`)
    .join("\n");
}

const SHORT_ESCAPES: Readonly<Record<number, string>> = { 7: "a", 8: "b", 9: "t", 10: "n", 11: "v", 12: "f", 13: "r" };

/** Programs parse these files as Go string literals, which escape more than JSON does, and differently. */
function quote(text: string): string {
  const escaped = text.replace(/["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => {
    if (character === '"' || character === "\\") return `\\${character}`;
    const code = character.codePointAt(0) ?? 0;
    const [letter, digits] = code < 0x80 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${SHORT_ESCAPES[code] ?? letter + code.toString(16).padStart(digits, "0")}`;
  });
  return `"${escaped}"`;
}

/** A request or limit in units of the divisor, rounded up. An unset limit is the pod's, or else all that the node has. */
export function resourceField(
  pod: Pod,
  { containerName, resource, divisor }: ResourceFieldSelector,
  { allocatable }: Placement,
  own?: Container,
): string {
  const container = containerName ? allContainers(pod.spec).find(({ name }) => name === containerName) : own;
  if (!container) throw new Blocked("InvalidField", `container ${containerName ?? ""} not found`);
  const [, which, name] = /^(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)$/.exec(resource) ?? [];
  if (!name) throw new Blocked("InvalidField", `unsupported container resource : ${resource}`);
  const sources =
    which === "limits"
      ? [container.resources?.limits, pod.spec.resources?.limits, allocatable]
      : [container.resources?.requests];
  const amount = sources.map((source) => source?.[name]).find(isSet);
  const valueOf = name === "cpu" ? millisOf : unitsOf;
  return String(Math.ceil(valueOf(amount) / valueOf(isSet(divisor) ? divisor : "1")));
}

function isSet(quantity: string | undefined): boolean {
  return compareQuantities(quantity, "0") !== 0;
}
