// A node's network in namespaces of a test's own: machine -- node -- pods. The test sets the Services by hand.
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { Informers } from "../../src/client/informers.ts";
import { unmountAllUnder } from "../../src/linux/mount.ts";
import { createNamespace } from "../../src/linux/namespaces.ts";
import { withNetlink } from "../../src/linux/netlink.ts";
import { bindUdpIn, dialFrom, listenIn } from "../../src/linux/sockets.ts";
import { systemClock } from "../../src/model/clock.ts";
import { keyOf } from "../../src/model/object.ts";
import { Table } from "../../src/model/table.ts";
import { startNetwork } from "../../src/node/network/index.ts";

export const MACHINE = "10.200.0.1";
export const NODE = "10.200.0.2";
export const DNS = "172.30.0.10";

export function service(name, clusterIP, ports, spec = {}) {
  return { kind: "Service", metadata: { namespace: "shop", name, uid: name }, spec: { clusterIP, ports, ...spec } };
}

/** An endpoint is an address, or an object with `address` and any other fields. */
export function slice(name, ports, endpoints, suffix = "a") {
  return {
    kind: "EndpointSlice",
    metadata: { namespace: "shop", name: `${name}-${suffix}`, labels: { "kubernetes.io/service-name": name } },
    addressType: "IPv4",
    ports,
    endpoints: endpoints
      .map((each) => (typeof each === "string" ? { address: each } : each))
      .map(({ address, ...rest }) => ({ addresses: [address], nodeName: "node-1", ...rest })),
  };
}

export function tablesOf(...objects) {
  const tables = { services: new Table(), slices: new Table() };
  for (const each of objects) tables[each.kind === "Service" ? "services" : "slices"].set(keyOf(each.metadata), each);
  return tables;
}

/** Repeats a check, because the kernel says nothing when a rule takes effect. */
export const expectSoon = (check) => expect.poll(check, { timeout: 30_000, interval: 20 });

/** What the server at an address says over TCP, or the code of the error. */
export function fetchFrom(namespace, address, port, timeoutMs = 5000) {
  return dialFrom(namespace)(address, port, AbortSignal.timeout(timeoutMs))
    .then(text)
    .catch((error) => (error.name === "TimeoutError" ? "no answer" : error.code));
}

/** Answers TCP and UDP with `<name> <the client's address>`. */
export async function serve(namespace, name, port) {
  const tcp = createServer((socket) => socket.on("error", () => {}).end(`${name} ${socket.remoteAddress}`));
  await listenIn(namespace, tcp, "0.0.0.0", port);
  const udp = await bindUdpIn(namespace, "0.0.0.0", port);
  udp.on("message", (_, from) => udp.send(`${name} ${from.address}`, from.port, from.address));
  onTestFinished(() => void [tcp, udp].map((each) => each.close()));
}

/** Returns a function that sends from one and the same port, and gives the reply or the code of the error. */
export async function udpFlow(namespace, address, port, timeoutMs = 300) {
  const socket = (await bindUdpIn(namespace, "0.0.0.0", 0)).on("error", () => {});
  onTestFinished(() => void socket.close());
  socket.connect(port, address);
  await once(socket, "connect");
  return async (message = "?") => {
    socket.send(message);
    return once(socket, "message", { signal: AbortSignal.timeout(timeoutMs) }).then(
      ([reply]) => (typeof message === "string" ? String(reply) : reply),
      (error) => (error.name === "AbortError" ? "no answer" : error.code),
    );
  };
}

/** With a `client`, the Services are that API's instead. */
export async function nodeNetwork({ podCidr = "10.128.0.0/24", resolvConf = "", client, ...first } = {}) {
  const dir = mkdtempSync(`${tmpdir()}/underway-network-`);
  const [machine, node] = [`${dir}/machine`, `${dir}/node`];
  writeFileSync(`${dir}/resolv.conf`, resolvConf);
  connect(machine, node);
  const tables = tablesOf();
  const byKind = new Map([
    ["Service", tables.services],
    ["EndpointSlice", tables.slices],
  ]);
  const tableOf = (kind) => byKind.get(kind) ?? byKind.set(kind, new Table()).get(kind);
  const errors = [];
  let agent = new AbortController();
  onTestFinished(async () => {
    agent.abort();
    await unmountAllUnder(dir, { lazy: true });
    rmSync(dir, { recursive: true, maxRetries: 3 });
    // A full reload hides a faulty difference. A test that expects an error takes it out of the list.
    expect(errors).toEqual([]);
  });

  const lab = {
    machine,
    node,
    errors,
    network: undefined,
    /** Starts the network as a new agent would. Without `hearsFromApi`, its informers never load. */
    async restart({ hearsFromApi = true, isMachine = false } = {}) {
      agent.abort();
      agent = new AbortController();
      const informer = (table) => ({
        table,
        state: { loaded: hearsFromApi },
        isKnown: hearsFromApi,
        known: (timeoutMs) => new Promise((resolve) => (hearsFromApi || timeoutMs) && resolve()),
        loaded: () => new Promise((resolve) => hearsFromApi && resolve()),
        until: (condition) => new Promise((resolve) => (condition() || !hearsFromApi) && resolve()),
      });
      const ranges = { podCidr, clusterCidr: "10.128.0.0/14", serviceCidr: "172.30.0.0/16" };
      lab.network = await startNetwork({
        settings: { name: "node-1", dir, address: NODE, dnsAddress: DNS, clusterDomain: "cluster.local", ...ranges },
        client: client ?? { list: () => new Promise(() => {}) },
        informers: client
          ? new Informers({ client, clock: systemClock, signal: agent.signal })
          : { of: ({ kind }) => informer(tableOf(kind)) },
        clock: systemClock,
        log: { info() {}, warn: (...said) => errors.push(said), error: (...said) => errors.push(said) },
        signal: agent.signal,
        hostNetworkNamespace: hearsFromApi && !isMachine ? machine : undefined,
        nodeNetworkNamespace: node,
        resolvConfPath: `${dir}/resolv.conf`,
      });
      lab.network.follow(tableOf("Pod"));
    },
    put(...objects) {
      for (const each of objects) tableOf(each.kind).set(keyOf(each.metadata), each);
    },
    remove: ({ kind, metadata }) => tableOf(kind).set(keyOf(metadata), undefined),
    removeService: (name) => tables.services.set(`shop/${name}`, undefined),
    /** A pod that answers on port 8080. */
    async pod(name, hostPorts = []) {
      const namespace = `${dir}/pod-${name}`;
      createNamespace("net", namespace);
      const { address } = await lab.network.attach(name, namespace, hostPorts);
      await serve(namespace, name, 8080);
      return { namespace, address };
    },
  };
  await lab.restart(first);
  return lab;
}

function connect(machine, node) {
  for (const path of [machine, node]) createNamespace("net", path);
  withNetlink(machine, (netlink) => {
    netlink.setUp("lo");
    netlink.addVeth({ name: "to-node", peer: { name: "eth0", namespacePath: node } });
    netlink.addAddress("to-node", `${MACHINE}/24`);
  });
  withNetlink(node, (netlink) => {
    netlink.setUp("eth0");
    netlink.addAddress("eth0", `${NODE}/24`);
    netlink.addRoute({ destination: "0.0.0.0/0", gateway: MACHINE });
  });
}
