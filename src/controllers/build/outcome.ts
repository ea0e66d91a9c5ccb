// What a build's pod says about the build.
import { BUILD_FAILURES, reportOf } from "../../model/builds.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import type { BuildStatus } from "../../model/generated/openshift-build-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { containerStatusesOf } from "../../model/pod.ts";

export type Outcome = Pick<BuildStatus, "phase" | "reason" | "message" | "logSnippet" | "output">;

export const POD_DELETED: Outcome = {
  phase: "Error",
  reason: "BuildPodDeleted",
  message: "The pod for this build was deleted before the build completed.",
};

export function outcomeOf(pod: Pod): Outcome {
  const phase = pod.status?.phase;
  if (phase === "Succeeded") {
    const { digest } = reportOf(pod);
    return { phase: "Complete", output: digest ? { to: { imageDigest: digest } } : {} };
  }
  if (isBeingDeleted(pod)) return POD_DELETED;
  if (phase === "Failed") return { phase, ...failureOf(pod), logSnippet: reportOf(pod).logSnippet };
  // A pod is Pending while its init containers run, but fetching the source is already part of the build.
  return {
    phase: containerStatusesOf(pod).some(({ state }) => state?.running ?? state?.terminated) ? "Running" : "Pending",
  };
}

/** What was done to the pod comes before what its program made of that. */
function failureOf(pod: Pod): Pick<Outcome, "reason" | "message"> {
  const { reason, message } = pod.status ?? {};
  if (reason === "DeadlineExceeded")
    return {
      reason,
      message: `The build did not complete within its deadline of ${pod.spec.activeDeadlineSeconds} s.`,
    };
  if (reason === "Evicted") return { reason: "BuildPodEvicted", message };
  if (containerStatusesOf(pod).some(({ state }) => state?.terminated?.reason === "OOMKilled"))
    return { reason: "OutOfMemoryKilled", message: "The build pod was killed due to an out of memory condition." };
  const report = reportOf(pod);
  return {
    reason: report.reason ?? "GenericBuildFailed",
    message: report.message ?? message ?? BUILD_FAILURES.GenericBuildFailed,
  };
}
