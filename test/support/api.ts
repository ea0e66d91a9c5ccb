// A real API server inside the test's process: the store on disk, HTTPS on loopback, and no node.
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createHttpsServer } from "../../src/api/http/server.ts";
import { startApi } from "../../src/api/server.ts";
import { Client } from "../../src/client/client.ts";
import { plainDial } from "../../src/client/dial.ts";
import { httpTransport } from "../../src/client/http.ts";
import { Informers } from "../../src/client/informers.ts";
import { systemClock } from "../../src/model/clock.ts";
import { generatedPasswords } from "../../src/model/passwords.ts";
import { createAuthority, generateKey, issueCertificate } from "../../src/model/x509.ts";
import { generateStoreKey } from "../../src/store/keyring.ts";
import { openSqliteStore } from "../../src/store/sqlite/store.ts";
import { logins } from "./logins.ts";

const ADMIN = { name: "admin", groups: ["system:masters", "system:authenticated"] };

const printingLog = {
  info() {},
  warn: (message, fields) => console.warn(message, fields),
  error: (message, fields) => console.error(message, fields),
};

export async function startTestApi({
  clock = systemClock,
  profile = "default",
  log = printingLog,
  serviceCidr = "172.30.0.0/16",
  uidRange = undefined,
  openStore = openSqliteStore,
  address = "10.255.0.1",
} = {}) {
  const dir = mkdtempSync(join(tmpdir(), "underway-api-"));
  const stopped = new AbortController();
  const { signal } = stopped;
  const validity = { notBeforeMs: Date.now() - 60_000, notAfterMs: Date.now() + 86_400_000 };
  const authority = createAuthority("test-ca", validity);
  const proxyAuthority = createAuthority("test-front-proxy-ca", validity);
  /** A certificate of the cluster's CA, good for a client and for a server on loopback. */
  const issue = (commonName, ...organizations) =>
    issueCertificate(
      authority,
      { commonName, organizations, ipAddresses: ["127.0.0.1"] },
      ["client auth", "server auth"],
      validity,
    );

  const server = createServer({ noDelay: true }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const store = await openStore(join(dir, "store.db"), { clock, log, keys: [generateStoreKey()] });
  const settings = {
    profile,
    serviceCidr,
    appsDomain: "apps.localhost",
    uidRange,
    advertise: { address, port: 6443 },
    publishedUrl: `https://127.0.0.1:${server.address().port}`,
    caCert: authority.cert,
    agentClient: issue("system:apiserver", "system:masters"),
    frontProxy: {
      ...issueCertificate(proxyAuthority, { commonName: "front-proxy-client" }, ["client auth"], validity),
      caCert: proxyAuthority.cert,
    },
    serviceAccountKey: generateKey(),
    registriesFile: join(dir, "registries.yaml"),
    isOffline: true,
    registryDir: join(dir, "registry"),
    auditLogPath: join(dir, "audit.log"),
  };
  const api = await startApi({ store, settings, clock, log, dial: plainDial, signal });
  const https = createHttpsServer(api, { ...issue("server"), clientCa: authority.cert });
  server.on("connection", (socket) => https.emit("connection", socket));

  const http = {
    server: settings.publishedUrl,
    caCert: authority.cert,
    ...issue("admin", "system:masters"),
  };
  const kubeconfig = join(dir, "kubeconfig");
  writeFileSync(kubeconfig, kubeconfigOf(http));
  const client = api.clientFor(ADMIN, "test");
  const passwords = generatedPasswords(settings.serviceAccountKey);
  const caFile = join(dir, "ca.crt");
  writeFileSync(caFile, authority.cert);
  const login = logins({ scratch: dir, kubeconfig, caFile, access: async () => ({ api: http.server, passwords }) });

  return {
    api,
    store,
    dir,
    authority,
    issue,
    /** The administrator's settings for `httpTransport`, and the same as a file for kubectl. */
    http,
    kubeconfig,
    /** The administrator, in process. */
    client,
    /** A client over HTTPS: the administrator, unless the changes say otherwise. */
    overHttp(changes = {}) {
      const remote = new Client(httpTransport({ ...http, ...changes }));
      signal.addEventListener("abort", () => remote.close());
      return remote;
    },
    passwords,
    /** Logs in with the real `oc`: see `logins`. The result also has a `client`, over HTTPS. */
    async login(name) {
      const user = await login(name);
      const remote = new Client(httpTransport({ server: http.server, caCert: http.caCert, token: user.token }));
      signal.addEventListener("abort", () => remote.close());
      return { ...user, client: remote };
    },
    /** What `runController` and `startControllers` need. */
    loopEnvironment: { client, informers: new Informers({ client, clock, signal }), clock, log, profile, signal },
    async stop() {
      stopped.abort();
      server.close();
      await store.close();
      // A flush of the audit log that had begun may still create its file.
      rmSync(dir, { recursive: true, maxRetries: 5 });
    },
  };
}

function kubeconfigOf({ server, caCert, cert, key }) {
  const base64 = (pem) => Buffer.from(pem).toString("base64");
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": "test",
    clusters: [{ name: "test", cluster: { server, "certificate-authority-data": base64(caCert) } }],
    users: [{ name: "admin", user: { "client-certificate-data": base64(cert), "client-key-data": base64(key) } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "admin" } }],
  });
}
