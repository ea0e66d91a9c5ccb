// The server's process: the store, the API and the controllers.
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer } from "node:net";
import { dirname } from "node:path";
import type { ApiSettings } from "../api/context.ts";
import { createHttpsServer } from "../api/http/server.ts";
import { startApi } from "../api/server.ts";
import { Informers } from "../client/informers.ts";
import { startControllers } from "../controllers/index.ts";
import { openCgroup } from "../linux/cgroups.ts";
import { controllerDrivers } from "../storage/drivers.ts";
import { openSqliteStore } from "../store/sqlite/store.ts";
import { credentialOf } from "./credentials.ts";
import { type Daemon, runDaemon } from "./daemon.ts";
import { serverDial } from "./fabric.ts";
import { fencersOf } from "./fencers.ts";
import { FABRIC_API_PORT, serverAddress } from "./settings.ts";
import { descriptorPath, Inherited } from "./supervisor.ts";

/** No node can have this name. */
const STORAGE_CGROUP = "_storage";
const CONTROLLERS = { name: "system:kube-controller-manager", groups: ["system:masters", "system:authenticated"] };

function apiSettings({ dir, settings, credentials }: Daemon): ApiSettings {
  return {
    profile: settings.profile,
    serviceCidr: settings.serviceCidr,
    advertise: { address: serverAddress(settings), port: FABRIC_API_PORT },
    caCert: credentials.ca.cert,
    agentClient: credentialOf(credentials, "agent-client"),
    frontProxy: { ...credentialOf(credentials, "front-proxy"), caCert: credentials.frontProxyCa.cert },
    serviceAccountKey: credentials.serviceAccountKey,
    auditLogPath: dir.log("audit"),
  };
}

await runDaemon(async (daemon) => {
  const { dir, settings, credentials, clock, log, signal } = daemon;
  mkdirSync(dirname(dir.store), { recursive: true, mode: 0o700 });
  const store = openSqliteStore(dir.store, { clock, log });
  const dial = serverDial(descriptorPath(Inherited.fabricNamespace), settings);
  const api = await startApi({ store, settings: apiSettings(daemon), clock, log, dial, signal });

  const https = createHttpsServer(api, { ...credentialOf(credentials, "server"), clientCa: credentials.ca.cert });
  const fabric = createServer({ noDelay: true }, (socket) => https.emit("connection", socket));
  await Promise.all([
    once(https.listen({ fd: Inherited.server.publishedListener }), "listening"),
    once(fabric.listen({ fd: Inherited.server.fabricListener }), "listening"),
  ]);

  const client = api.clientFor(CONTROLLERS);
  const informers = new Informers({ client, clock, signal });
  startControllers(
    { client, informers, clock, log, profile: settings.profile, signal },
    {
      caCert: credentials.ca.cert,
      caKey: credentials.ca.key,
      serviceCidr: settings.serviceCidr,
      controlPlaneNode: settings.nodes[0]?.name,
      fencers: fencersOf(dir, settings.fenceCommand),
      without: settings.without,
      storageDrivers: controllerDrivers({
        dir: dir.storage,
        address: serverAddress(settings),
        networkNamespace: descriptorPath(Inherited.fabricNamespace),
        adopt: (pid) => openCgroup(dir.cgroupName(), dir.run).child(STORAGE_CGROUP).create().add(pid),
        client,
        clock,
        log,
        signal,
      }),
    },
  );
});
