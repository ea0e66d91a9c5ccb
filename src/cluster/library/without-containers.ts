// A control plane and fake nodes in one process, which makes no call that needs root or Linux.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import type { ClusterOptions } from "../../../types/index.d.ts";
import type { Client } from "../../client/client.ts";
import { plainDial } from "../../client/dial.ts";
import { systemClock } from "../../model/clock.ts";
import { fakeNodeName } from "../../node/fake/node.ts";
import { type AdminAccess, adminAccess, kubeconfigText } from "../admin.ts";
import { startControlPlane } from "../control-plane.ts";
import { renewed } from "../credentials.ts";
import type { ClusterDir } from "../directory.ts";
import { startFakeNodes } from "../fake-fleet.ts";
import { fileLog } from "../log.ts";
import { obstacleInApi } from "../readiness.ts";
import { type ClusterSettings, newSettings, SERVER } from "../settings.ts";

const START_DEADLINE_MS = 120_000;

export async function startWithoutContainers(
  dir: ClusterDir,
  { nodes: fakeNodes = 1, profile = "default" }: ClusterOptions,
  signal: AbortSignal,
): Promise<AdminAccess> {
  const listener = createServer({ noDelay: true }).listen(0, "127.0.0.1");
  await once(listener, "listening");
  const apiPort = (listener.address() as AddressInfo).port;
  const settings: ClusterSettings = { ...newSettings(), nodes: [], fakeNodes, profile, apiPort, offline: true };
  const credentials = renewed(undefined, settings, systemClock.nowMs());
  const access = adminAccess(settings, credentials);
  writeFileSync(dir.kubeconfig, kubeconfigText(access), { mode: 0o600 });
  mkdirSync(dir.logs);
  const log = fileLog(dir.log(SERVER), systemClock);
  process.on("unhandledRejection", (error) => log.error("a task failed and nothing handled it", { error }));

  const daemon = { name: SERVER, dir, settings, credentials, clock: systemClock, log, signal };
  const { client } = await startControlPlane(daemon, {
    dial: plainDial,
    listen: async (https) => listener.on("connection", (socket) => https.emit("connection", socket)),
  });
  await startFakeNodes(daemon, access.server);
  const names = Array.from({ length: fakeNodes }, (_, index) => fakeNodeName(index + 1));
  await untilReady(client, names, signal);
  return access;
}

async function untilReady(client: Client, nodeNames: readonly string[], signal: AbortSignal): Promise<void> {
  const deadlineMs = performance.now() + START_DEADLINE_MS;
  for (;;) {
    const waitingOn = await obstacleInApi(client, nodeNames, []);
    if (!waitingOn) return;
    if (performance.now() > deadlineMs) throw new Error(`Gave up after ${START_DEADLINE_MS / 1000} s: ${waitingOn}.`);
    await delay(15, undefined, { signal });
  }
}
