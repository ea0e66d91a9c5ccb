// What may change in a pod once it exists: directly, and through `ephemeralcontainers` and `resize`.
import type { Field } from "../../../../model/field.ts";
import type { Container, NodeSelectorTerm, Pod, PodSpec, Toleration } from "../../../../model/generated/core-v1.ts";
import { equal } from "../../../../model/json.ts";
import { isSidecar, qosClassOf } from "../../../../model/pod.ts";
import { hasLabels } from "../../../../model/selectors.ts";
import type { PartSubresource } from "../../../kind.ts";
import { passes } from "../../rules.ts";
import { dropGatedFields } from "./defaults.ts";
import { REQUIRED } from "./placement.ts";
import { MIRROR_ANNOTATION, validatePodSpec } from "./spec.ts";

const LASTING_LISTS = ["containers", "initContainers"] as const;

function listOfOtherLength(spec: PodSpec, old: PodSpec): string | undefined {
  return LASTING_LISTS.find((list) => spec[list]?.length !== old[list]?.length);
}

function validateDeadline({ activeDeadlineSeconds: seconds }: PodSpec, at: Field, old: PodSpec): void {
  if (old.activeDeadlineSeconds === undefined) return;
  if (seconds === undefined) at.invalid(seconds, "must not update from a positive integer to nil value");
  else if (seconds > old.activeDeadlineSeconds) at.invalid(seconds, "must be less than or equal to previous value");
}

function keepsTolerations({ tolerations = [] }: PodSpec, old: PodSpec): boolean {
  const untimed = (toleration: Toleration): Toleration => ({ ...toleration, tolerationSeconds: undefined });
  return (old.tolerations ?? []).every((had) => tolerations.some((has) => equal(untimed(has), untimed(had))));
}

/** While scheduling gates hold a pod, the nodes that it may run on can be narrowed. */
function validateNarrowing(spec: PodSpec, at: Field, old: PodSpec): void {
  if (!hasLabels(old.nodeSelector, spec.nodeSelector))
    at.child("nodeSelector").invalid(spec.nodeSelector, "only additions to spec.nodeSelector are allowed");
  const termsOf = ({ affinity }: PodSpec): NodeSelectorTerm[] =>
    affinity?.nodeAffinity?.[REQUIRED]?.nodeSelectorTerms ?? [];
  const [terms, oldTerms] = [termsOf(spec), termsOf(old)];
  const field = at.child("affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms");
  if (oldTerms.length > 0 && terms.length !== oldTerms.length)
    return field.invalid(terms, "terms may not be added or removed");
  field.each(oldTerms, (had, item, index) => {
    const keeps = (list: keyof NodeSelectorTerm): boolean =>
      (had[list] ?? []).every((requirement, place) => equal(requirement, terms[index]?.[list]?.[place]));
    if (!keeps("matchExpressions") || !keeps("matchFields")) item.invalid(terms[index], "only additions are allowed");
  });
}

/** A spec without the parts that an update may change. */
function fixedPart(spec: PodSpec, isGated: boolean): PodSpec {
  const withoutImage = (container: Container): Container => ({ ...container, image: undefined });
  return {
    ...spec,
    containers: spec.containers.map(withoutImage),
    initContainers: spec.initContainers?.map(withoutImage),
    activeDeadlineSeconds: undefined,
    tolerations: undefined,
    schedulingGates: undefined,
    ...(isGated && { nodeSelector: undefined, affinity: { ...spec.affinity, nodeAffinity: undefined } }),
  };
}

export function validateSpecChange(spec: PodSpec, at: Field, old: PodSpec): void {
  const resized = listOfOtherLength(spec, old);
  if (resized) return at.child(resized).forbidden("pod updates may not add or remove containers");
  validateDeadline(spec, at.child("activeDeadlineSeconds"), old);
  if (!keepsTolerations(spec, old))
    at.child("tolerations").forbidden("existing toleration can not be modified except its tolerationSeconds");
  at.child("schedulingGates").each(spec.schedulingGates, ({ name }, gate) => {
    if (!old.schedulingGates?.some((had) => had.name === name))
      gate.child("name").forbidden(`only deletion is allowed, but found new scheduling gate '${name}'`);
  });
  const isGated = old.schedulingGates !== undefined;
  if (isGated) validateNarrowing(spec, at, old);
  const [now, before] = [fixedPart(spec, isGated), fixedPart(old, isGated)];
  const names = Object.keys({ ...now, ...before }) as (keyof PodSpec)[];
  const changed = names.filter((name) => !equal(now[name], before[name]));
  if (changed.length === 0) return;
  at.forbidden(
    "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`," +
      "`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations); " +
      `this one changes ${changed.map((name) => `spec.${name}`).join(", ")}`,
  );
}

