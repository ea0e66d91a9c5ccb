import { Namespace, Pod, PodTemplate, type PodSpec } from "../../../model/generated/core-v1.ts";
import { equal } from "../../../model/json.ts";
import { keyOf } from "../../../model/object.ts";
import { ADMITTED_BY, BUILD_CONSTRAINTS, isExempt, isProject, REQUIRED_CONSTRAINTS } from "../../../model/projects.ts";
import { BUILD_CONTROLLER, isControlPlane } from "../../auth/identities.ts";
import type { ApiContext } from "../../context.ts";
import type { AdmissionPlugin, AdmissionRequest } from "../admission.ts";
import { isAbout, refusal, workloadTemplate, writes } from "../requests.ts";
import { assignToContainer } from "./assign.ts";
import { accountNameOf, accountUser, admissions, assignAll, explainRefusal, type Trial, usableBy } from "./judge.ts";

/**
 * Holds a project's pods to security context constraints. `mutate` picks the constraints and sets what they assign, and
 * `validate` makes sure that the pod still meets some, whatever a webhook has done to it since.
 */
export const securityContextConstraints: AdmissionPlugin = {
  name: "SecurityContextConstraint",

  mutate(request, context) {
    if (!writes(request, Pod, "ephemeralcontainers")) return;
    const { object: pod, oldObject: old } = request;
    const project = constrainedProject(request, context);
    if (!project || !pod.spec || !needsJudging(request, pod, old)) return;
    if (old && old.metadata.annotations?.[REQUIRED_CONSTRAINTS] !== pod.metadata.annotations?.[REQUIRED_CONSTRAINTS])
      throw refusal(request, `the annotation ${REQUIRED_CONSTRAINTS} of a pod cannot change`);

    const trial = {
      ...trialOf(pod, project, request, context),
      assign: old ? assignToNewContainers(old.spec) : assignAll,
      preferred: old?.metadata.annotations?.[ADMITTED_BY],
    };
    const [admitted] = admissions(trial, context);
    if (!admitted) throw refusal(request, explainRefusal(trial, context));
    pod.spec = admitted.spec;
    pod.metadata.annotations = { ...pod.metadata.annotations, [ADMITTED_BY]: admitted.constraints.metadata.name };
  },

  validate(request, context) {
    const project = constrainedProject(request, context);
    if (!project) return;
    if (request.operation === "CONNECT") return checkConnection(project, request, context);
    if (!writes(request, Pod, "ephemeralcontainers")) return warnOfWorkload(project, request, context);
    if (!needsJudging(request, request.object, request.oldObject)) return;
    const trial = trialOf(request.object, project, request, context);
    const [admitted] = admissions(trial, context);
    if (!admitted) throw refusal(request, explainRefusal(trial, context));
    request.annotate("securitycontextconstraints.admission.openshift.io/chosen", admitted.constraints.metadata.name);
  },
};

function constrainedProject({ namespace }: AdmissionRequest, context: ApiContext): Namespace | undefined {
  const found = namespace === undefined ? undefined : context.table(Namespace).get(namespace);
  return found && isProject(found) && !isExempt(found) ? found : undefined;
}

/** A pod whose grant has been withdrawn can still be adopted, released and finalized. */
function needsJudging({ user }: AdmissionRequest, pod: Pod, old: Pod | undefined): boolean {
  if (!old || !equal(pod.spec, old.spec)) return true;
  const marks = ({ metadata: { labels, annotations } }: Pod): unknown => [labels ?? {}, annotations ?? {}];
  return !isControlPlane(user) && !equal(marks(pod), marks(old));
}

/** The controllers hold every right but act for others, so their pods have only what the pod's account may use. */
function trialOf(pod: Pod, project: Namespace, { user }: AdmissionRequest, context: ApiContext): Trial {
  const account = accountUser(project, accountNameOf(pod.spec));
  const isUsable = usableBy(isControlPlane(user) ? [account] : [user, account], project, context);
  const isBuild = isControlPlane(user) && user.name === BUILD_CONTROLLER;
  return {
    project,
    pod,
    mayUse: isBuild ? ({ metadata }) => metadata.name === BUILD_CONSTRAINTS : isUsable,
    preferred: pod.metadata.annotations?.[ADMITTED_BY],
  };
}

function assignToNewContainers(old: PodSpec): Trial["assign"] {
  return ({ ephemeralContainers = [], securityContext }, rules) => {
    for (const container of ephemeralContainers) {
      if (!old.ephemeralContainers?.some(({ name }) => name === container.name))
        assignToContainer(container, securityContext, rules);
    }
  };
}

/** A shell in a pod has all that the pod has, so it takes the right to have made that pod. */
function checkConnection(project: Namespace, request: AdmissionRequest, context: ApiContext): void {
  const { subresource, user } = request;
  if (!isAbout(request, Pod) || (subresource !== "exec" && subresource !== "attach") || isControlPlane(user)) return;
  const pod = context.table(Pod).get(keyOf(request));
  if (!pod) return;
  const trial = trialOf(pod, project, request, context);
  const [admitted] = admissions(trial, context);
  if (admitted) return;
  const cause = "operation is not allowed because the pod's security context exceeds your permissions";
  throw refusal(request, `${subresource} ${cause}: ${explainRefusal(trial, context)}`);
}

/** The workload is stored all the same: the grant may be the next object of the same chart. */
function warnOfWorkload(project: Namespace, request: AdmissionRequest, context: ApiContext): void {
  const template = workloadTemplate(request, request.object);
  if (!template?.spec || isAbout(request, PodTemplate) || isControlPlane(request.user)) return;
  if (equal(template, workloadTemplate(request, request.oldObject))) return;
  const { metadata, spec } = template;
  const mayUse = usableBy([accountUser(project, accountNameOf(spec))], project, context);
  const trial = { project, pod: { metadata, spec }, mayUse, assign: assignAll };
  const [admitted] = admissions(trial, context);
  if (!admitted) request.warn(`its pods would be refused: ${explainRefusal(trial, context)}`);
}
