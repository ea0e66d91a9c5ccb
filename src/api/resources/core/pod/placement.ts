// What a pod says about where it may run.
import type { Field } from "../../../../model/field.ts";
import type {
  NodeAffinity,
  NodeSelector,
  NodeSelectorRequirement,
  NodeSelectorTerm,
  PodAffinity,
  PodAffinityTerm,
  PodSpec,
  Toleration,
  TopologySpreadConstraint,
} from "../../../../model/generated/core-v1.ts";
import type { LabelSelector } from "../../../../model/generated/meta-v1.ts";
import { dnsLabel, dnsSubdomain, labelValue, qualifiedKey } from "../../../../model/names.ts";
import { validateLabels, validateLabelSelector } from "../../metadata.ts";
import { between, optional, positive, required, requiredAndValid, uniqueness } from "../../rules.ts";
import { TAINT_EFFECTS } from "../node.ts";

export const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
export const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";

const weight = between(1, 100);

function validateExpression({ key, operator, values = [] }: NodeSelectorRequirement, at: Field): void {
  const list = at.child("values");
  if (operator === "In" || operator === "NotIn") {
    if (values.length === 0) list.required(`must be specified when \`operator\` is '${operator}'`);
  } else if (operator === "Exists" || operator === "DoesNotExist") {
    if (values.length > 0) list.forbidden(`may not be specified when \`operator\` is '${operator}'`);
  } else if (operator === "Gt" || operator === "Lt") {
    if (values.length !== 1) list.required(`must be a single value when \`operator\` is '${operator}'`);
  } else at.child("operator").invalid(operator, "not a valid selector operator");
  at.child("key").check(key, qualifiedKey);
}

function validateFieldMatch({ key, operator, values = [] }: NodeSelectorRequirement, at: Field): void {
  if (operator !== "In" && operator !== "NotIn")
    at.child("operator").invalid(operator, "not a valid selector operator");
  else if (values.length !== 1) at.child("values").required("must be a single value in a node field selector");
  if (key === "metadata.name") at.child("values").each(values, (name, item) => item.check(name, dnsSubdomain));
  else at.child("key").invalid(key, "not a valid field selector key");
}

function validateNodeTerm({ matchExpressions, matchFields }: NodeSelectorTerm, at: Field): void {
  at.child("matchExpressions").each(matchExpressions, validateExpression);
  at.child("matchFields").each(matchFields, validateFieldMatch);
}

export function validateNodeSelector({ nodeSelectorTerms }: NodeSelector, at: Field): void {
  const terms = at.child("nodeSelectorTerms");
  if (nodeSelectorTerms.length === 0) terms.required("must have at least one node selector term");
  terms.each(nodeSelectorTerms, (term, item) => {
    validateNodeTerm(term, item);
    item
      .child("matchExpressions")
      .each(term.matchExpressions, ({ values }, expression) =>
        expression.child("values").each(values, (value, field) => field.check(value, labelValue)),
      );
  });
}

function validateNodeAffinity(affinity: NodeAffinity | undefined, at: Field): void {
  if (affinity?.[REQUIRED]) validateNodeSelector(affinity[REQUIRED], at.child(REQUIRED));
  at.child(PREFERRED).each(affinity?.[PREFERRED], (term, item) => {
    item.child("weight").check(term.weight, weight);
    validateNodeTerm(term.preference, item.child("preference"));
  });
}

function validateLabelKeys(keys: readonly string[] | undefined, at: Field, selector: LabelSelector | undefined): void {
  if (keys && !selector) return at.forbidden("must not be specified when labelSelector is not set");
  at.each(keys, (key, item) => item.check(key, qualifiedKey));
}

/** In a pod, each matched key has become one requirement of the selector. There may be no other for it. */
function validateMatchedOnce({ matchLabelKeys, labelSelector }: Omit<PodAffinityTerm, "topologyKey">, at: Field): void {
  const { matchLabels = {}, matchExpressions = [] } = labelSelector ?? {};
  const selected = [...Object.keys(matchLabels), ...matchExpressions.map(({ key }) => key)];
  at.each(matchLabelKeys, (key, item, index) => {
    if (selected.indexOf(key) !== selected.lastIndexOf(key) && matchLabelKeys?.lastIndexOf(key) === index)
      item.invalid(key, "exists in both matchLabelKeys and labelSelector");
  });
}