export const ephemeralContainers: PartSubresource<Pod> = {
  type: "part",
  merge({ spec }, old) {
    dropGatedFields(spec);
    return { ...old, spec: { ...old.spec, ephemeralContainers: spec.ephemeralContainers } };
  },
  validate({ metadata, spec }, at, old) {
    if (metadata.annotations?.[MIRROR_ANNOTATION] !== undefined)
      return at.forbidden("static pods do not support ephemeral containers");
    validatePodSpec(spec, at.child("spec"));
    for (const had of old.spec.ephemeralContainers ?? []) {
      const has = spec.ephemeralContainers?.find(({ name }) => name === had.name);
      if (!equal(has, had)) {
        const problem = `existing ephemeral containers "${had.name}" may not be ${has ? "changed" : "removed"}`;
        at.child("spec", "ephemeralContainers").forbidden(problem);
      }
    }
  },
};

function validateResizedContainer(container: Container, at: Field, old: Container): void {
  for (const list of ["requests", "limits"] as const) {
    if (Object.keys(old.resources?.[list] ?? {}).some((name) => container.resources?.[list]?.[name] === undefined))
      at.child("resources", list).forbidden(`resource ${list} cannot be removed`);
  }
}

function unresizablePart(spec: PodSpec): unknown {
  const fixed = ({ resources, ...rest }: Container): unknown => ({
    ...rest,
    resizePolicy: undefined,
    claims: resources?.claims,
    amounts: [resources?.requests, resources?.limits].map((list) => ({ ...list, cpu: undefined, memory: undefined })),
  });
  return LASTING_LISTS.map((list) => spec[list]?.map(fixed));
}

export const resize: PartSubresource<Pod> = {
  type: "part",
  merge(sent, old) {
    // Validation refuses this.
    if (listOfOtherLength(sent.spec, old.spec)) return { ...old, spec: sent.spec };
    const spec = { ...old.spec };
    for (const list of LASTING_LISTS) {
      const containers = sent.spec[list]?.map((container, index) => {
        const { name, resources, resizePolicy } = container;
        return { ...(old.spec[list]?.[index] ?? container), name, resources, resizePolicy };
      });
      if (containers) spec[list] = containers;
    }
    return { ...old, spec };
  },
  validate({ spec }, root, old) {
    const at = root.child("spec");
    const isValid = passes(at, () => validatePodSpec(spec, at));
    const resized = listOfOtherLength(spec, old.spec);
    if (resized) at.child(resized).forbidden("containers may not be added or removed");
    if (resized || !isValid) return;
    if (old.spec.resources) return at.forbidden("pods with pod-level resources cannot be resized");
    if (qosClassOf(spec) !== qosClassOf(old.spec))
      at.invalid(qosClassOf(spec), "Pod QOS Class may not change as a result of resizing");
    // A node that can resize containers says so by reporting their resources.
    if (old.status?.containerStatuses?.some(({ state, resources }) => state?.running && !resources))
      at.forbidden("Pod running on node without support for resize");
    for (const list of LASTING_LISTS) {
      at.child(list).each(spec[list], (container, item, index) => {
        const had = old.spec[list]?.[index] ?? container;
        validateResizedContainer(container, item, had);
        if (list === "initContainers" && !isSidecar(had) && !equal(container.resources, had.resources))
          at.forbidden("resources for non-sidecar init containers are immutable");
      });
    }
    if (!equal(unresizablePart(spec), unresizablePart(old.spec)))
      at.forbidden("only cpu and memory resources are mutable");
  },
};
