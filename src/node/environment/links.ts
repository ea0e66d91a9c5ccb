import type { Pod, Service } from "../../model/generated/core-v1.ts";
import type { EnvironmentInputs } from "./inputs.ts";

/** The variables that announce the API's Service, and unless the pod declines, the Services of its namespace. */
export function serviceLinks(pod: Pod, inputs: Pick<EnvironmentInputs, "services">): Map<string, string> {
  const api = inputs.services("default").filter(({ metadata }) => metadata.name === "kubernetes");
  const neighbours = pod.spec.enableServiceLinks === false ? [] : inputs.services(pod.metadata.namespace ?? "");
  const byName = new Map([...api, ...neighbours].filter(hasAddress).map((service) => [service.metadata.name, service]));
  return new Map([...byName.values()].flatMap(linksOf));
}

function hasAddress({ spec }: Service): boolean {
  return !!spec?.clusterIP && spec.clusterIP !== "None";
}

function linksOf({ metadata, spec }: Service): [string, string][] {
  const prefix = shout(metadata.name);
  const address = spec?.clusterIP ?? "";
  const host = address.includes(":") ? `[${address}]` : address;
  const links: [string, string][] = [[`${prefix}_SERVICE_HOST`, address]];
  for (const [position, { name, port, protocol = "TCP" }] of (spec?.ports ?? []).entries()) {
    const scheme = protocol.toLowerCase();
    const url = `${scheme}://${host}:${port}`;
    const link = `${prefix}_PORT_${port}_${protocol}`;
    if (position === 0) links.push([`${prefix}_SERVICE_PORT`, `${port}`], [`${prefix}_PORT`, url]);
    if (name) links.push([`${prefix}_SERVICE_PORT_${shout(name)}`, `${port}`]);
    links.push([link, url], [`${link}_PROTO`, scheme], [`${link}_PORT`, `${port}`], [`${link}_ADDR`, address]);
  }
  return links;
}

function shout(name: string): string {
  return name.toUpperCase().replaceAll("-", "_");
}
