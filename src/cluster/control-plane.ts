// The store, the API and the controllers: the server of a local cluster, and that of several machines.
import type { Http2SecureServer } from "node:http2";
import { join } from "node:path";
import type { ApiSettings } from "../api/context.ts";
import { createHttpsServer } from "../api/http/server.ts";
import type { Handler } from "../api/in-process.ts";
import { registryOf } from "../api/metrics.ts";
import { type Api, startApi } from "../api/server.ts";
import { Informers } from "../client/informers.ts";
import { type ControllerSettings, startControllers } from "../controllers/index.ts";
import { openCgroup } from "../linux/cgroups.ts";
import { highestId } from "../linux/rootless.ts";
import type { Dial } from "../model/dial.ts";
import { statusError } from "../model/status.ts";
import type { Term } from "../reconcile/election.ts";
import type { LoopEnvironment } from "../reconcile/loop.ts";
import { controllerDrivers } from "../storage/drivers.ts";
import type { Store } from "../store/store.ts";
import { controllerClients } from "./controller-clients.ts";
import { credentialOf } from "./credentials.ts";
import type { Daemon } from "./daemon.ts";
import { hasDefaultRoute } from "./egress.ts";
import { fencersOf } from "./fencers.ts";
import { openOwnStore } from "./own-store.ts";
import { controllersFor } from "./rootless/subtree.ts";
import { FABRIC_API_PORT, publishedUrl, readSettings, serverAddress } from "./settings.ts";

/** No node can have this name. */
const STORAGE_CGROUP = "_storage";
const LEADER_LEASE = { namespace: "kube-system", name: "underway-controllers" };

/** Where the server stands in the network. */
export interface Placement {
  readonly dial: Dial;
  /** The one in which the server's address is, if not the process's own. */
  readonly networkNamespace?: string;
  listen(https: Http2SecureServer): Promise<unknown>;
}

/** Certificates are read at each use, since the daemon may renew them. */
function apiSettings(daemon: Daemon): ApiSettings {
  const { dir, settings, credentials } = daemon;
  return {
    profile: settings.profile,
    serviceCidr: settings.serviceCidr,
    clusterCidr: settings.clusterCidr,
    appsDomain: settings.appsDomain,
    uidRange: settings.uidRange,
    advertise: { address: serverAddress(settings), port: settings.machine ? settings.apiPort : FABRIC_API_PORT },
    publishedUrl: publishedUrl(settings),
    caCert: credentials.ca.cert,
    get agentClient() {
      return credentialOf(daemon.credentials, "agent-client");
    },
    get frontProxy() {
      return { ...credentialOf(daemon.credentials, "front-proxy"), caCert: credentials.frontProxyCa.cert };
    },
    serviceAccountKey: credentials.serviceAccountKey,
    registriesFile: join(dir.path, "registries.yaml"),
    get isOffline() {
      return settings.offline || !hasDefaultRoute();
    },
    highestRootlessId: settings.rootless && highestId,
    delegatedControllers: settings.rootless && controllersFor(dir),
    registryDir: dir.registry,
    auditLogPath: dir.log("audit"),
  };
}

function consoleOf({ dir, settings, credentials }: Daemon): Handler {
  const api = { server: `https://127.0.0.1:${settings.apiPort}`, caCert: credentials.ca.cert };
  const routerPorts = (): { http: number; https: number } => {
    // They can change while the server runs.
    const { httpPort, httpsPort } = readSettings(dir);
    return { http: httpPort, https: httpsPort };
  };
  return async (request) => (await import("../console/serve.ts")).serveConsole(request, { api, routerPorts });
}

async function openStore(daemon: Daemon): Promise<Store> {
  const { dir, settings, clock, log } = daemon;
  if (settings.etcd) return (await import("./shared-store.ts")).openSharedStore(settings.etcd, daemon);
  return openOwnStore(dir, { clock, log, keys: daemon.credentials.storeKeys });
}

/** The controllers' environment for one term as leader. Their client refuses every request once the term is over. */
function environmentFor(term: Term, api: Api, environment: LoopEnvironment): LoopEnvironment {
  const { signal } = term;
  const handle: Api["handle"] = (request) =>
    term.isRunning()
      ? api.handle(request)
      : Promise.reject(statusError("ServiceUnavailable", "this server no longer leads"));
  const { client, actors } = controllerClients(handle, signal);
  return {
    ...environment,
    client,
    actors,
    informers: new Informers({ client, clock: environment.clock, signal }),
    signal,
  };
}

/** Resolves to an environment with the controllers' rights, which lasts as long as the process. */
export async function startControlPlane(daemon: Daemon, placement: Placement): Promise<LoopEnvironment> {
  const { dir, settings, credentials, clock, log, signal } = daemon;
  const { dial, networkNamespace } = placement;
  const store = await openStore(daemon);
  const api = await startApi({ store, settings: apiSettings(daemon), clock, log, dial, signal });

  // A machine that joins finds the CA at the end of the chain.
  const { cert, key } = credentialOf(credentials, "server");
  const caCert = credentials.ca.cert;
  await placement.listen(createHttpsServer(api, { cert: cert + caCert, key, clientCa: caCert }, consoleOf(daemon)));

  const { client, actors } = controllerClients(api.handle, signal);
  const informers = new Informers({ client, clock, signal });
  const metrics = registryOf(api.context);
  const environment = { client, actors, informers, clock, log, profile: settings.profile, signal, metrics };
  const controllers: ControllerSettings = {
    caCert,
    caKey: credentials.ca.key,
    serviceCidr: settings.serviceCidr,
    appsDomain: settings.appsDomain,
    clusterDomain: settings.clusterDomain,
    joinCidr: settings.machine && settings.clusterCidr,
    controlPlaneNode: settings.nodes[0]?.name,
    fencers: fencersOf(dir, settings.fenceCommand),
    without: settings.without,
    ownCertificates: () => daemon.credentials.issued,
    dial,
    storageDrivers: controllerDrivers({
      dir: dir.storage,
      address: serverAddress(settings),
      networkNamespace,
      adopt: (pid) => openCgroup(dir.cgroupName(), dir.run).child(STORAGE_CGROUP).create().add(pid),
      client,
      clock,
      log,
      signal,
    }),
  };
  if (settings.etcd) {
    const { campaign } = await import("../reconcile/election.ts");
    const { address, port } = api.context.settings.advertise;
    const lead = (term: Term): void => startControllers(environmentFor(term, api, environment), controllers);
    void campaign({ ...environment, lease: LEADER_LEASE, identity: `${address}:${port}`, lead });
  } else {
    startControllers(environment, controllers);
  }
  return environment;
}
