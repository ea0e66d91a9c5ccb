// Kinds that only their conditions tell about: autoscalers, and custom resources that follow the usual conventions.
import { schemaOfKind } from "../../model/definitions.ts";
import { DaemonSet, Deployment, StatefulSet } from "../../model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler } from "../../model/generated/autoscaling-v2.ts";
import { Job } from "../../model/generated/batch-v1.ts";
import { PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import { type KubeObject, parseApiVersion, referenceTo } from "../../model/object.ts";
import { shell } from "../../model/shell.ts";
import { firstCondition } from "../conditions.ts";
import { citeCondition } from "../evidence.ts";
import type { Explainer } from "../trouble.ts";
import { ageMs, msOf, settling, target } from "../wording.ts";

/** Metrics take a while to appear, and operators to act. */
const PATIENCE_MS = 120_000;
const OWNED = [Deployment, StatefulSet, DaemonSet, Job, Pod, PersistentVolumeClaim];
/** Not ready, but by design. */
const AT_REST = /complete|succeeded|finished|suspend|paused|stopped|hibernat|disabled|scaled ?(to ?zero|down)/i;

export const autoscalerExplainer: Explainer<HorizontalPodAutoscaler> = {
  kind: HorizontalPodAutoscaler,
  explain(autoscaler, { snapshot }) {
    const condition = firstCondition(autoscaler, "AbleToScale=False", "ScalingActive=False");
    if (!condition || condition.reason === "ScalingDisabled") return undefined;
    if (ageMs(condition.lastTransitionTime, snapshot) < PATIENCE_MS)
      return settling(autoscaler, "Measuring", "cannot scale yet");
    const { kind, name } = autoscaler.spec.scaleTargetRef;
    const about = referenceTo(autoscaler);
    const lacksRequest = condition.message?.includes("missing request");
    const workload = target({ ...about, kind, name });
    return {
      about,
      reason: "CannotScale",
      says: `does not scale ${kind} ${name}: ${condition.type === "AbleToScale" ? "it cannot get at it" : lacksRequest ? "its pods request nothing to measure against" : "it gets no metrics"}`,
      evidence: [citeCondition(autoscaler, condition)],
      sinceMs: msOf(condition.lastTransitionTime),
      waiting: { helps: lacksRequest ? "no" : "perhaps" },
      fixes: lacksRequest
        ? [
            {
              summary: "Give them a request",
              command: shell`kubectl set resources ${workload} --requests=cpu=AMOUNT`,
              risk: "low",
              caution: "its pods are replaced",
            },
          ]
        : [
            {
              summary: "Check the target and the metrics API",
              command: shell`kubectl describe ${target(about)}`,
              risk: "none",
            },
          ],
    };
  },
};

export const customResourceExplainer: Explainer = {
  explain(object, { snapshot, troubleOf }) {
    const condition = firstCondition(
      object,
      "Stalled=True",
      "Failed=True",
      "Degraded=True",
      "Ready=False",
      "Available=False",
    );
    if (!condition || AT_REST.test(condition.reason ?? "")) return undefined;
    if (schemaOfKind({ ...parseApiVersion(object.apiVersion), kind: object.kind })) return undefined;
    const about = referenceTo(object);
    const since = condition.lastTransitionTime ?? object.metadata.creationTimestamp;
    const says = `is ${condition.status === "False" ? "not " : ""}${condition.type}`;
    const link = {
      about,
      reason: "ResourceNotReady",
      says,
      evidence: [citeCondition(object, condition)],
      sinceMs: msOf(since),
    };
    const because = OWNED.flatMap((kind) => snapshot.controlled<KubeObject>(kind, object)).flatMap(
      (owned) => troubleOf(owned) ?? [],
    );
    if (because.length > 0) return { ...link, because };
    if (ageMs(since, snapshot) < PATIENCE_MS) return settling(object, "Reconciling", `${says} just now`);
    return {
      ...link,
      says: `${says}, in its operator's words`,
      waiting: { helps: "perhaps", note: "That depends on the operator." },
      fixes: [{ summary: "See its events too", command: shell`kubectl describe ${target(about)}`, risk: "none" }],
      shared: `${object.kind} ${condition.reason} ${condition.message}`,
    };
  },
};
