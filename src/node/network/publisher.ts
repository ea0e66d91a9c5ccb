// Publishes LoadBalancer Services, and reports the ports on the node's own Node. Of a machine's local nodes, one
// publishes each Service, on the machine's loopback. A node that is a machine publishes all, at its own address: there
// the listener proves that the port is nobody else's, and the Services' rules then take its traffic over in the kernel.
import { readFile, rename, writeFile } from "node:fs/promises";
import { createServer, type Server, type Socket } from "node:net";
import { hasCode } from "../../linux/libc.ts";
import { dialFrom, listenIn } from "../../linux/sockets.ts";
import { findCondition } from "../../model/conditions.ts";
import { Node, Service } from "../../model/generated/core-v1.ts";
import { cidrContains, parseCidr } from "../../model/ip.ts";
import { equal } from "../../model/json.ts";
import {
  canPublish,
  isPublishable,
  LOOPBACK,
  parseReport,
  PUBLISHED_AT,
  PUBLISHED_PORTS,
  tcpPortsOf,
  type PublishedReport,
} from "../../model/load-balancer.ts";
import { messageOf } from "../../model/log.ts";
import { keyOf } from "../../model/object.ts";
import type { NetworkEnvironment } from "./environment.ts";
import { realNodes } from "./overlay.ts";
import { clusterIpOf, isIPv4 } from "./slices.ts";
import { Sync } from "./sync.ts";

const FORMAT_VERSION = 1;
const CONNECT_TIMEOUT_MS = 10_000;

interface Listener {
  readonly server: Server;
  readonly port: number;
}

export async function publishLoadBalancers(environment: NetworkEnvironment): Promise<void> {
  const { settings, client, informers, signal } = environment;
  const services = informers.of(Service).table;
  const isLocal = environment.hostNetworkNamespace !== undefined;
  const nodes = realNodes(environment);
  await nodes.known();
  const path = `${settings.dir}/network/published-ports.json`;
  let remembered = await readRemembered(path);
  /** By the Service's uid and port. */
  const listeners = new Map<string, Listener>();

  const listening = new Sync("published ports", environment, async () => {
    const wanted = new Map(
      services
        .all()
        .filter(isPublishable)
        .filter(
          ({ metadata: { uid } }) => !isLocal || isOursToPublish(uid, settings.name, remembered, nodes.table.all()),
        )
        .flatMap((service) =>
          tcpPortsOf(service).map((port) => [`${service.metadata.uid}/${port}`, { service, port }]),
        ),
    );
    for (const [key, { server }] of listeners) if (!wanted.has(key) && listeners.delete(key)) server.close();

    const rememberedFor = ({ service, port }: { service: Service; port: number }): number | undefined =>
      remembered[service.metadata.uid]?.[port];
    const report: Record<string, Record<string, number>> = {};
    // Those that have had a port choose first, so that a newcomer cannot take it from them.
    for (const [key, each] of [...wanted].toSorted(
      ([, a], [, b]) => (rememberedFor(b) ?? 0) - (rememberedFor(a) ?? 0),
    )) {
      const { service, port } = each;
      const listener = listeners.get(key) ?? (await listen(service, port, rememberedFor(each), environment));
      if (!listener) continue;
      listeners.set(key, listener);
      (report[service.metadata.uid] ??= {})[port] = listener.port;
    }
    if (signal.aborted) return closeAll();
    if (!equal(report, remembered)) {
      await writeFile(`${path}.new`, JSON.stringify({ version: FORMAT_VERSION, ports: report }), { flush: true });
      await rename(`${path}.new`, path);
      remembered = report;
    }
    reporting.request();
  });

  // Apart from the listening, which an API that does not answer must not hold up.
  const reporting = new Sync("the report of published ports", environment, async () => {
    const node = nodes.table.get(settings.name);
    if (!node || equal(parseReport(node), remembered)) return;
    const report = Object.keys(remembered).length > 0 ? JSON.stringify(remembered) : null;
    const annotations = { [PUBLISHED_PORTS]: report, [PUBLISHED_AT]: report && !isLocal ? settings.address : null };
    await client.patch(Node, node.metadata, { metadata: { annotations } }, { signal });
  });

  const closeAll = (): void => listeners.forEach(({ server }) => server.close());
  signal.addEventListener("abort", closeAll);
  services.subscribe((_key, service, old) => {
    if ([service, old].some((each) => each && isPublishable(each))) listening.request();
  });
  await listening.run().catch(() => {}); // It has been logged, and is tried again.
  nodes.table.subscribe(() => listening.request());
  reporting.request();
}

