import { Client } from "../client/client.ts";
import { httpTransport } from "../client/http.ts";
import { DAY_MS } from "../model/clock.ts";
import { issueCertificate } from "../model/x509.ts";
import { fakeNodeName, startFakeNode } from "../node/fake/node.ts";
import type { Daemon } from "./daemon.ts";

const STARTED_AT_ONCE = 8;
/** When the server returns, all shake hands with it on this one thread. One that gave up would only begin again. */
const CONNECT_TIMEOUT_MS = 120_000;

/** Each has a certificate and a connection of its own. Resolves once all are registered. */
export async function startFakeNodes(
  { settings, credentials: { ca }, clock, log }: Daemon,
  server: string,
): Promise<void> {
  // These are never stored, and end with the process.
  const validity = { notBeforeMs: clock.nowMs() - DAY_MS, notAfterMs: clock.nowMs() + 730 * DAY_MS };
  const start = (number: number): Promise<void> => {
    const user = { commonName: `system:node:${fakeNodeName(number)}`, organizations: ["system:nodes"] };
    const credential = issueCertificate(ca, user, ["client auth"], validity);
    const access = { server, caCert: ca.cert, ...credential, userAgent: "kubelet" };
    const client = new Client(httpTransport({ ...access, connectTimeoutMs: CONNECT_TIMEOUT_MS }));
    // It never aborts. One signal for all nodes would search their thousands of listeners at each use.
    const { signal } = new AbortController();
    return startFakeNode(number, { client, clock, log, signal, profile: settings.profile });
  };
  let started = 0;
  const starters = Array.from({ length: STARTED_AT_ONCE }, async () => {
    while (started < settings.fakeNodes) await start(++started);
  });
  await Promise.all(starters);
}
