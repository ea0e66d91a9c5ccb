// The process of a local node's agent. It starts inside the node's namespaces.
import { mkdirSync } from "node:fs";
import { Client } from "../client/client.ts";
import { httpTransport } from "../client/http.ts";
import { addressIn, parseCidr } from "../model/ip.ts";
import { startAgent } from "../node/agent.ts";
import type { NodeSettings } from "../node/settings.ts";
import { credentialOf } from "./credentials.ts";
import { type Daemon, runDaemon } from "./daemon.ts";
import { furnishNode } from "./node-mounts.ts";
import { AGENT_PORT, FABRIC_API_PORT, serverAddress } from "./settings.ts";
import { descriptorPath, Inherited } from "./supervisor.ts";

const MAX_PODS = 250;

function nodeSettings({ name, dir, settings, credentials }: Daemon): NodeSettings {
  const node = settings.nodes.find((candidate) => candidate.name === name);
  if (!node) throw new Error(`${dir.settings} has no node called ${name}`);
  const { profile, clusterCidr, serviceCidr, clusterDomain } = settings;
  return {
    ...node,
    profile,
    dir: dir.node(name),
    imageDir: dir.images,
    port: AGENT_PORT,
    clusterCidr,
    serviceCidr,
    dnsAddress: addressIn(parseCidr(serviceCidr), 10),
    clusterDomain,
    cgroup: `${dir.cgroupName()}/${name}`,
    maxPods: MAX_PODS,
    credentials: { caCert: credentials.ca.cert, ...credentialOf(credentials, name) },
  };
}

await runDaemon(async (daemon) => {
  const { clock, log, signal } = daemon;
  const settings = nodeSettings(daemon);
  mkdirSync(settings.dir, { recursive: true, mode: 0o700 });
  await furnishNode(settings.name, settings.dir, settings.cgroup);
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
  });
});
