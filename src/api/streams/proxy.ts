// Where the `proxy` subresources lead. Their names have the form `[scheme:]name[:port]`.
import { isIP } from "node:net";
import { localSortOf } from "../../model/dial.ts";
import { Endpoints, Pod, type EndpointAddress, type Node, type Service } from "../../model/generated/core-v1.ts";
import { keyOf, type KubeObject } from "../../model/object.ts";
import { badRequest, statusError } from "../../model/status.ts";
import { parsePort } from "../../model/stream-options.ts";
import type { ApiContext } from "../context.ts";
import type { ConnectSubresource } from "../kind.ts";
import { agentOf, type Backend } from "./backend.ts";

interface Wanted {
  readonly scheme: "http" | "https";
  readonly name: string;
  /** A number, or for a service also a name. Empty if none is given. */
  readonly port: string;
}

function parseName(segment: string): Wanted {
  const parts = segment.split(":");
  const scheme = (parts.length === 3 && parts.shift()) || "http";
  const [name, port = ""] = parts;
  if (!name || parts.length > 2 || (scheme !== "http" && scheme !== "https")) {
    throw badRequest(`invalid proxy request ${JSON.stringify(segment)}: expected [http:|https:]name[:port]`);
  }
  return { scheme, name, port };
}

function proxy<T extends KubeObject>(
  kind: string,
  locate: (target: T, wanted: Wanted, context: ApiContext) => Backend,
): ConnectSubresource<T> {
  return {
    type: "connect",
    kind,
    verbs: ["create", "delete", "get", "patch", "update"],
    options: (_request, rest) => (rest ? { path: rest } : {}),
    objectName: (segment) => parseName(segment).name,
    connect(target, rest, call) {
      const { path } = call.request;
      const prefix = path.slice(0, path.length - rest.length).replace(/\/$/, "");
      const backend = locate(target, parseName(decodeURIComponent(prefix.split("/").at(-2) ?? "")), call.context);
      if (backend.scheme !== "agent" && !isOutward(backend.host)) throw badRequest("address not allowed");
      return {
        type: "raw",
        serve: async (client) => (await import("./forward.ts")).forward(client, backend, prefix, call),
      };
    },
  };
}

/** Whoever writes an object's status must not reach the server's own loopback, or a cloud's metadata service, by it. */
function isOutward(address: string): boolean {
  return isIP(address) !== 0 && !localSortOf(address);
}

export const podProxy = proxy<Pod>("PodProxyOptions", ({ spec, status }, { scheme, port }) => {
  const declared = spec.containers.flatMap(({ ports = [] }) => ports)[0]?.containerPort;
  const usual = scheme === "https" ? 443 : 80;
  return { scheme, host: status?.podIP ?? "", port: port ? parsePort(port) : (declared ?? usual) };
});

export const nodeProxy = proxy<Node>("NodeProxyOptions", (node, { scheme, port }) => {
  const agent = agentOf(node);
  return !port || parsePort(port) === agent.port ? agent : { scheme, host: agent.host, port: parsePort(port) };
});

export const serviceProxy = proxy<Service>("ServiceProxyOptions", ({ metadata, spec }, { scheme, port }, context) => {
  const numbered = spec.ports?.find((candidate) => String(candidate.port) === port);
  if (!numbered && /^\d+$/.test(port)) {
    throw statusError("ServiceUnavailable", `no service port ${port} found for service "${metadata.name}"`);
  }
  const portName = numbered ? (numbered.name ?? "") : port;
  // Anyone who may write Endpoints can put any address there, so only those of the namespace's own pods count.
  const isOfPod = ({ ip, targetRef }: EndpointAddress): boolean => {
    const pod = context.table(Pod).get(keyOf({ namespace: metadata.namespace, name: targetRef?.name ?? "" }));
    return pod?.status?.podIP === ip || (pod?.status?.podIPs?.some((known) => known.ip === ip) ?? false);
  };
  const subsets = context.table(Endpoints).get(keyOf(metadata))?.subsets ?? [];
  const backends = subsets.flatMap(({ addresses = [], ports = [] }) =>
    ports
      .filter(({ name = "" }) => name === portName)
      .flatMap((served) => addresses.filter(isOfPod).map(({ ip }) => ({ scheme, host: ip, port: served.port }))),
  );
  const backend = backends[Math.floor(Math.random() * backends.length)];
  if (backend) return backend;
  const name = port ? `${metadata.name}:${port}` : metadata.name;
  throw statusError("ServiceUnavailable", `no endpoints available for service "${name}"`);
});
