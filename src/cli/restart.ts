// The server carries a restart out. This asks for one and follows it, so it may be interrupted and run again.
import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "../client/client.ts";
import { adminClient } from "../cluster/admin.ts";
import type { ClusterDir } from "../cluster/directory.ts";
import { isRunning } from "../cluster/lifecycle.ts";
import { readSettings, requireRole, SERVER } from "../cluster/settings.ts";
import { dismiss } from "../cluster/stop.ts";
import { microTimestamp } from "../model/clock.ts";
import { findCondition } from "../model/conditions.ts";
import { ClusterVersion } from "../model/generated/openshift-config-v1.ts";
import { messageOf } from "../model/log.ts";
import { Restart, restartMark } from "../model/restart.ts";
import { StatusError } from "../model/status.ts";
import { CLUSTER_VERSION } from "../model/version.ts";
import { print, say } from "./output.ts";

const LOOK_EVERY_MS = 250;
const OUTAGE_LIMIT_MS = 120_000;

interface Options {
  readonly cancel?: boolean;
  readonly wait: boolean;
}

export async function restart(dir: ClusterDir, { cancel, wait }: Options): Promise<void> {
  const settings = readSettings(dir);
  if (settings.machine) requireRole(dir, settings, SERVER);
  if (!isRunning(dir, settings))
    throw new Error('The cluster is not running; start it with "underway up" or "underway server".');
  const client = adminClient(dir, settings);
  const request = (time: string | null): Promise<ClusterVersion> =>
    patiently(() =>
      client.patch(ClusterVersion, CLUSTER_VERSION, { metadata: { annotations: { [Restart.requested]: time } } }),
    );
  try {
    const version = await patiently(() => client.find(ClusterVersion, CLUSTER_VERSION));
    const isUnderWay = version && restartMark(version, "requested");
    if (cancel) {
      if (isUnderWay) await request(null);
      return print(isUnderWay ? "The restart is cancelled." : "No restart is under way.");
    }
    if (isUnderWay) {
      say(`Following the restart that began at ${isUnderWay}`);
    } else {
      // As in any upgrade, the server goes first. Its supervisor starts it again.
      if (!settings.machine) {
        say("Restarting the server");
        client.close();
        await dismiss(dir, SERVER);
      }
      await request(microTimestamp(Date.now()));
    }
    if (!wait) return print('The restart is under way; "oc get clusterversion" shows how far it is.');
    await follow(client);
    print("Every node has restarted.");
  } finally {
    client.close();
  }
}

async function follow(client: Client): Promise<void> {
  for (let said: string | undefined; ; await delay(LOOK_EVERY_MS)) {
    const version = await patiently(() => client.get(ClusterVersion, CLUSTER_VERSION));
    const { conditions, history } = version.status;
    if (!restartMark(version, "requested")) {
      if (history?.[0]?.state === "Completed") return;
      throw new Error("The restart was cancelled.");
    }
    const progressing = findCondition(conditions, "Progressing");
    if (progressing?.status !== "True") continue;
    const slowStep = progressing.reason === "Restarting" && findCondition(conditions, "Waiting")?.message;
    const line = [progressing.message, slowStep].filter(Boolean).join(". ");
    if (line !== said) say((said = line));
  }
}

/** Outlasts a restart of the server. */
async function patiently<T>(ask: () => Promise<T>): Promise<T> {
  const giveUpAtMs = performance.now() + OUTAGE_LIMIT_MS;
  for (; ; await delay(LOOK_EVERY_MS)) {
    try {
      return await ask();
    } catch (error) {
      if (error instanceof StatusError && error.status.code < 500) throw error;
      if (performance.now() > giveUpAtMs)
        throw new Error(`The API does not answer: ${messageOf(error)}`, { cause: error });
    }
  }
}
