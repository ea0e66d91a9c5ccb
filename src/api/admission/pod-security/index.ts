import { Field, invalid } from "../../../model/field.ts";
import { Namespace, Pod, type PodTemplateSpec } from "../../../model/generated/core-v1.ts";
import { equal } from "../../../model/json.ts";
import { allContainers } from "../../../model/pod.ts";
import { byNamespace } from "../../../model/table.ts";
import type { ApiContext } from "../../context.ts";
import type { AdmissionPlugin, AdmissionRequest } from "../admission.ts";
import { refusal, workloadTemplate, writes } from "../requests.ts";
import { plural, type Violation } from "./check.ts";
import {
  LABEL_PREFIX,
  mayTighten,
  nameOf,
  policyOf,
  type Standard,
  validatePolicyLabels,
  violationsOf,
} from "./policy.ts";

/** Holds pods to the Pod Security Standard that their namespace's labels name. Workloads only get warnings. */
export const podSecurity: AdmissionPlugin = {
  name: "PodSecurity",
  validate(request, context) {
    if (writes(request, Namespace)) return checkNamespace(request.object, request.oldObject, request, context);
    const template = templateOf(request);
    if (!template) return;
    const { enforce, audit, warn } = policyOf(context.table(Namespace).get(request.namespace ?? "")?.metadata.labels);
    const findings = (standard: Standard): string | undefined => {
      const found = violationsIn(template, standard).map(({ reason, detail }) => `${reason} (${detail})`);
      return found.length > 0 ? `PodSecurity "${nameOf(standard)}": ${found.join(", ")}` : undefined;
    };
    const audited = findings(audit);
    if (audited) request.annotate(`${LABEL_PREFIX}audit-violations`, `would violate ${audited}`);
    const refused = template === request.object && findings(enforce);
    if (refused) throw refusal(request, `violates ${refused}`);
    const warned = findings(warn);
    if (warned) request.warn(`would violate ${warned}`);
  },
};

function violationsIn({ metadata, spec }: PodTemplateSpec, standard: Standard): Violation[] {
  return spec ? violationsOf({ annotations: metadata?.annotations ?? {}, spec }, standard) : [];
}

/** The pod or the template to check, if the request has one. */
function templateOf(request: AdmissionRequest): PodTemplateSpec | undefined {
  if (writes(request, Pod, "ephemeralcontainers")) {
    // A pod that predates the policy can still be labelled or finalized. It only cannot run anything new.
    const images = (pod?: Pod): unknown => pod?.spec && allContainers(pod.spec).map(({ image }) => image);
    return equal(images(request.object), images(request.oldObject)) ? undefined : request.object;
  }
  return workloadTemplate(request, request.object);
}

function checkNamespace(
  { metadata }: Namespace,
  old: Namespace | undefined,
  request: AdmissionRequest,
  context: ApiContext,
): void {
  const at = new Field("metadata.labels");
  validatePolicyLabels(metadata.labels, at);
  if (at.errors.length > 0) throw invalid(Namespace, metadata.name, at.errors);

  const { enforce } = policyOf(metadata.labels);
  if (!old || !mayTighten(policyOf(old.metadata.labels).enforce, enforce)) return;
  const podsByReasons = new Map<string, string[]>();
  for (const pod of context.table(Pod).lookup(byNamespace, metadata.name)) {
    const reasons = violationsIn(pod, enforce)
      .map(({ reason }) => reason)
      .join(", ");
    if (reasons) podsByReasons.set(reasons, [...(podsByReasons.get(reasons) ?? []), pod.metadata.name]);
  }
  if (podsByReasons.size === 0) return;
  request.warn(
    `existing pods in namespace "${metadata.name}" violate the new PodSecurity enforce level "${nameOf(enforce)}"`,
  );
  const lines = [...podsByReasons].map(([reasons, names]) => {
    const [first, ...others] = names.toSorted();
    return `${first}${others.length > 0 ? ` (and ${others.length} other ${plural("pod", others)})` : ""}: ${reasons}`;
  });
  for (const line of lines.toSorted()) request.warn(line);
}
