import type { Pod } from "../../model/generated/core-v1.ts";
import { allContainers } from "../../model/pod.ts";
import { badRequest } from "../../model/status.ts";
import { flagOf, parseLogOptions, portsOf } from "../../model/stream-options.ts";
import { text, type ApiResponse } from "../exchange.ts";
import type { Call, ConnectSubresource } from "../kind.ts";
import { agentNamed } from "./backend.ts";

export const podLog: ConnectSubresource<Pod> = {
  type: "connect",
  kind: "Pod",
  verbs: ["get"],
  connect(pod, _rest, call) {
    const { query } = call.request;
    const options = parseLogOptions(query, pod.metadata.name);
    const path = `/containerLogs/${containerPath(pod, query)}?${queryOf(options)}`;
    if (!pod.spec.nodeName) return text("", 204);
    const agent = agentNamed(pod.spec.nodeName, call.context);
    return { type: "raw", serve: async (client) => (await import("./log.ts")).relayLog(client, agent, path, call) };
  },
};

export const podExec = remoteCommand("exec", "PodExecOptions");
export const podAttach = remoteCommand("attach", "PodAttachOptions");

function remoteCommand(action: "exec" | "attach", kind: string): ConnectSubresource<Pod> {
  const commandOf = (query: URLSearchParams): string[] | undefined =>
    action === "exec" ? query.getAll("command") : undefined;
  return {
    type: "connect",
    kind,
    verbs: ["create", "get"],
    options: ({ query }) => ({
      ...Object.fromEntries(
        ["stdin", "stdout", "stderr", "tty"].map((name) => [name, flagOf(query, name) || undefined]),
      ),
      container: query.get("container") || undefined,
      command: commandOf(query),
    }),
    connect(pod, _rest, call) {
      const { query } = call.request;
      const flag = (name: string): 1 | undefined => (flagOf(query, name) ? 1 : undefined);
      const streams = { input: flag("stdin"), output: flag("stdout"), error: flag("stderr"), tty: flag("tty") };
      const path = `/${action}/${containerPath(pod, query)}?${queryOf({ ...streams, command: commandOf(query) })}`;
      return upgradeAtAgent(pod, path, call);
    },
  };
}

export const podPortForward: ConnectSubresource<Pod> = {
  type: "connect",
  kind: "PodPortForwardOptions",
  verbs: ["create", "get"],
  options: ({ query }) => (query.has("ports") ? { ports: portsOf(query, "ports") } : {}),
  connect(pod, _rest, call) {
    const { namespace, name } = pod.metadata;
    const query = queryOf({ port: portsOf(call.request.query, "ports") });
    return upgradeAtAgent(pod, `/portForward/${namespace}/${name}?${query}`, call);
  },
};

/** The agent speaks the protocol; the server only passes bytes. */
function upgradeAtAgent({ metadata, spec }: Pod, path: string, call: Call): ApiResponse {
  if (!spec.nodeName) throw badRequest(`pod ${metadata.name} does not have a host assigned`);
  const agent = agentNamed(spec.nodeName, call.context);
  return {
    type: "raw",
    async serve(client) {
      if (!client.upgrade) throw badRequest("Upgrade request required");
      const { relayUpgrade, refusalOf } = await import("./relay.ts");
      const refusal = await relayUpgrade(client, agent, path, call);
      if (refusal) throw await refusalOf(refusal);
    },
  };
}

function containerPath({ metadata: { namespace, name }, spec }: Pod, query: URLSearchParams): string {
  const names = allContainers(spec).map((container) => container.name);
  const container = query.get("container") || (spec.containers.length === 1 ? spec.containers[0]?.name : undefined);
  if (container === undefined) {
    throw badRequest(`a container name must be specified for pod ${name}, choose one of: [${names.join(" ")}]`);
  }
  if (!names.includes(container)) throw badRequest(`container ${container} is not valid for pod ${name}`);
  return `${namespace}/${name}/${container}`;
}

/** Leaves out what is undefined or false, and repeats the name for each item of a list. */
export function queryOf(options: object): URLSearchParams {
  const given = Object.entries(options).filter(([, value]) => value !== undefined && value !== false);
  return new URLSearchParams(
    given.flatMap(([name, value]) => [value].flat().map((item): [string, string] => [name, String(item)])),
  );
}
