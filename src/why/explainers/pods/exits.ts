// Why a container ended, and keeps ending.
import type { ContainerStateTerminated } from "../../../model/generated/core-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { isPodFinished } from "../../../model/pod.ts";
import { addQuantities } from "../../../model/quantity.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Cause, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { count, editCommand, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { blameRevision } from "../workloads/revisions.ts";
import { citeLog, type Member } from "./members.ts";
import { explainProbeKill } from "./probes.ts";

type Reading = Pick<Cause, "reason" | "says"> & Partial<Pick<Cause, "evidence" | "fixes" | "waiting">>;

export function explainExit(member: Member, exit: ContainerStateTerminated, inquiry: Inquiry): Trouble {
  const { pod, spec, status, statusPath } = member;
  const { snapshot } = inquiry;
  const reading = explainProbeKill(member, exit, snapshot) ?? read(member, exit, inquiry);
  const restarts = status?.restartCount ?? 0;
  const path = `${statusPath}.${status?.state?.terminated ? "state" : "lastState"}.terminated`;
  const said = [`exit code ${exit.exitCode}`, exit.reason, exit.message?.trim()].filter(Boolean).join(", ");
  const cause: Cause = {
    about: referenceTo(pod),
    waiting: WILL_NOT_HELP,
    shared: `${topOwnerOf(pod, snapshot).uid} ${spec.name}`,
    ...reading,
    says: restarts > 0 ? `${reading.says}, after ${count(restarts, "restart")}` : reading.says,
    evidence: [citeField(pod, path, said), ...(reading.evidence ?? []), ...citeLog(member, snapshot, "ended")],
  };
  return blameRevision(pod, cause, snapshot);
}

function read(
  { pod, spec, specPath, status, title }: Member,
  exit: ContainerStateTerminated,
  { snapshot }: Inquiry,
): Reading {
  const owner = topOwnerOf(pod, snapshot);
  const change = (summary: string, command: string = editCommand(owner)): Fix[] => [
    { summary, command, risk: "low", caution: "its pods are replaced" },
  ];
  if (exit.reason === "OOMKilled") {
    const limit = spec.resources?.limits?.["memory"];
    const resources = limit ? `--limits=memory=${addQuantities(limit, limit)}` : "--requests=memory=AMOUNT";
    const command = shell`kubectl set resources ${target(owner)} -c ${spec.name} ${resources}`;
    return {
      reason: "OutOfMemory",
      says: `had its ${title} killed ${limit ? `at its memory limit of ${limit}` : "when the node ran out of memory"}`,
      evidence: [citeField(pod, `${specPath}.resources.limits.memory`, limit)],
      fixes: change("Give it more memory, or find what uses so much", owner.kind === "Pod" ? undefined : command),
    };
  }
  if (exit.reason === "StartError" || exit.reason === "ContainerCannotRun") {
    return {
      reason: "CommandCannotRun",
      says: `cannot run the command of its ${title}`,
      evidence: [citeField(pod, `${specPath}.command`, spec.command ?? "(the image's own)")],
      fixes: change("Name a program that the image has"),
    };
  }
  if (exit.exitCode === 0) {
    return {
      reason: "ExitsWithSuccess",
      says: `is meant to keep running, but its ${title} finishes and is started again`,
      evidence: [citeField(pod, "spec.restartPolicy", pod.spec.restartPolicy)],
      fixes: change("Keep the program in the foreground, or make this a Job"),
    };
  }
  const isEarlier = status?.state?.running !== undefined;
  const logs = shell`kubectl logs ${target(referenceTo(pod))} -c ${spec.name} ${isEarlier ? ["--previous"] : []}`;
  const how = exit.exitCode > 128 ? `on signal ${exit.exitCode - 128}` : `with code ${exit.exitCode}`;
  return {
    reason: "ContainerFails",
    says: `has its ${title} exit ${how}`,
    waiting: isPodFinished(pod)
      ? WILL_NOT_HELP
      : { helps: "perhaps", note: "Only if what the program lacks comes by itself." },
    fixes: [{ summary: "Read its whole log for what it lacks", command: logs, risk: "none" }],
  };
}
