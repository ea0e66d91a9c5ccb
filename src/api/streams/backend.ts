import type { OutgoingHttpHeaders } from "node:http";
import type { ConnectionOptions } from "node:tls";
import type { Reach } from "../../model/dial.ts";
import { Node } from "../../model/generated/core-v1.ts";
import { isFakeNode } from "../../model/nodes.ts";
import { notFound, statusError } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";

/** Where a request is sent on to, and any headers that are added for it. */
export type Backend = { readonly host: string; readonly port: number; readonly headers?: OutgoingHttpHeaders } & (
  | { readonly scheme: "http" | "https"; readonly tls?: ConnectionOptions; readonly reach?: Reach }
  /** HTTPS, with the server's own certificate shown and the node's checked. */
  | { readonly scheme: "agent"; readonly nodeName: string }
);

const ADDRESS_TYPES = ["InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"];
const USUAL_AGENT_PORT = 10_250;

export function agentOf(node: Node): Backend {
  const {
    metadata: { name },
    status,
  } = node;
  if (isFakeNode(node)) {
    throw statusError(
      "BadRequest",
      `node "${name}" is fake: it runs no containers, so there are no logs and nothing to connect to`,
    );
  }
  const [address] = ADDRESS_TYPES.flatMap((type) => status?.addresses?.filter((known) => known.type === type) ?? []);
  if (!address) throw statusError("ServiceUnavailable", `node "${name}" has not reported an address`);
  const port = status?.daemonEndpoints?.kubeletEndpoint?.Port || USUAL_AGENT_PORT;
  return { scheme: "agent", nodeName: name, host: address.address, port };
}

export function agentNamed(nodeName: string, context: ApiContext): Backend {
  const node = context.table(Node).get(nodeName);
  if (!node) throw notFound(Node, nodeName);
  return agentOf(node);
}
