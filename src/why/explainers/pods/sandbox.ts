// A pod that is on its node, with no container yet: the step that it is in, and the first failure of that step.
import { type Event, Node, Pod } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, keyOf, referenceTo } from "../../../model/object.ts";
import { isPodFinished } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import type { Index } from "../../../model/table.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import { lastSeenMs, type Snapshot } from "../../snapshot.ts";
import type { Cause, Explainer, Trouble } from "../../trouble.ts";
import { count, editCommand, msOf, settling, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { isUnderways } from "../nodes/silence.ts";
import { hasStarted, membersOf } from "./members.ts";

const SLOW_PULL_MS = 30_000;
const SANDBOX_FAILURES = new Set(["FailedCreatePodSandBox", "NetworkNotReady"]);

export const byNode: Index<Pod> = (pod) => (pod.spec.nodeName && !isPodFinished(pod) ? [pod.spec.nodeName] : []);

export const sandboxExplainer: Explainer<Pod> = {
  kind: Pod,
  explain(pod, { snapshot }) {
    if (!pod.spec.nodeName || isPodFinished(pod) || isBeingDeleted(pod)) return undefined;
    const isCreating = membersOf(pod).every(
      ({ status }) => !/Err|BackOff|Invalid/.test(status?.state?.waiting?.reason ?? ""),
    );
    const pull = isCreating ? pullOf(pod, snapshot) : undefined;
    if (pull) return explainPull(pod, pull, snapshot);
    if (!isCreating || hasStarted(pod)) return undefined;
    const events = snapshot.eventsAbout(referenceTo(pod));
    const failures = events.filter(({ reason }) => SANDBOX_FAILURES.has(reason ?? ""));
    const path = events.findLast(({ message }) => message?.includes("hostPath"));
    if (failures.length > 0) return explainSandbox(pod, failures, snapshot);
    return path?.reason === "FailedMount" ? explainHostPath(pod, path, snapshot) : undefined;
  },
};

/** The event that began a pull which has not ended. */
function pullOf(pod: Pod, snapshot: Snapshot): Event | undefined {
  const events = snapshot.eventsAbout(referenceTo(pod));
  const waiting = membersOf(pod).filter(({ status }) => status?.state?.waiting);
  return events.findLast(
    (begun) =>
      begun.reason === "Pulling" &&
      waiting.some(({ spec }) => begun.involvedObject.fieldPath?.endsWith(`{${spec.name}}`)) &&
      !events.some(
        (other) =>
          other !== begun &&
          other.involvedObject.fieldPath === begun.involvedObject.fieldPath &&
          lastSeenMs(other) >= lastSeenMs(begun),
      ),
  );
}

function explainPull(pod: Pod, pull: Event, snapshot: Snapshot): Trouble {
  const sinceMs = lastSeenMs(pull);
  const image = /"(.*)"/.exec(pull.message ?? "")?.[1] ?? "its image";
  if (snapshot.nowMs - sinceMs < SLOW_PULL_MS) return settling(pod, "Pulling", `is pulling ${image}`);
  const link = { about: referenceTo(pod), evidence: [citeEvent(pull)], sinceMs };
  const [ahead] = snapshot
    .lookup(Pod, byNode, pod.spec.nodeName ?? "")
    .flatMap((other) => [pullOf(other, snapshot) ?? []].flat().map((event) => ({ other, event })))
    .filter(({ event }) => lastSeenMs(event) < sinceMs && event.message !== pull.message)
    .toSorted((a, b) => lastSeenMs(a.event) - lastSeenMs(b.event));
  // Underway's nodes pull in parallel. A kubelet, by default, pulls one image at a time.
  if (ahead && !isUnderways(snapshot.get(Node, { name: pod.spec.nodeName ?? "" }))) {
    const says = `waits to pull ${image}, most likely in its node's queue behind ${keyOf(ahead.other.metadata)}`;
    return { ...link, reason: "PullQueued", says, because: [explainPull(ahead.other, ahead.event, snapshot)] };
  }
  const command = shell`kubectl set image ${target(topOwnerOf(pod, snapshot))} CONTAINER=IMAGE`;
  return {
    ...link,
    reason: "PullSlow",
    says: `has been pulling ${image}, with no error and no end`,
    waiting: { helps: "perhaps", note: "A large image takes minutes, and a stalled registry for ever." },
    fixes: [
      { summary: "Use a smaller image or a nearer registry", command, risk: "low", caution: "its pods are replaced" },
    ],
    shared: image,
  };
}

function explainSandbox(pod: Pod, failures: readonly Event[], snapshot: Snapshot): Trouble {
  const name = pod.spec.nodeName ?? "";
  const [first] = failures.toSorted((a, b) => (msOf(a.firstTimestamp) ?? 0) - (msOf(b.firstTimestamp) ?? 0));
  const says = `gets no sandbox from its node`;
  const link = { about: referenceTo(pod), reason: "SandboxFails", says, evidence: first ? [citeEvent(first)] : [] };
  const cause = sandboxCause(name, first?.message ?? "", snapshot);
  return { ...link, sinceMs: msOf(pod.metadata.creationTimestamp), because: [cause] };
}

function sandboxCause(name: string, message: string, snapshot: Snapshot): Cause {
  const node = snapshot.get(Node, { name });
  const about = { apiVersion: "v1", kind: "Node", name };
  const cordon = {
    summary: "Keep new pods off it meanwhile",
    command: shell`kubectl cordon ${name}`,
    risk: "low",
  } as const;
  const cause = { about, evidence: [], waiting: WILL_NOT_HELP, fixes: [cordon] };
  if (/no IP addresses available|range is full|no free address/i.test(message)) {
    const live = snapshot
      .lookup(Pod, byNode, name)
      .filter(({ spec, status }) => !spec.hostNetwork && status?.podIP).length;
    const ipv4 = (text: string): number => text.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
    const [, from, to] = /([\d.]{7,})-([\d.]{7,})/.exec(message) ?? [];
    const size = from && to ? ipv4(to) - ipv4(from) : 2 ** (32 - Number(node?.spec.podCIDR?.split("/")[1])) - 3;
    const evidence = node ? [citeField(node, "spec.podCIDR", node.spec.podCIDR)] : [];
    if (!(live < size / 2) || !snapshot.hasAll(Pod))
      return { ...cause, evidence, reason: "PodAddressesUsedUp", says: "has no pod address left" };
    const command = shell`ssh ${name} sudo ls /var/lib/cni/networks/NETWORK`;
    return {
      ...cause,
      reason: "PodAddressesLeaked",
      says: `has leased all of its ${size} pod addresses, and runs ${count(live, "pod")}: the other leases are stale`,
      evidence,
      fixes: [{ summary: "List the leases, and remove those that no pod has", command, risk: "none" }, cordon],
    };
  }
  if (/\/proc\/\d+\/ns\/net/.test(message)) {
    const says = "lost the sandbox's process before its network was set up, so the network error is only a consequence";
    const waiting = {
      helps: "perhaps",
      note: "Each try makes a new sandbox. Too small a memory limit kills every one.",
    } as const;
    return { ...cause, reason: "SandboxProcessGone", says, waiting };
  }
  if (/cni|network/i.test(message))
    return { ...cause, reason: "NetworkPluginFails", says: "has a network plugin that fails" };
  return { ...cause, reason: "RuntimeFails", says: "has a container runtime that cannot make the sandbox" };
}

function explainHostPath(pod: Pod, failure: Event, snapshot: Snapshot): Cause {
  const volume = pod.spec.volumes?.find(({ name }) => failure.message?.includes(`"${name}"`));
  const command = editCommand(topOwnerOf(pod, snapshot));
  return {
    about: referenceTo(pod),
    reason: "HostPathMissing",
    says: `needs ${volume?.hostPath?.path ?? "a path"} on node ${pod.spec.nodeName}, where it is missing or of another type`,
    evidence: [citeField(pod, `spec.volumes[${volume?.name}].hostPath`, volume?.hostPath), citeEvent(failure)],
    waiting: WILL_NOT_HELP,
    fixes: [{ summary: "Create the path on the node, or correct the volume", command, risk: "low" }],
    shared: volume?.hostPath?.path,
  };
}
