// `status` in an agent's directory.
import { Client } from "../client/client.ts";
import { httpTransport } from "../client/http.ts";
import { readKubeconfig } from "../client/kubeconfig.ts";
import type { ClusterDir } from "../cluster/directory.ts";
import { type Guest, identityKey, type Membership, readGuest, readMembership } from "../cluster/machine/membership.ts";
import { nodeObstacle } from "../cluster/readiness.ts";
import { AGENT } from "../cluster/settings.ts";
import { stateOf } from "../cluster/supervisor.ts";
import { timestamp } from "../model/clock.ts";
import { Node } from "../model/generated/core-v1.ts";
import { messageOf } from "../model/log.ts";
import { isStatus } from "../model/status.ts";
import { expiryMs } from "../model/x509.ts";
import { print, printTable } from "./output.ts";

const ANSWER_MS = 5000;

export async function agentStatus(dir: ClusterDir, output: "text" | "json"): Promise<void> {
  const { state, process: own } = stateOf(dir, AGENT);
  const membership = readMembership(dir) ?? readGuest(dir);
  const starting = state === "starting" ? "the agent is starting" : undefined;
  const problem = state === "stopped" ? undefined : ((membership && (await problemOf(dir, membership))) ?? starting);
  const report = {
    state: state === "stopped" ? state : problem ? "degraded" : "ready",
    problem,
    dir: dir.path,
    node: membership?.name,
    api: membership?.server,
    podCidr: membership?.podCidr,
    certificateExpires:
      membership && "clientCert" in membership ? timestamp(expiryMs(membership.clientCert)) : undefined,
    components: [{ name: AGENT, state, pid: own?.pid }],
  };
  if (report.state !== "ready") process.exitCode = 1;
  if (output === "json") return print(JSON.stringify(report, undefined, 2));
  const rows = {
    Agent: problem ? `${report.state}: ${problem}` : report.state,
    PID: own?.pid,
    Node: report.node,
    API: report.api,
    "Pod range": report.podCidr,
    "Certificate until": report.certificateExpires,
  };
  printTable(Object.entries(rows).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));
}

async function problemOf(dir: ClusterDir, node: Membership | Guest): Promise<string | undefined> {
  const { name } = node;
  const access =
    "kubeconfig" in node
      ? await readKubeconfig(node.kubeconfig)
      : { ...node, cert: node.clientCert, key: identityKey(dir) };
  const client = new Client(httpTransport(access));
  try {
    const selection = { fieldSelector: `metadata.name=${name}`, signal: AbortSignal.timeout(ANSWER_MS) };
    return nodeObstacle(name, (await client.list(Node, selection)).items[0]);
  } catch (error) {
    if (isStatus(error, "Unauthorized")) return `the server no longer knows this machine as ${name}`;
    return `the API does not answer (${messageOf(error)})`;
  } finally {
    client.close();
  }
}