/** A Service stays with the node that has it, or of several with the longest ready. A new one falls to the first by name. */
function isOursToPublish(uid: string, name: string, ours: PublishedReport, nodes: readonly Node[]): boolean {
  const ready = nodes.filter(canPublish);
  const holders = ready.filter((node) => uid in (node.metadata.name === name ? ours : parseReport(node)));
  const seniority = ({ metadata, status }: Node): string =>
    `${findCondition(status?.conditions, "Ready")?.lastTransitionTime} ${metadata.name}`;
  const [senior] = holders.toSorted((a, b) => (seniority(a) < seniority(b) ? -1 : 1));
  if (senior) return senior.metadata.name === name;
  return uid in ours || ready.every(({ metadata }) => metadata.name >= name);
}

async function readRemembered(path: string): Promise<PublishedReport> {
  try {
    const { version, ports } = JSON.parse(await readFile(path, "utf8")) as { version: number; ports: PublishedReport };
    if (version !== FORMAT_VERSION) throw new Error(`only a later Underway can read format ${version}`);
    return ports;
  } catch (error) {
    if (hasCode(error, "ENOENT")) return {};
    throw new Error(`${path}: ${messageOf(error)}`, { cause: error });
  }
}

async function listen(
  service: Service,
  port: number,
  remembered: number | undefined,
  environment: NetworkEnvironment,
): Promise<Listener | undefined> {
  const { hostNetworkNamespace, nodeNetworkNamespace, settings, log } = environment;
  const key = keyOf(service.metadata);
  const server = createServer(
    { allowHalfOpen: true, noDelay: true },
    (client) => void relay(client, key, port, environment),
  );
  server.on("error", (error) => log.warn("a published port failed", { service: key, error: messageOf(error) }));
  const [namespace, address, choices] =
    hostNetworkNamespace === undefined
      ? [nodeNetworkNamespace, settings.address, [port]]
      : [hostNetworkNamespace, LOOPBACK, [remembered ?? port, port, 0]];
  for (const choice of choices) {
    try {
      return { server, port: await listenIn(namespace, server, address, choice) };
    } catch (error) {
      if (choice === 0 || !hasCode(error, "EADDRINUSE", "EACCES")) throw error;
    }
  }
  return undefined;
}

async function relay(client: Socket, serviceKey: string, port: number, environment: NetworkEnvironment): Promise<void> {
  const { informers, nodeNetworkNamespace, clock } = environment;
  client.on("error", () => {}); // Its closing, which follows, is what counts.
  const service = informers.of(Service).table.get(serviceKey);
  const clusterIp = service && admits(service, client.remoteAddress ?? "") ? clusterIpOf(service) : undefined;
  if (!clusterIp) return void client.resetAndDestroy();

  const deadline = new AbortController();
  const cancel = clock.after(CONNECT_TIMEOUT_MS, () => deadline.abort());
  const backend = await dialFrom(nodeNetworkNamespace)(clusterIp, port, deadline.signal).catch(() => undefined);
  cancel();
  if (client.destroyed) return void backend?.destroy();
  if (!backend) return void client.resetAndDestroy();
  backend.allowHalfOpen = true;
  backend.on("error", () => {});
  forward(client, backend);
  forward(backend, client);
}

function forward(from: Socket, to: Socket): void {
  from.pipe(to);
  from.on("close", (failed) => failed && to.destroy());
}

function admits({ spec }: Service, address: string): boolean {
  const ranges = (spec?.loadBalancerSourceRanges ?? []).map((range) => range.trim());
  const holds = (range: string): boolean => isIPv4(range.split("/")[0]) && cidrContains(parseCidr(range), address);
  return ranges.length === 0 || ranges.some(holds);
}
