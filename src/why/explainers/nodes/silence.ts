// A node that the API server no longer hears: alone, which points at the node, or with others, which points away from it.
import { shortDuration } from "../../../model/duration.ts";
import { Node } from "../../../model/generated/core-v1.ts";
import { memoized } from "../../../model/memo.ts";
import { fenceOf, OUT_OF_SERVICE, readyConditionOf } from "../../../model/nodes.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import type { Index } from "../../../model/table.ts";
import type { JournalLine } from "../../capture.ts";
import { citeCondition, citeField, citeJournal } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Fix, Trouble, Waiting } from "../../trouble.ts";
import { count, msOf, someOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainPendingRequests } from "./requests.ts";

const TOGETHER_MS = 60_000;
/** A node is marked well after its trouble begins, and its clock may differ. */
const LEAD_MS = 300_000;
const UNTIL_BACK: Waiting = { helps: "perhaps", note: "Only if contact comes back by itself." };

const markedMs = (node: Node): number => msOf(readyConditionOf(node)?.lastTransitionTime) ?? 0;
const byReadiness: Index<Node> = (node) => [readyConditionOf(node)?.status ?? ""];

export function isUnderways(node: Node | undefined): boolean {
  return node?.status?.nodeInfo?.kubeletVersion?.includes("underway") ?? false;
}

export function nodeLogsCommand(name: string, node: Node | undefined): string {
  return isUnderways(node) ? shell`underway logs ${name}` : shell`ssh ${name} sudo journalctl -u kubelet --since=-1h`;
}

/** What frees the pods and volumes of a node that will not answer. */
export function fenceFixes(node: Node): Fix[] {
  if (fenceOf(node)) return [];
  const { name } = node.metadata;
  const command = isUnderways(node)
    ? shell`underway node fence ${name}`
    : shell`kubectl taint node ${name} ${OUT_OF_SERVICE}=nodeshutdown:NoExecute`;
  const summary = "Once you know that the node is off, say so, which frees its pods and volumes";
  return [{ summary, command, risk: "high", caution: "if it still runs, two pods may write the same data" }];
}

/** The silent nodes that were marked within a minute of the first of them, this one included. */
function companyOf(node: Node, snapshot: Snapshot): Node[] {
  let company: Node[] = [];
  const silent = snapshot.lookup(Node, byReadiness, "Unknown");
  for (const next of silent.toSorted((a, b) => markedMs(a) - markedMs(b))) {
    if (company[0] && markedMs(next) - markedMs(company[0]) > TOGETHER_MS) {
      if (company.includes(node)) break;
      company = [];
    }
    company.push(next);
  }
  return company.toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name, "en", { numeric: true }));
}

/** The answer goes through all silent nodes, and every pod of each asks for it. */
const silencesIn = memoized((snapshot: Snapshot) => memoized((node: Node) => silenceOf(node, snapshot)));

export function explainSilence(node: Node | undefined, snapshot: Snapshot): Trouble | undefined {
  return node && silencesIn(snapshot)(node);
}

function silenceOf(node: Node, snapshot: Snapshot): Trouble | undefined {
  const ready = readyConditionOf(node);
  if (ready?.status !== "Unknown") return undefined;
  const { name } = node.metadata;
  const company = companyOf(node, snapshot);
  const names = company.map(({ metadata }) => metadata.name);
  const isTogether = company.length >= Math.max(2, Math.min(5, snapshot.list(Node).length / 3));
  const spreadMs = Math.max(...company.map(markedMs)) - Math.min(...company.map(markedMs));
  const fence = fenceOf(node);
  const link = {
    about: referenceTo(node),
    reason: isTogether ? "NodesSilentTogether" : "NodeSilent",
    says: isTogether
      ? `is one of ${count(company.length, "node")} that went silent within ${shortDuration(Math.max(1000, spreadMs))} (${someOf(names)}): suspect their path to the API server, not the nodes`
      : fence
        ? "is silent, and marked as down"
        : "is silent: it is down, or cannot reach the API server",
    evidence: [citeCondition(node, ready), ...(fence ? [citeField(node, "spec.taints", fence.key)] : [])],
    sinceMs: markedMs(node),
  };
  const concerned = isTogether ? names : [name];
  const cause = explainPendingRequests(concerned, snapshot) ?? readJournal(node, concerned, snapshot);
  if (cause) return { ...link, because: [cause] };
  const summary = isTogether
    ? "See whether one of them can resolve and reach the API server, and check what lies between"
    : "See whether it is up, and what it logs";
  const fixes = [{ summary, command: nodeLogsCommand(name, node), risk: "none" } as const];
  return { ...link, waiting: UNTIL_BACK, fixes, shared: concerned[0] };
}

interface Reading {
  readonly topic: JournalLine["topic"];
  readonly reason: string;
  readonly says: string;
  readonly remedy: string;
  readonly probe: string;
}

/** A failed look-up or handshake also logs as a failed connection, so that comes last. */
const READINGS: readonly Reading[] = [
  {
    topic: "certificate",
    reason: "NodeCertificateRefused",
    says: "has a certificate that has expired, or is not trusted",
    remedy: "Check its dates, and give the kubelet bootstrap credentials with which to ask for a new one",
    probe: "sudo openssl x509 -noout -dates -in /var/lib/kubelet/pki/kubelet-client-current.pem",
  },
  {
    topic: "dns",
    reason: "NodeCannotResolve",
    says: "cannot look up the API server's name",
    remedy: "Mend the name servers that it uses",
    probe: "cat /etc/resolv.conf",
  },
  {
    topic: "connection",
    reason: "NodeCannotConnect",
    says: "is running, but its connections to the API server fail",
    remedy: "Try the path, and mend the route or the load balancer on it",
    probe: "curl -k API_SERVER/livez",
  },
];

function readJournal(node: Node, names: readonly string[], { capture }: Snapshot): Cause | undefined {
  const fromMs = markedMs(node) - LEAD_MS;
  const lines = capture.journal.filter((line) => names.includes(line.node) && (line.atMs ?? fromMs) >= fromMs);
  for (const { topic, reason, says, remedy, probe } of READINGS) {
    const line = lines.find((each) => each.topic === topic);
    if (!line) continue;
    return {
      about: { apiVersion: "v1", kind: "Node", name: line.node },
      reason,
      says,
      evidence: [citeJournal(line)],
      waiting: topic === "certificate" ? WILL_NOT_HELP : UNTIL_BACK,
      fixes: [{ summary: remedy, command: `${shell`ssh ${line.node}`} ${probe}`, risk: "none" }],
    };
  }
  return undefined;
}
