// Underway's own server and agents, started on simulated machines.
import { AUTHENTICATED, MASTERS, NODES } from "../../src/api/auth/identities.ts";
import { startApi } from "../../src/api/server.ts";
import { Client } from "../../src/client/client.ts";
import { Informers } from "../../src/client/informers.ts";
import { controllerClients } from "../../src/cluster/controller-clients.ts";
import { startControllers } from "../../src/controllers/index.ts";
import { sleep } from "../../src/model/clock.ts";
import { createAuthority, generateKey, issueCertificate } from "../../src/model/x509.ts";
import { startAgent } from "../../src/node/agent.ts";
import { controllerDrivers } from "../../src/storage/drivers.ts";
import { StorageServer } from "./fakes/storage.ts";
import { type Backing, openMemoryStore } from "./fakes/store.ts";
import { Machine } from "./machine.ts";
import { latency, Process, type Timeline } from "./timeline.ts";

export const DIR = "/var/lib/underway";
const NETWORK = { serviceCidr: "172.30.0.0/16", clusterCidr: "10.128.0.0/14", clusterDomain: "cluster.local" };
const profile = "default";

/** Made once, for all seeds. */
let keys;

function makeKeys(nowMs: number) {
  const validity = { notBeforeMs: nowMs - 86_400_000, notAfterMs: nowMs + 3650 * 86_400_000 };
  const ca = createAuthority("simulated-ca", validity);
  const client = { ...issueCertificate(ca, { commonName: "client" }, ["client auth"], validity), caCert: ca.cert };
  return { caCert: ca.cert, caKey: ca.key, agentClient: client, frontProxy: client, serviceAccountKey: generateKey() };
}

export class Cluster {
  readonly storage = new StorageServer();
  readonly timeline: Timeline;
  readonly backing: Backing;
  readonly server: Machine;
  readonly nodes: Machine[];
  /** The administrator, whose process and link suffer no faults. */
  readonly user: Process;
  readonly client: Client;
  /** By a kind's plural, the time until which its watches deliver nothing. */
  readonly staleUntilMs = new Map<string, number>();
  /** Plurals. The next change to one of each is lost, together with the watch that was to carry it. */
  readonly dropping = new Set<string>();
  /** Whether the server can see that a node has no processes, as in a local cluster. */
  seesProcesses = false;
  onError = (_message: string) => {};
  #listening;

  constructor(timeline: Timeline, backing: Backing, nodeCount: number) {
    this.timeline = timeline;
    this.backing = backing;
    const listening = () => (this.#listening?.process.isAlive ? this.#listening : undefined);
    const machine = (name) => new Machine(name, timeline, this.storage, listening);
    this.server = machine("server");
    this.nodes = Array.from({ length: nodeCount }, (_, n) => machine(`node-${n + 1}`));
    this.user = new Process("user", timeline, machine("desk"));
    const admin = { name: "admin", groups: [MASTERS, AUTHENTICATED] };
    this.client = new Client(this.user.machine.link.transport(this.user, admin));
  }

  /** Starts the machine's server or agent, unless that is running. */
  start(machine: Machine): void {
    if (machine.process?.isAlive || !machine.isOn) return;
    const process = (machine.process = new Process(machine.name, this.timeline, machine));
    const tell = (message, fields) => `${machine.name}: ${message} ${JSON.stringify(fields ?? {})}`;
    const log = {
      info() {},
      warn: (...entry) => process.isAlive && this.timeline.note(tell(...entry)),
      error: (...entry) => process.isAlive && this.onError(tell(...entry)),
    };
    const environment = { clock: process.clock, log, signal: new AbortController().signal };
    process.clock.after(0, () => {
      this.timeline.note(`${machine.name} starts`);
      const started = machine === this.server ? this.#serve(process, environment) : this.#join(process, environment);
      started.catch((error) => log.error("cannot start", { error: error.stack }));
    });
  }

  async #serve(process: Process, environment): Promise<void> {
    const { clock, signal } = environment;
    keys ??= makeKeys(clock.nowMs());
    const settings = {
      ...NETWORK,
      ...keys,
      profile,
      appsDomain: "apps.localhost",
      advertise: { address: "10.255.0.1", port: 6443 },
      publishedUrl: "https://127.0.0.1:6443",
      registryDir: `${DIR}/registry`,
      isOffline: true,
    };
    const [sync, survives] = [() => latency(2), () => process.survivesWrite()];
    const store = openMemoryStore(this.backing, clock, sync, survives);
    const dial = () => Promise.reject(new Error("the simulated server reaches nobody"));
    const api = await startApi({ ...environment, store, settings, dial });
    const handle = async (request) => {
      const response = await api.handle(request);
      if (response.type !== "watch") return response;
      return { ...response, batches: this.#disturb(response.batches, request.path.split("/").at(-1), clock) };
    };
    this.#listening = { process, handle };
    const { client, actors } = controllerClients(handle, signal);
    const areProcessesGone = (name) => this.seesProcesses && !this.nodes.find((node) => node.name === name).isOn;
    const storageDrivers = controllerDrivers({ ...environment, client, dir: `${DIR}/storage`, address: "10.255.0.1" });
    startControllers(
      { ...environment, client, actors, profile, informers: new Informers({ client, clock, signal }) },
      { ...settings, storageDrivers, fencers: { areProcessesGone } },
    );
  }

  async *#disturb(batches, plural: string, clock) {
    for await (const batch of batches) {
      if (this.dropping.delete(plural)) throw new Error("the watch was dropped");
      const staleMs = (this.staleUntilMs.get(plural) ?? 0) - this.timeline.nowMs;
      if (staleMs > 0) await sleep(clock, staleMs);
      yield batch;
    }
  }

  #join(process: Process, environment): Promise<void> {
    const { name, link } = process.machine;
    const number = this.nodes.indexOf(process.machine) + 1;
    const user = { name: `system:node:${name}`, groups: [NODES, AUTHENTICATED] };
    const [client, heartbeatClient] = [1, 2].map(() => new Client(link.transport(process, user)));
    const settings = {
      ...NETWORK,
      name,
      profile,
      dir: DIR,
      address: `10.255.0.${number + 1}`,
      podCidr: `10.128.${number}.0/27`,
      dnsAddress: "172.30.0.10",
      credentials: keys.agentClient,
    };
    return startAgent({ ...environment, settings, client, heartbeatClient });
  }
}
