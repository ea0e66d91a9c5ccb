// What the agent that publishes a LoadBalancer Service and the controller that announces it agree on.
import { isConditionTrue } from "./conditions.ts";
import type { Node, Service } from "./generated/core-v1.ts";
import { isJsonObject } from "./json.ts";
import { isKnownDown } from "./nodes.ts";

export const LOOPBACK = "127.0.0.1";

/** On a Node it holds a PublishedReport. On a Service, its PublishedPorts, unless they are its own on the loopback. */
export const PUBLISHED_PORTS = "underway.dev/published-ports";

/** On a Node, the address at which it publishes, if not its machine's loopback. */
export const PUBLISHED_AT = "underway.dev/published-at";

/** From a Service's port to the published one, as in `{"80": 41234}`. */
export type PublishedPorts = Readonly<Record<string, number>>;

/** By the Service's uid. */
export type PublishedReport = Readonly<Record<string, PublishedPorts>>;

/** A Service that names a class is some other load balancer's. */
export function isPublishable({ spec }: Service): boolean {
  return spec?.type === "LoadBalancer" && !spec.loadBalancerClass;
}

export function canPublish(node: Node): boolean {
  return isConditionTrue(node.status?.conditions, "Ready") && !isKnownDown(node);
}

export function tcpPortsOf({ spec }: Service): number[] {
  return (spec?.ports ?? []).filter(({ protocol = "TCP" }) => protocol === "TCP").map(({ port }) => port);
}

/** Leaves out whatever is not well formed, since anyone who may edit a Node can write there. */
export function parseReport({ metadata }: Node): PublishedReport {
  let report: unknown;
  try {
    report = JSON.parse(metadata.annotations?.[PUBLISHED_PORTS] ?? "{}");
  } catch {
    return {};
  }
  const isWellFormed = (entry: [string, unknown]): entry is [string, PublishedPorts] =>
    isJsonObject(entry[1]) && Object.values(entry[1]).every(Number.isInteger);
  return isJsonObject(report) ? Object.fromEntries(Object.entries(report).filter(isWellFormed)) : {};
}
