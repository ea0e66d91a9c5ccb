// The process of a local node's agent. It starts inside the node's namespaces.
import { mkdirSync } from "node:fs";
import { Client } from "../client/client.ts";
import { httpTransport } from "../client/http.ts";
import { startAgent } from "../node/agent.ts";
import { hideHybridControllers } from "../node/runtime/choice.ts";
import type { NodeSettings } from "../node/settings.ts";
import { credentialOf } from "./credentials.ts";
import { type Daemon, exitToRestart, runDaemon } from "./daemon.ts";
import { furnishNode } from "./node-mounts.ts";
import { nodeSettings } from "./node-settings.ts";
import { settleAgent } from "./rootless/inside.ts";
import { localRouterSettings } from "./router.ts";
import { FABRIC_API_PORT, serverAddress } from "./settings.ts";
import { descriptorPath, Inherited } from "./supervisor.ts";

function localSettings({ name, dir, settings, credentials }: Daemon): NodeSettings {
  const node = settings.nodes.find((candidate) => candidate.name === name);
  if (!node) throw new Error(`${dir.settings} has no node called ${name}`);
  return nodeSettings(dir, name, settings, node, { caCert: credentials.ca.cert, ...credentialOf(credentials, name) });
}

void runDaemon(async (daemon) => {
  const { clock, log, signal } = daemon;
  const settings = { ...localSettings(daemon), router: localRouterSettings(daemon) };
  mkdirSync(settings.dir, { recursive: true, mode: 0o700 });
  if (daemon.settings.rootless) await settleAgent(daemon.dir, daemon.name);
  else await furnishNode(settings.name, settings.dir, settings.cgroup).then(hideHybridControllers);
  const server = `https://${serverAddress(daemon.settings)}:${FABRIC_API_PORT}`;
  const connect = (): Client => new Client(httpTransport({ server, ...settings.credentials, userAgent: "kubelet" }));
  const hostNetworkNamespace = descriptorPath(Inherited.agent.hostNamespace);
  await startAgent({
    settings,
    client: connect(),
    heartbeatClient: connect(),
    clock,
    log,
    signal,
    hostNetworkNamespace,
    restart: () => exitToRestart(log),
  });
});
