// The agent of one node. It wires the node's parts together, and needs no API to bring back the pods that it had.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Client } from "../client/client.ts";
import { Informers } from "../client/informers.ts";
import { openCgroup } from "../linux/cgroups.ts";
import { dialFrom } from "../linux/sockets.ts";
import type { Clock } from "../model/clock.ts";
import { Service } from "../model/generated/core-v1.ts";
import type { Log } from "../model/log.ts";
import { Registry } from "../model/prometheus.ts";
import type { ReadonlyTable } from "../model/table.ts";
import { SPANS_PATH } from "../model/timeline.ts";
import { runController } from "../reconcile/loop.ts";
import { startStorage } from "./claims/index.ts";
import { DiskCopies } from "./copies.ts";
import { clusterSources } from "./images/sources.ts";
import { openImages } from "./images/store.ts";
import { startNetwork } from "./network/index.ts";
import { startPods } from "./pods/index.ts";
import { workloadsOf } from "./pods/workloads.ts";
import { Gauge } from "./pressure/gauge.ts";
import { watchPressure } from "./pressure/index.ts";
import { keepLease, RENEW_EVERY_MS } from "./registration/lease.ts";
import { describeMachine } from "./registration/machine.ts";
import { followOwnNode, keepNodeStatus, registerNode } from "./registration/node.ts";
import { restartHeeder } from "./registration/restart.ts";
import { openRuntime } from "./runtime/runc.ts";
import type { NodeSettings } from "./settings.ts";
import { Scrapers } from "./streams/scrapers.ts";
import { serveStreams } from "./streams/server.ts";
import { usageRoutes } from "./usage/routes.ts";
import { openVolumes } from "./volumes/local.ts";

/** How long the API has to answer a new agent. A stale rule is put right later, but a container keeps a stale variable. */
const NETWORK_PATIENCE_MS = 1000;
const INPUT_PATIENCE_MS = 5000;

export interface AgentOptions {
  readonly settings: NodeSettings;
  readonly client: Client;
  /** A client with a connection of its own, for the node's Lease. */
  readonly heartbeatClient: Client;
  readonly clock: Clock;
  readonly log: Log;
  /** Stops the agent. Its containers keep running. */
  readonly signal: AbortSignal;
  /** The path of the machine's own network namespace, if the node has another. */
  readonly hostNetworkNamespace?: string;
  /** Holds, under the node's name, what has replaced the credentials in the settings. */
  readonly renewedCredentials?: ReadonlyTable<NodeSettings["credentials"]>;
  /** Ends the process, for a rolling restart. Absent: nothing would start it again. */
  readonly restart?: () => never;
  /** For the Node, if the agent has to create it. */
  readonly annotations?: Readonly<Record<string, string>>;
}

/** Resolves once the node can run pods and is registered. It moves the calling process into the node's cgroup. */
export async function startAgent(options: AgentOptions): Promise<void> {
  const { settings, client, heartbeatClient, clock, log, signal, hostNetworkNamespace } = options;
  const { renewedCredentials, annotations } = options;
  const { name, dir, profile, clusterDomain, dnsAddress, address } = settings;
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  const copies = new DiskCopies(join(dir, "copies", "network"), NETWORK_PATIENCE_MS, options);
  const inputCopies = new DiskCopies(join(dir, "copies", "inputs"), INPUT_PATIENCE_MS, options);
  const informers = new Informers({ client, clock, signal, copies });
  const metrics = new Registry();
  const environment = { client, informers, clock, log, profile, signal, host: name, metrics };

  const opening = openRuntime({ dir, cgroup: settings.cgroup, clock, log, signal });
  const [runtime, runtimeVersion, network] = await Promise.all([
    opening,
    opening.then((opened) => opened.version()),
    startNetwork({ ...environment, copies, settings, hostNetworkNamespace }),
  ]);
  const images = openImages({
    dir: settings.imageDir,
    nodeName: name,
    dial: dialFrom(hostNetworkNamespace),
    sources: clusterSources({ client, clock, caCert: settings.credentials.caCert, dial: dialFrom(undefined) }),
    clock,
    log,
    signal,
  });
  const storage = startStorage(settings, environment);
  const volumes = openVolumes(join(dir, "volumes"), storage.stager);
  const machine = describeMachine(settings);
  const node = { ...machine.names, clusterDomain, dnsAddress, address, allocatable: machine.allocatable };
  const gauge = new Gauge({ settings, clock, log });
  await gauge.reload();
  gauge.look();
  const ownNode = followOwnNode(name, environment);
  const pods = await startPods(
    { settings, node, ownNode, runtime, images, volumes, storage, network, gauge, inputCopies },
    environment,
  );
  inputCopies.sweep();
  // Not sooner, since the router opens its copies only when it is first used.
  void informers
    .of(Service)
    .loaded()
    .then(() => copies.sweep());
  network.follow(pods.subjects);
  watchPressure({ settings, gauge, pods, runtime, images, volumes }, environment);

  const cgroup = openCgroup(settings.cgroup, dir);
  const extraRoutes = {
    "/pods": () => ({ kind: "PodList", apiVersion: "v1", metadata: {}, items: pods.subjects.all() }),
    [SPANS_PATH]: (query: URLSearchParams) => pods.spans.get(query.get("uid") ?? "") ?? {},
    "/logs": () => '<pre>\n<a href="journal">journal</a>\n</pre>\n',
    "/logs/journal": async (query: URLSearchParams) =>
      (await import("./streams/journal.ts")).journal(settings.readLog?.() ?? [], name, query, clock.nowMs()),
    ...usageRoutes({ settings, cgroup, runtime, volumes, storage, records: pods.records, clock, metrics }),
  };
  const workloads = workloadsOf(pods.subjects, runtime);
  const scrapers = new Scrapers(name, environment);
  const port = await serveStreams({ ...environment, settings, workloads, extraRoutes, renewedCredentials, scrapers });

  const description = {
    settings: { ...settings, port },
    machine,
    runtimeVersion,
    images,
    pressures: gauge.pressures,
    storage,
    annotations,
  };
  const registered = await registerNode(description, environment);
  if (!registered) return;
  // After an outage, the old connections would deliver what was missed only when TCP next tries, up to minutes later.
  const onReturn = (): void => client.close();
  void keepLease(registered, {
    client: heartbeatClient,
    clock,
    log,
    signal,
    periodMs: RENEW_EVERY_MS[profile],
    onReturn,
  });
  keepNodeStatus(description, ownNode.table, environment);
  runController(restartHeeder(registered, ownNode.table, options.restart), environment);
}
