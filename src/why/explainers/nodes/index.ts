// What can be wrong with a node, and with a pod for being on a silent one.
import { timestamp } from "../../../model/clock.ts";
import { findCondition } from "../../../model/conditions.ts";
import { Node, Pod } from "../../../model/generated/core-v1.ts";
import { isNodeReady, readyConditionOf, UNREACHABLE } from "../../../model/nodes.ts";
import { controllerOf, referenceTo } from "../../../model/object.ts";
import { isPodFinished, tolerates } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { citeCondition, citeEvent, citeField } from "../../evidence.ts";
import { lastSeenMs, type Snapshot } from "../../snapshot.ts";
import type { Cause, Explainer } from "../../trouble.ts";
import { ageMs, msOf, settling, WILL_NOT_HELP } from "../../wording.ts";
import { citeWaits } from "../published.ts";
import { explainDrain } from "./drains.ts";
import { explainSharedHostname } from "./hostnames.ts";
import { explainSilence, fenceFixes, nodeLogsCommand } from "./silence.ts";

const STARTING_MS = 60_000;
const RECENT_MS = 900_000;
const SHORTAGES = { DiskPressure: "disk space", MemoryPressure: "memory", PIDPressure: "process ids" };

export const nodeExplainer: Explainer<Node> = {
  kind: Node,
  explain: (node, inquiry) =>
    explainSilence(node, inquiry.snapshot) ??
    explainTwoMachines(node, inquiry.snapshot) ??
    explainUnready(node, inquiry.snapshot) ??
    explainPressure(node, inquiry.snapshot) ??
    explainDrain(node, inquiry) ??
    explainSharedHostname(node, inquiry),
};

/** A kubelet announces a reboot when it finds another boot id than its own in the Node. After a real one it has just started. */
function explainTwoMachines(node: Node, snapshot: Snapshot): Cause | undefined {
  const about = referenceTo(node);
  const events = snapshot.eventsAbout(about).filter((event) => snapshot.nowMs - lastSeenMs(event) < RECENT_MS);
  const [earlier, later] = events.filter(({ reason }) => reason === "Rebooted").slice(-2);
  if (!earlier || !later || earlier.message === later.message) return undefined;
  if (events.some((event) => event.reason === "Starting" && lastSeenMs(event) > lastSeenMs(earlier))) return undefined;
  return {
    about,
    reason: "NodeNameShared",
    says: "is two machines under one name: each keeps overwriting the other's boot id and address",
    evidence: [earlier, later].map(citeEvent),
    waiting: WILL_NOT_HELP,
    fixes: [
      {
        summary: "Watch its address change to find both, then stop one and join it under another name",
        command: shell`kubectl get node ${about.name} -o wide --watch`,
        risk: "none",
      },
    ],
  };
}

function explainUnready(node: Node, snapshot: Snapshot): Cause | undefined {
  const ready = readyConditionOf(node);
  const network = findCondition(node.status?.conditions, "NetworkUnavailable");
  const fault = ready?.status === "False" ? ready : network?.status === "True" ? network : undefined;
  if (!fault) return undefined;
  if (ageMs(node.metadata.creationTimestamp, snapshot) < STARTING_MS) return settling(node, "Joining", "is joining");
  const isNetwork = fault === network || /network|cni/i.test(fault.message ?? "");
  const command = isNetwork
    ? shell`kubectl get pods -A --field-selector spec.nodeName=${node.metadata.name}`
    : nodeLogsCommand(node.metadata.name, node);
  return {
    about: referenceTo(node),
    reason: isNetwork ? "NodeNetworkDown" : "NodeNotReady",
    says: isNetwork ? "has no working pod network" : "reports that it cannot run pods",
    evidence: [citeCondition(node, fault)],
    sinceMs: msOf(fault.lastTransitionTime),
    waiting: { helps: "perhaps" },
    fixes: [{ summary: isNetwork ? "Look for the network plugin's pod there" : "Read its log", command, risk: "none" }],
    shared: isNetwork ? "network" : undefined,
  };
}

function explainPressure(node: Node, snapshot: Snapshot): Cause | undefined {
  const about = referenceTo(node);
  for (const [type, what] of Object.entries(SHORTAGES)) {
    const pressure = findCondition(node.status?.conditions, type);
    if (pressure?.status !== "True") continue;
    const reclaiming = snapshot.eventsAbout(about).filter(({ reason }) => reason === "EvictionThresholdMet");
    const command = shell`kubectl get --raw /api/v1/nodes/${about.name}/proxy/stats/summary`;
    return {
      about,
      reason: type,
      says: `is short of ${what}, so it evicts pods and turns new ones away`,
      evidence: [citeCondition(node, pressure), ...reclaiming.slice(-1).map(citeEvent)],
      sinceMs: msOf(pressure.lastTransitionTime),
      waiting: { helps: "perhaps", note: "Only if evicting pods frees enough." },
      fixes: [{ summary: `See what uses its ${what}`, command, risk: "none" }],
    };
  }
  return undefined;
}

export const strandedPodExplainer: Explainer<Pod> = {
  kind: Pod,
  explain(pod, { snapshot }) {
    const node = snapshot.get(Node, { name: pod.spec.nodeName ?? "" });
    const silence = isPodFinished(pod) ? undefined : explainSilence(node, snapshot);
    if (!node || !silence) return undefined;
    return {
      about: referenceTo(pod),
      reason: "OnSilentNode",
      says: `may or may not be running${evictionOf(pod, node, snapshot)}`,
      evidence: [citeField(pod, "spec.nodeName", pod.spec.nodeName), ...citeWaits(pod, "NodeNotFenced")],
      fixes: silence.reason === "NodeSilent" ? fenceFixes(node) : [],
      because: [silence],
    };
  },
};

function evictionOf(pod: Pod, node: Node, snapshot: Snapshot): string {
  const taint = node.spec.taints?.find(({ key, effect }) => key === UNREACHABLE && effect === "NoExecute");
  const limits = (pod.spec.tolerations ?? []).flatMap((each) =>
    taint && tolerates([each], taint) ? (each.tolerationSeconds ?? []) : [],
  );
  const dueMs = (msOf(taint?.timeAdded) ?? Infinity) + Math.min(...limits) * 1000;
  const isKept = citeWaits(pod).length > 0 && citeWaits(pod, "TolerationExpiring").length === 0;
  if (isKept || !Number.isFinite(dueMs) || dueMs < snapshot.nowMs) return "";
  // While no node at all is Ready, evictions are called off.
  if (!snapshot.list(Node).some(isNodeReady)) return "";
  return `, and will be evicted at ${timestamp(dueMs)}${controllerOf(pod) ? "" : ", with nothing to replace it"}`;
}
