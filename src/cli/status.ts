import { adminClient } from "../cluster/admin.ts";
import type { ClusterDir } from "../cluster/directory.ts";
import { hasEgress } from "../cluster/egress.ts";
import { faultOf } from "../cluster/faults.ts";
import { readPasswords } from "../cluster/logins.ts";
import { obstacle } from "../cluster/readiness.ts";
import { lackOfRoom } from "../cluster/room.ts";
import { hasSlirp } from "../cluster/rootless/slirp.ts";
import { routeUrls } from "../cluster/router.ts";
import {
  type ClusterSettings,
  componentNames,
  publishedUrl,
  readSettings,
  SERVER,
  serverAddress,
} from "../cluster/settings.ts";
import { stateOf } from "../cluster/supervisor.ts";
import { Alert } from "../model/alerts.ts";
import { findCondition } from "../model/conditions.ts";
import { consoleUrlAt } from "../model/console.ts";
import { ClusterOperator } from "../model/generated/openshift-config-v1.ts";
import { LOOPBACK } from "../model/load-balancer.ts";
import { ALERT_DELIVERY_WAITING } from "../model/monitoring.ts";
import { escapeControls } from "../model/terminal.ts";
import { print, printTable } from "./output.ts";

const ANSWER_MS = 5000;

export async function status(dir: ClusterDir, { output }: { readonly output: "text" | "json" }): Promise<void> {
  const settings = readSettings(dir);
  if (settings.machine?.role === "agent") return (await import("./agent-status.ts")).agentStatus(dir, output);
  const components = componentNames(settings).map((name) => {
    const { state, process } = stateOf(dir, name);
    const address = settings.nodes.find((node) => node.name === name)?.address ?? serverAddress(settings);
    return { name, state: faultOf(dir, name) ?? state, pid: process?.pid, address };
  });
  const isStopped = components.every(({ state }) => state === "stopped");
  const problem = isStopped ? undefined : (lackOfRoom(dir) ?? (await firstProblem(dir, settings)));
  const { appsDomain, routerAddress: address = LOOPBACK, httpPort, httpsPort } = settings;
  const report = {
    state: isStopped ? "stopped" : problem ? "degraded" : "ready",
    problem,
    dir: dir.path,
    api: publishedUrl(settings),
    console: consoleUrlAt(publishedUrl(settings)),
    // On machines, each agent chooses where it listens.
    router: { appsDomain, ...(settings.machine ? {} : { address, httpPort, httpsPort }), caFile: dir.caCert },
    kubeconfig: dir.kubeconfig,
    passwords: readPasswords(dir),
    profile: settings.profile,
    without: settings.without,
    rootless: settings.rootless,
    egress: settings.rootless ? hasSlirp(dir) : hasEgress(dir.id()),
    components,
    ...(stateOf(dir, SERVER).state === "running" ? await alertsOf(dir, settings) : {}),
  };
  if (report.state !== "ready") process.exitCode = 1;
  if (output === "json") return print(JSON.stringify(report, undefined, 2));
  printTable([
    ["Cluster", problem ? `${report.state}: ${problem}` : report.state],
    ["API", report.api],
    ["Console", report.console],
    ["Routes", settings.machine ? `*.${appsDomain}, at each node` : routeUrls(settings)],
    ["CA", dir.caCert],
    ["Kubeconfig", report.kubeconfig],
    ["Profile", report.profile],
    ...(report.rootless ? [["Rootless", 'yes; "underway check" says what that leaves out']] : []),
    ...(report.without.length > 0 ? [["Without", report.without.join(", ")]] : []),
    ...(settings.machine ? [] : [["Egress", report.egress ? "on" : settings.offline ? "off (--offline)" : "off"]]),
  ]);
  print("");
  printTable([
    ["COMPONENT", "STATE", "PID", "ADDRESS"],
    ...components.map(({ name, state, pid, address }) => [name, state, String(pid ?? "-"), address]),
  ]);
  if (report.alertDelivery) print(`\n${escapeControls(report.alertDelivery)}`);
  if (!report.alerts?.length) return;
  print("");
  printTable([
    ["ALERT", "SEVERITY", "SINCE", "MESSAGE"],
    ...report.alerts.map(({ rule, severity, since, message }) => [rule, severity, since, message]),
  ]);
}

type ShownAlert = Pick<Alert, "rule" | "severity" | "message"> & { readonly since: string };

/** Empty if the API does not answer, which is reported as the cluster's problem. `alertDelivery` says why that fails. */
async function alertsOf(
  dir: ClusterDir,
  settings: ClusterSettings,
): Promise<{ alerts?: ShownAlert[]; alertDelivery?: string }> {
  const client = adminClient(dir, settings);
  const signal = AbortSignal.timeout(ANSWER_MS);
  const [alerts, operators] = await Promise.all([
    client.list(Alert, { signal }).catch(() => undefined),
    client.list(ClusterOperator, { signal, fieldSelector: "metadata.name=monitoring" }).catch(() => undefined),
  ]);
  client.close();
  return {
    alerts: alerts?.items.map(({ rule, severity, message, metadata }) => ({
      rule,
      severity,
      since: metadata.creationTimestamp,
      message,
    })),
    alertDelivery: findCondition(operators?.items[0]?.status?.conditions, ALERT_DELIVERY_WAITING)?.message,
  };
}

async function firstProblem(dir: ClusterDir, settings: ClusterSettings): Promise<string | undefined> {
  const faulty = settings.nodes.find(({ name }) => faultOf(dir, name));
  if (faulty) return `${faulty.name} is ${faultOf(dir, faulty.name)}`;
  const client = adminClient(dir, settings);
  try {
    return await obstacle(dir, settings, client);
  } finally {
    client.close();
  }
}
