// A pod that stays Terminating. Its node must stop the containers, unmount the volumes and say so; then come finalizers.
import {
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  type Pod,
  type Volume,
} from "../../../model/generated/core-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { claimNameOf } from "../../../model/storage.ts";
import { citeEvent, citeField, citeJournal } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Evidence, Fix, Inquiry, Link, Trouble } from "../../trouble.ts";
import { ageMs, msOf, notCaptured, settling, someOf, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainSilence, fenceFixes, nodeLogsCommand } from "../nodes/silence.ts";
import { membersOf } from "../pods/members.ts";
import { citeWaits, explainPublishedWait } from "../published.ts";
import { explainFinalizers } from "./finalizers.ts";

/** After the grace period. */
const TEARING_DOWN_MS = 20_000;
const API_VOLUMES = ["configMap", "secret", "projected", "downwardAPI", "emptyDir", "hostPath"];

export function explainTerminating(pod: Pod, inquiry: Inquiry): Trouble {
  const { snapshot } = inquiry;
  const { deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
  const { nodeName = "" } = pod.spec;
  const stopping = settling(pod, "Stopping", "is being stopped");
  if (!nodeName || deletionGracePeriodSeconds === 0) return explainFinalizers(pod, inquiry) ?? stopping;
  const node = snapshot.get(Node, { name: nodeName });
  const link: Link = {
    about: referenceTo(pod),
    reason: "StopUnconfirmed",
    says: "stays Terminating until its node confirms that it has stopped",
    evidence: [citeField(pod, "metadata.deletionTimestamp", deletionTimestamp)],
    sinceMs: (msOf(deletionTimestamp) ?? 0) - (deletionGracePeriodSeconds ?? 0) * 1000,
  };
  const silence = explainSilence(node, snapshot);
  if (node && silence)
    return { ...link, fixes: silence.reason === "NodeSilent" ? fenceFixes(node) : [], because: [silence] };
  if (ageMs(deletionTimestamp, snapshot) < TEARING_DOWN_MS) return stopping;
  const running = membersOf(pod).filter(({ status }) => status?.state?.running);
  if (running.length === 0) return explainUnmount(pod, link, snapshot);
  const failure = snapshot.eventsAbout(link.about).findLast(({ reason }) => reason === "FailedKillPod");
  const evidence = [...(failure ? [citeEvent(failure)] : []), ...citeWaits(pod)];
  if (evidence.length === 0) return { ...link, because: [untold(pod, "has not said why it has not", snapshot)] };
  const mounts = mountsOf(pod, snapshot);
  const hint = mounts.length > 0 ? `, as when a process hangs on the volume ${namesOf(mounts)}` : "";
  return {
    ...link,
    reason: "ContainerOutlivesKill",
    says: `is past its grace period, and ${nodeName} cannot end its ${someOf(running.map(({ title }) => title))}${hint}`,
    evidence,
    waiting: { helps: "perhaps", note: "Only if what the process or the runtime waits for comes back." },
    fixes: [{ summary: "Read the node's log", command: nodeLogsCommand(nodeName, node), risk: "none" }, force(pod)],
  };
}

function force(pod: Pod): Fix {
  return {
    summary: "Give up on the pod",
    command: shell`kubectl delete ${target(referenceTo(pod))} --force --grace-period=0`,
    risk: "high",
    caution: "its processes and mounts stay on the node, and a replacement may write the same data",
  };
}

function untold(pod: Pod, says: string, snapshot: Snapshot): Trouble {
  const name = pod.spec.nodeName ?? "";
  const about = { apiVersion: "v1", kind: "Node", name };
  const node = snapshot.get(Node, about);
  if (!node && !snapshot.hasAll(Node)) return notCaptured(about, "was not captured", "nodes");
  if (node) return { about, reason: "NoReasonGiven", says, evidence: [], collect: [nodeLogsCommand(name, node)] };
  const waiting = {
    helps: "perhaps",
    note: "Its pods are collected within a minute or two, unless one could run twice.",
  } as const;
  return {
    about,
    reason: "NodeGone",
    says: "no longer exists",
    evidence: [{ type: "absence", object: about }],
    waiting,
  };
}

interface Mount {
  readonly volume: Volume;
  readonly claimName?: string;
  readonly claim?: PersistentVolumeClaim;
  readonly persistent?: PersistentVolume;
}

const namesOf = (mounts: readonly Mount[]): string => someOf(mounts.map(({ volume }) => volume.name));

/** Those with storage behind them. */
function mountsOf(pod: Pod, snapshot: Snapshot): Mount[] {
  return (pod.spec.volumes ?? [])
    .filter((volume) => !API_VOLUMES.some((type) => type in volume))
    .map((volume) => {
      const claimName = claimNameOf(pod, volume);
      const claim = snapshot.get(PersistentVolumeClaim, { namespace: pod.metadata.namespace, name: claimName ?? "" });
      return {
        volume,
        claimName,
        claim,
        persistent: snapshot.get(PersistentVolume, { name: claim?.spec.volumeName ?? "" }),
      };
    });
}

/** A kubelet puts the error after several hundred characters of names. */
function gistOf(line: string): string {
  return line.replace(/^.*? Error: /, "").replace(/ \(UniqueName: .*?\) ?: /, ": ");
}

function explainUnmount(pod: Pod, link: Link, snapshot: Snapshot): Trouble {
  const { nodeName = "" } = pod.spec;
  const mounts = mountsOf(pod, snapshot);
  const logged = snapshot.capture.journal.filter(
    ({ topic, text }) => topic === "unmount" && text.includes(pod.metadata.uid),
  );
  const telling = logged.find(({ text }) => text.includes("umount")) ?? logged[0];
  const proof = [
    ...(telling ? [citeJournal({ ...telling, text: gistOf(telling.text) })] : []),
    ...citeWaits(pod, "Unmounting"),
  ];
  const said = JSON.stringify([logged, proof]);
  const named = mounts.filter(({ volume, claim }) => said.includes(claim?.spec.volumeName ?? `/${volume.name}`));
  const suspects = named.length > 0 ? named : mounts;
  const lost = suspects.flatMap((mount) => explainLostStorage(pod, mount, snapshot) ?? []);
  const exits = membersOf(pod).flatMap(({ status }) => status?.state?.terminated?.finishedAt ?? []);
  const exited = exits.length > 0 ? `its containers exited at ${exits.toSorted().at(-1)}` : "no container of it runs";
  const what = suspects.length > 0 ? `its volume ${namesOf(suspects)}` : "a volume";
  if (proof.length === 0 && lost.length === 0) {
    const guess =
      mounts.length > 0
        ? `has most likely failed to unmount ${what}, which only its log would show`
        : "has not said why";
    const cause = explainPublishedWait(pod, snapshot) ?? untold(pod, guess, snapshot);
    return { ...link, says: `stays Terminating, although ${exited}`, because: [cause] };
  }
  const says = `stays Terminating: ${exited}, but ${what} is ${proof.length > 0 ? "" : "most likely "}still mounted on ${nodeName}`;
  const because = lost.length > 0 ? lost : [explainFailure(pod, suspects, proof, snapshot)];
  const evidence = lost.length > 0 ? [...link.evidence, ...proof] : link.evidence;
  return { ...link, reason: "StillMounted", says, evidence, because, fixes: [force(pod)] };
}

function mountFixes(pod: Pod, summary: string, snapshot: Snapshot): Fix[] {
  const { nodeName = "" } = pod.spec;
  if (citeWaits(pod).length > 0)
    return [{ summary, command: nodeLogsCommand(nodeName, snapshot.get(Node, { name: nodeName })), risk: "none" }];
  return [
    { summary, command: shell`ssh ${nodeName} grep ${pod.metadata.uid} /proc/mounts`, risk: "none" },
    {
      summary: "Detach that mount, and the node finishes by itself",
      command: shell`ssh ${nodeName} sudo umount --force --lazy MOUNT_POINT`,
      risk: "high",
      caution: "writes that have not reached the storage are lost",
    },
  ];
}

/** Its claim or volume went before it, which takes someone removing their finalizers. */
function explainLostStorage(pod: Pod, { claimName, claim }: Mount, snapshot: Snapshot): Cause | undefined {
  const about = claim
    ? { apiVersion: "v1", kind: "PersistentVolume", name: claim.spec.volumeName ?? "" }
    : { apiVersion: "v1", kind: "PersistentVolumeClaim", namespace: pod.metadata.namespace, name: claimName ?? "" };
  if (!about.name || snapshot.presenceOf({ group: "", kind: about.kind }, about) !== "absent") return undefined;
  return {
    about,
    reason: "StorageDeletedFirst",
    says: "was deleted before the pod had let go of it, so the storage behind the mount may be gone",
    evidence: [{ type: "absence", object: about }],
    waiting: WILL_NOT_HELP,
    fixes: mountFixes(pod, "Find the mount", snapshot),
  };
}

function explainFailure(pod: Pod, suspects: readonly Mount[], evidence: Evidence[], snapshot: Snapshot): Cause {
  const [{ volume, persistent } = {}] = suspects;
  const { nfs, glusterfs, csi } = { ...volume, ...persistent?.spec };
  const server =
    nfs?.server ?? glusterfs?.endpoints ?? csi?.volumeAttributes?.["servers"] ?? csi?.volumeAttributes?.["host"];
  const isBusy = /is busy|resource busy/i.test(JSON.stringify(evidence));
  const summary = isBusy
    ? "Find the mount, to see which process holds it"
    : "Bring the storage back, and check the mount";
  return {
    about: persistent ? referenceTo(persistent) : { apiVersion: "v1", kind: "Node", name: pod.spec.nodeName ?? "" },
    reason: isBusy ? "MountBusy" : "UnmountHangs",
    says: isBusy
      ? "has its mount held open by another process on the node"
      : `does not get through its unmount, most likely because its storage${server ? ` at ${server}` : ""} is gone or does not answer`,
    evidence,
    waiting: { helps: "perhaps", note: `Only if ${isBusy ? "that process ends" : "the storage comes back"}.` },
    fixes: mountFixes(pod, summary, snapshot),
    shared: isBusy ? undefined : server,
  };
}
