// One round of an autoscaler, from what was measured to a size and its reasons. Reasons are upstream's.
import type {
  HorizontalPodAutoscalerCondition as Condition,
  HorizontalPodAutoscalerSpec as Spec,
  MetricStatus,
} from "../../model/generated/autoscaling-v2.ts";
import type { Notice } from "../../reconcile/controller.ts";
import { type History, type Limit, limited, remembering, stabilized } from "./behaviour.ts";
import { findingOf } from "./metrics.ts";
import type { Problem, Survey } from "./survey.ts";

export interface Round {
  readonly spec: Spec;
  readonly atMs: number;
  readonly survey: Survey | Problem;
  /** The other autoscalers that select some of the same pods. */
  readonly rivals: readonly string[];
  /** Of the rounds before this one. */
  readonly history?: History;
  /** Set once the new size has been sent. */
  readonly rescale?: { readonly refusal?: string };
}

export interface Verdict {
  /** Both are absent if they are unknown. */
  readonly current?: number;
  readonly desired?: number;
  /** Why the two differ. */
  readonly cause?: string;
  readonly metrics?: MetricStatus[];
  /** Of two with one type, the later holds. */
  readonly conditions: readonly Condition[];
  /** What keeps the autoscaler from acting. */
  readonly obstacle?: { readonly reason: string; readonly message: string };
  readonly notices: readonly Notice[];
  /** With this round. */
  readonly history?: History;
}

const LIMITS: Readonly<Record<Limit, string>> = {
  ScaleUpLimit: "the metrics ask for more replicas than may be added at this rate",
  ScaleDownLimit: "the metrics ask for fewer replicas than may be reached at this rate",
  TooManyReplicas: "the metrics ask for more than maxReplicas",
  TooFewReplicas: "the metrics ask for fewer than minReplicas",
};

function condition(type: string, holds: boolean, reason: string, message: string): Condition {
  return { type, status: holds ? "True" : "False", reason, message };
}

function blocked(type: string, reason: string, message: string): Verdict {
  const obstacle = { reason, message };
  return {
    conditions: [condition(type, false, reason, message)],
    obstacle,
    notices: [{ type: "Warning", ...obstacle }],
  };
}

export function verdictOf(round: Round): Verdict {
  const { survey, atMs } = round;
  if ("problem" in survey) {
    const verdict = blocked("AbleToScale", "FailedGetScale", `cannot read the target's scale: ${survey.problem}`);
    return { ...verdict, history: round.history };
  }
  const current = survey.scale.spec?.replicas ?? 0;
  const history = round.history ?? { advice: [{ atMs, replicas: current }], changes: [] };
  const sized = sizeOf(round, survey, current, history);
  const found = condition("AbleToScale", true, "SucceededGetScale", "the target's scale has been read");
  return withRescale(round, { history, current, ...sized, conditions: [found, ...sized.conditions] });
}

function sizeOf(round: Round, survey: Survey, current: number, history: History): Verdict {
  const { spec, atMs, rivals } = round;
  const { minReplicas = 1, maxReplicas } = spec;
  const plainly = { conditions: [], notices: [] };
  if (current === 0 && minReplicas > 0) {
    const message = "the target has been scaled to zero, and stays there until it is given a replica";
    return { ...plainly, desired: 0, conditions: [condition("ScalingActive", false, "ScalingDisabled", message)] };
  }
  if (current > maxReplicas)
    return { ...plainly, desired: maxReplicas, cause: "Current number of replicas above Spec.MaxReplicas" };
  if (current < minReplicas)
    return { ...plainly, desired: minReplicas, cause: "Current number of replicas below Spec.MinReplicas" };
  if (survey.selectorProblem)
    return blocked("ScalingActive", "InvalidSelector", `cannot select the target's pods: ${survey.selectorProblem}`);
  if (rivals.length > 0)
    return blocked(
      "ScalingActive",
      "AmbiguousSelector",
      `the target's pods are also selected by the autoscaler ${rivals.join(", ")}`,
    );

  const workload = {
    replicas: current,
    observedReplicas: survey.scale.status?.replicas ?? 0,
    pods: survey.pods,
    nowMs: atMs,
  };
  const findings = (spec.metrics ?? []).map((metric, index) => findingOf(metric, survey.figures[index], workload));
  // kubectl pairs these with the spec's by position, so one that has failed keeps its place.
  const metrics = findings.map((finding) => ("status" in finding ? finding.status : { type: "" }));
  const failures = findings.filter((finding) => "reason" in finding);
  const notices = failures.map((failure): Notice => ({ type: "Warning", ...failure }));
  const [highest] = findings.filter((finding) => "replicas" in finding).toSorted((a, b) => b.replicas - a.replicas);
  // The metric that cannot be read may be the one that needs the replicas.
  if (!highest || (failures.length > 0 && highest.replicas < current)) {
    const { reason, message } = failures[0] ?? { reason: "InvalidMetricSourceType", message: "it has no metric" };
    const summary: Notice = { type: "Warning", reason: "FailedComputeMetricsReplicas", message };
    return { ...blocked("ScalingActive", reason, message), metrics, notices: [...notices, summary] };
  }
  return { ...following(round, current, highest, history), metrics, notices };
}

function following(
  { spec, atMs }: Round,
  current: number,
  { replicas: advised, title }: { replicas: number; title: string },
  history: History,
): Omit<Verdict, "notices"> {
  const steady = stabilized(spec, current, advised, history, atMs);
  const { replicas: desired, limit } = limited(spec, current, steady, history, atMs);
  const [reason, message] =
    steady === advised
      ? ["ReadyForNewScale", "no earlier advice holds the size back"]
      : steady > advised
        ? ["ScaleDownStabilized", "more replicas were advised within the stabilization window"]
        : ["ScaleUpStabilized", "fewer replicas were advised within the stabilization window"];
  return {
    desired,
    cause: desired > current ? `${title} above target` : "All metrics below target",
    conditions: [
      condition("AbleToScale", true, reason, message),
      condition("ScalingActive", true, "ValidMetricFound", `the size follows from ${title}`),
      condition(
        "ScalingLimited",
        !!limit,
        limit ?? "DesiredWithinRange",
        limit ? LIMITS[limit] : "no bound or rate limits the size",
      ),
    ],
    history: { ...history, advice: remembering(history.advice, { atMs, replicas: advised }) },
  };
}

function withRescale({ rescale, atMs }: Round, verdict: Verdict): Verdict {
  const { current = 0, desired = 0, cause, conditions, notices, history } = verdict;
  if (!rescale) return verdict;
  const news = `New size: ${desired}; reason: ${cause}`;
  if (rescale.refusal !== undefined) {
    const failed = blocked("AbleToScale", "FailedUpdateScale", `cannot set the target's scale: ${rescale.refusal}`);
    return {
      ...verdict,
      conditions: [...conditions, ...failed.conditions],
      obstacle: failed.obstacle,
      notices: [
        ...notices,
        { type: "Warning", reason: "FailedRescale", message: `${news}; error: ${rescale.refusal}` },
      ],
    };
  }
  return {
    ...verdict,
    conditions: [
      ...conditions,
      condition("AbleToScale", true, "SucceededRescale", `the target's scale was set to ${desired}`),
    ],
    notices: [...notices, { type: "Normal", reason: "SuccessfulRescale", message: news }],
    history: history && { ...history, changes: remembering(history.changes, { atMs, replicas: desired - current }) },
  };
}