function validatePodTerm(term: PodAffinityTerm, at: Field): void {
  for (const name of ["labelSelector", "namespaceSelector"] as const) validateLabelSelector(term[name], at.child(name));
  for (const name of term.namespaces ?? []) at.child("namespace").check(name, dnsLabel);
  for (const name of ["matchLabelKeys", "mismatchLabelKeys"] as const)
    validateLabelKeys(term[name], at.child(name), term.labelSelector);
  at.child("matchLabelKeys").each(term.matchLabelKeys, (key, item) => {
    if (term.mismatchLabelKeys?.includes(key)) item.invalid(key, "exists in both matchLabelKeys and mismatchLabelKeys");
  });
  validateMatchedOnce(term, at);
  requiredAndValid(at.child("topologyKey"), term.topologyKey, qualifiedKey);
}

/** Visits each term of a pod's affinity and anti-affinity to other pods. */
export function eachPodTerm({ affinity }: PodSpec, at: Field, visit: (term: PodAffinityTerm, at: Field) => void): void {
  for (const name of ["podAffinity", "podAntiAffinity"] as const) {
    const terms: PodAffinity | undefined = affinity?.[name];
    at.child("affinity", name, REQUIRED).each(terms?.[REQUIRED], visit);
    at.child("affinity", name, PREFERRED).each(terms?.[PREFERRED], ({ podAffinityTerm }, item) =>
      visit(podAffinityTerm, item.child("podAffinityTerm")),
    );
  }
}

export function validateTolerations(tolerations: readonly Toleration[] | undefined, at: Field): void {
  at.each(tolerations, ({ key, operator = "Equal", value = "", effect, tolerationSeconds }, item) => {
    const field = item.child("operator");
    optional(item.child("key"), key, qualifiedKey);
    if (!key && operator !== "Exists") field.invalid(operator, "operator must be Exists when `key` is empty");
    if (operator === "Equal") field.check(value, labelValue);
    else if (operator !== "Exists") field.unsupported(operator, ["Equal", "Exists"]);
    else if (value) field.invalid(value, "value must be empty when `operator` is 'Exists'");
    if (tolerationSeconds !== undefined && effect !== "NoExecute")
      item.child("effect").invalid(effect ?? "", "effect must be 'NoExecute' when `tolerationSeconds` is set");
    item.child("effect").oneOf(effect, TAINT_EFFECTS);
  });
}

function validateSpread(constraints: readonly TopologySpreadConstraint[] = [], at: Field): void {
  at.each(constraints, (constraint, item, index) => {
    const { topologyKey, whenUnsatisfiable, minDomains, labelSelector } = constraint;
    item.child("maxSkew").check(constraint.maxSkew, positive);
    required(item.child("topologyKey"), topologyKey);
    item.child("whenUnsatisfiable").oneOf(whenUnsatisfiable, ["DoNotSchedule", "ScheduleAnyway"]);
    const isRepeat = (other: TopologySpreadConstraint): boolean =>
      other.topologyKey === topologyKey && other.whenUnsatisfiable === whenUnsatisfiable;
    if (constraints.findLastIndex(isRepeat) > index)
      item.child("{topologyKey, whenUnsatisfiable}").duplicate(`{${topologyKey}, ${whenUnsatisfiable}}`);
    optional(item.child("minDomains"), minDomains, positive);
    if (minDomains !== undefined && whenUnsatisfiable !== "DoNotSchedule")
      item.child("minDomains").invalid(minDomains, "can only use minDomains if whenUnsatisfiable=DoNotSchedule");
    for (const name of ["nodeAffinityPolicy", "nodeTaintsPolicy"] as const)
      item.child(name).oneOf(constraint[name], ["Honor", "Ignore"]);
    validateLabelKeys(constraint.matchLabelKeys, item.child("matchLabelKeys"), labelSelector);
    validateMatchedOnce(constraint, item);
    validateLabelSelector(labelSelector, item.child("labelSelector"));
  });
}

export function validatePlacement(spec: PodSpec, at: Field): void {
  validateLabels(spec.nodeSelector, at.child("nodeSelector"));
  validateNodeAffinity(spec.affinity?.nodeAffinity, at.child("affinity", "nodeAffinity"));
  eachPodTerm(spec, at, validatePodTerm);
  for (const name of ["podAffinity", "podAntiAffinity"] as const) {
    at.child("affinity", name, PREFERRED).each(spec.affinity?.[name]?.[PREFERRED], (term, item) =>
      item.child("weight").check(term.weight, weight),
    );
  }
  validateTolerations(spec.tolerations, at.child("tolerations"));
  validateSpread(spec.topologySpreadConstraints, at.child("topologySpreadConstraints"));
  const unique = uniqueness();
  at.child("schedulingGates").each(spec.schedulingGates, ({ name }, item) => {
    item.check(name, qualifiedKey);
    unique(item, name);
  });
}
